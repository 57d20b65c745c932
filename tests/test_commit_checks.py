"""A commit that would damage the table is refused, with the reason."""

import pytest

from crafted import commit_file, commit_list, write_avro
from helpers import (
    append_each,
    data_files,
    ids,
    new_table,
    pending_append,
    read_avro,
    read_bytes,
    read_ids,
    refusal,
    write_bytes,
)


@pytest.fixture
def table(firn):
    table = new_table(firn)
    append_each(table, range(2))
    return table


def assert_refused(table, response, status, says):
    got, message = refusal(response)
    assert got == status
    assert says in message
    assert read_ids(table) == [0, 1]
    assert len(table.snapshots()) == 2


def copy_of_a_data_file(table):
    (source,) = data_files(table, row_filter="id = 1")
    uri = f"{table.location()}/data/copy.parquet"
    write_bytes(table, uri, read_bytes(table, source.file_path))
    return uri


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_manifests_in_every_codec_are_accepted(firn, rest, table, codec):
    assert commit_file(rest, table, {"file_path": copy_of_a_data_file(table)}, codec=codec).ok
    assert firn.json("status", ".".join(table.name()))["records"] == 3


def test_files_must_exist_with_the_stated_size(rest, table):
    missing = {"file_path": f"{table.location()}/data/never.parquet"}
    assert_refused(table, commit_file(rest, table, missing), 400, "never.parquet")
    wrong = {"file_path": copy_of_a_data_file(table), "file_size_in_bytes": 5}
    assert_refused(table, commit_file(rest, table, wrong), 400, "the commit says 5")
    assert_refused(
        table, commit_list(rest, table, f"{table.location()}/none.avro"), 400, "none.avro"
    )


def test_a_file_deleted_before_its_commit_is_refused_until_it_is_written_again(rest, table):
    uri = copy_of_a_data_file(table)
    table.io.delete(uri)
    assert_refused(table, commit_file(rest, table, {"file_path": uri}), 400, "copy.parquet")
    assert commit_file(rest, table, {"file_path": copy_of_a_data_file(table)}).ok
    assert read_ids(table) == [0, 1, 1]


def test_a_live_file_cannot_be_added_again(rest, table):
    path = data_files(table)[0].file_path
    for spelling in (path, path.replace("s3://", "s3a://")):
        assert_refused(
            table, commit_file(rest, table, {"file_path": spelling}), 400, "in the table already"
        )


def test_another_tables_files_cannot_be_named(firn, rest, table):
    other = new_table(firn)
    other.append(ids(1))
    theirs = data_files(other)[0].file_path
    assert_refused(
        table, commit_file(rest, table, {"file_path": theirs}), 400, "outside the table's location"
    )
    sideways = f"{table.location()}/../{theirs.partition('/tables/')[2]}"
    assert_refused(table, commit_file(rest, table, {"file_path": sideways}), 400, "'..'")
    for uri in (other.current_snapshot().manifest_list, "file:///etc/hostname"):
        assert_refused(
            table, commit_list(rest, table, uri, "overwrite"), 400, "outside the table's location"
        )


def test_files_elsewhere_are_accepted_but_never_read(firn, rest, table):
    assert commit_file(rest, table, {"file_path": "s3://elsewhere/a.parquet"}).ok
    name = ".".join(table.name())
    assert firn.maintain(name)["compact"]["files_in"] == 2
    assert "outside the table's location" in firn.json("status", name)["skipped"][0]


def test_an_append_cannot_drop_its_parents_files(rest, table):
    header, manifests = read_avro(table, table.current_snapshot().manifest_list)
    uri, _ = write_avro(table, header, manifests[:1])
    assert_refused(table, commit_list(rest, table, uri), 400, "is an append, but it drops")


def test_malformed_avro_is_refused(rest, table):
    whole = read_bytes(table, table.current_snapshot().manifest_list)
    manifest = read_bytes(table, table.current_snapshot().manifests(table.io)[0].manifest_path)
    cases = [
        (b"", "malformed Avro"),
        (b"PAR1", "malformed Avro"),
        (whole[:-9], "cut short"),
        (manifest, "not a manifest list"),
    ]
    for i, (content, says) in enumerate(cases):
        uri = f"{table.location()}/metadata/bad-{i}.avro"
        write_bytes(table, uri, content)
        assert_refused(table, commit_list(rest, table, uri), 400, says)


def test_stale_commits_get_a_conflict(rest, table):
    current = table.current_snapshot().manifest_list
    assert_refused(
        table, commit_list(rest, table, current, **{"sequence-number": 2}), 409, "sequence number 2"
    )

    body = pending_append(table, ids(9))
    table.append(ids(2))
    assert refusal(rest.send("POST", rest.path_of(table), body))[0] == 409
    # Without its requirement, and renumbered, it would still drop the row in between.
    body["requirements"] = []
    body["updates"][0]["snapshot"]["sequence-number"] = 10
    status, message = refusal(rest.send("POST", rest.path_of(table), body))
    assert (status, read_ids(table)) == (409, [0, 1, 2])
    assert "does not build on" in message


def test_a_spec_that_a_snapshot_uses_cannot_be_removed(rest, table):
    table.update_spec().add_identity("id").commit()
    assert_refused(
        table,
        rest.commit(table, {"action": "remove-partition-specs", "spec-ids": [0]}),
        400,
        "is used by snapshot",
    )
