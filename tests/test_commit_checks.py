"""A commit that would damage the table is refused, with the reason."""

import json

import pytest
from pyiceberg.exceptions import BadRequestError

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


@pytest.mark.parametrize("parent", [None, 12345, "grandparent"])
def test_an_append_cannot_drop_rows_by_naming_another_parent(firn, rest, parent):
    table = new_table(firn)
    append_each(table, range(2))
    first = table.snapshots()[0]
    other = {"parent-snapshot-id": first.snapshot_id if parent == "grandparent" else parent}
    status, message = refusal(commit_list(rest, table, first.manifest_list, **other))
    assert (status, "does not build on" in message, read_ids(table)) == (400, True, [0, 1])


def test_an_id_that_files_use_cannot_get_another_meaning(firn, rest):
    table = new_table(firn)
    table.update_spec().add_identity("id").commit()
    append_each(table, [1])
    table.update_spec().remove_field("id").commit()
    spec = {"fields": [{"source-id": 1, "field-id": 1001, "name": "b", "transform": "bucket[4]"}]}
    reply = rest.commit(
        table,
        {"action": "remove-partition-specs", "spec-ids": [1]},
        {"action": "add-spec", "spec": spec},
    )
    assert "spec 1 is used" in refusal(reply)[1]

    def with_columns(*types):
        fields = [
            {"id": i, "name": f"c{i}", "type": kind, "required": False}
            for i, kind in enumerate(types, 1)
        ]
        schema = {"type": "struct", "fields": fields}
        return rest.commit(
            table,
            {"action": "add-schema", "schema": schema},
            {"action": "set-current-schema", "schema-id": -1},
        )

    assert (with_columns("long", "int").ok, with_columns("long").ok) == (True, True)
    assert "cannot change from int to date" in refusal(with_columns("long", "date"))[1]


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        (lambda m: m.update({"last-sequence-number": 0}), "sequence number"),
        (lambda m: m.update({"format-version": 1}), "sequence number"),
        (lambda m: m.update({"last-column-id": 0}), "last-column-id"),
        (lambda m: m.update({"table-uuid": "0" * 8 + m["table-uuid"][8:]}), "uuid"),
        (lambda m: m["schemas"][0]["fields"][0].update(type="string"), "cannot change from long"),
        (
            lambda m: m["partition-specs"][0]["fields"].append(
                {"source-id": 1, "field-id": 1000, "name": "id", "transform": "identity"}
            ),
            "spec 0 is used",
        ),
        (
            lambda m: m["snapshots"][0].update({"parent-snapshot-id": m["current-snapshot-id"]}),
            "its own ancestor",
        ),
    ],
)
def test_metadata_that_a_client_wrote_is_checked_too(firn, edit, says):
    table = new_table(firn)
    append_each(table, range(2))
    metadata = json.loads(read_bytes(table, table.metadata_location))
    edit(metadata)
    uri = f"{table.location()}/metadata/edited.metadata.json"
    write_bytes(table, uri, json.dumps(metadata).encode())
    with pytest.raises(BadRequestError, match=says):
        firn.catalog().register_table(table.name(), uri, overwrite=True)
