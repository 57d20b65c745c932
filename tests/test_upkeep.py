"""Sorting, manifests, expiry, sweeping, and the settings that tables inherit."""

import datetime
import io
import random
import time

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crafted import commit_equality_delete, commit_file, commit_position_delete
from helpers import (
    IDS,
    Rest,
    append_each,
    data_files,
    ids,
    name_of,
    new_table,
    read_bytes,
    read_ids,
    s3_error,
    set_properties,
    split,
    stored,
    unique,
    write_bytes,
)
from tools.harness import wait_for

AGE = "history.expire.max-snapshot-age-ms"
QUICK = {"firn.compaction.quiet-period": "100ms"}
BRIEF = {"firn.sweep.unreferenced-for": "1s", "firn.sweep.noncurrent-for": "1s"}


def sweep(server, table, *flags):
    return server.maintain(name_of(table), "--only", "sweep", *flags)["sweep"]


def rows_of(table, file):
    return pq.read_table(io.BytesIO(read_bytes(table, file.file_path)))


@pytest.mark.files_only
def test_a_sort_and_an_equality_delete_larger_than_memory(start):
    with start("folder", "--no-auto-maintenance", "--memory", "64MB") as server:
        table = new_table(server, properties={"write.target-file-size-bytes": str(2 << 20)})
        values = list(range(3_000_000))
        random.Random(1).shuffle(values)
        for part in range(6):
            table.append(ids(*values[part::6]))
        commit_equality_delete(Rest(server), table, list(range(0, 3_000_000, 3))).raise_for_status()
        server.json("table", "alter", name_of(table), "--sort-by", "id desc")
        assert server.maintain(name_of(table))["compact"]["records"] == 2_000_000
        files = [rows_of(table, file)["id"].to_pylist() for file in data_files(table)]
        assert all(file == sorted(file, reverse=True) for file in files)
        assert sorted(value for file in files for value in file) == [
            i for i in range(3_000_000) if i % 3
        ]
        assert {file.sort_order_id for file in data_files(table)} == {1}
        assert list((server.data / "scratch").iterdir()) == []


def test_a_z_order_prunes_on_both_columns_and_is_not_done_twice(firn):
    properties = {"firn.compaction.strategy": "z-order", "write.parquet.row-group-limit": "4096"}
    table = new_table(
        firn, pa.schema([("x", pa.int64()), ("y", pa.float64())]), properties=properties
    )
    assert "no sort order" in firn.json("status", name_of(table))["skipped"][0]
    rng = random.Random(2)
    table.append(
        pa.table(
            {
                "x": [rng.randrange(10**6) for _ in range(65536)],
                "y": [rng.random() + 1 for _ in range(65536)],
            }
        )
    )
    firn.json("table", "alter", name_of(table), "--sort-by", "x, y")
    assert firn.maintain(name_of(table))["compact"]["reason"].startswith("1 unsorted file")
    (file,) = data_files(table)
    footer = pq.ParquetFile(io.BytesIO(read_bytes(table, file.file_path))).metadata
    for column, point in enumerate((123_456, 1.3)):
        bounds = [footer.row_group(i).column(column).statistics for i in range(16)]
        assert sum(each.min <= point <= each.max for each in bounds) <= 9
    assert file.sort_order_id in (None, 0)
    assert firn.maintain(name_of(table))["compact"]["state"] == "skipped"


def test_deletes_are_applied_once_they_reach_their_share(auto):
    table = new_table(auto, properties=QUICK | {"firn.compaction.writer-pause": "0s"})
    table.append(ids(*range(10)))
    (file,) = data_files(table)
    commit_position_delete(Rest(auto), table, file, 0).raise_for_status()
    assert auto.json("status", name_of(table))["next_job"]["kind"] != "compact"
    commit_position_delete(Rest(auto), table.refresh(), file, 1).raise_for_status()
    wait_for(lambda: auto.json("status", name_of(table))["delete_files"] == 0, "compaction")
    assert read_ids(table) == list(range(2, 10))


def test_manifests_are_merged_by_partition_and_old_metadata_is_trimmed(firn):
    table = new_table(firn, properties={"write.metadata.previous-versions-max": "2"})
    table.update_spec().add_identity("id").commit()
    append_each(table, [5, 3, 9, 1, 7, 2, 8, 4, 6])
    job = firn.maintain(name_of(table))["metadata"]
    assert job["details"]["manifests_rewritten"] == 9
    (manifest,) = table.refresh().current_snapshot().manifests(table.io)
    assert [
        entry.data_file.partition[0] for entry in manifest.fetch_manifest_entry(table.io)
    ] == list(range(1, 10))
    assert sum(uri.endswith(".metadata.json") for uri in stored(firn, table)) == 3
    assert read_ids(table) == list(range(1, 10))


def test_expiry_honours_tags_branches_and_their_own_retention(firn):
    table = new_table(firn, properties={AGE: "0", "history.expire.min-snapshots-to-keep": "2"})
    append_each(table, range(9))
    snapshots = [each.snapshot_id for each in table.snapshots()]
    with table.manage_snapshots() as refs:
        refs.create_tag(snapshots[0], "kept").create_tag(snapshots[1], "lapsed", max_ref_age_ms=1)
        refs.create_branch(snapshots[5], "dev", min_snapshots_to_keep=3)
    plan = firn.run("maintain", name_of(table), "--only", "expire", "--dry-run").stdout
    assert "would run: 3 snapshots and 1 ref past retention" in plan
    assert len(table.refresh().snapshots()) == 9
    firn.maintain(name_of(table), "--only", "expire")
    sweep(firn, table, "--grace", "0s")
    kept = [0, 3, 4, 5, 7, 8]
    assert [each.snapshot_id for each in table.refresh().snapshots()] == [
        snapshots[i] for i in kept
    ]
    for i in kept:
        assert read_ids(table, snapshot_id=snapshots[i]) == list(range(i + 1))


def test_expiry_keeps_the_way_back_to_each_streams_last_commit(firn):
    table = new_table(firn, properties={AGE: "0"})
    marks = [
        {"flink.job-id": "a"},
        {},
        {"flink.job-id": "a"},
        {"kafka.connect.offsets.t.g": "{}"},
        {},
        {},
    ]
    for value, mark in enumerate(marks):
        table.append(ids(value), snapshot_properties=mark)
    assert (
        firn.maintain(name_of(table), "--only", "expire")["expire"]["details"]["snapshots_expired"]
        == 2
    )
    set_properties(table, **{"firn.expiry.keep-streams-for": "0s"})
    assert (
        firn.maintain(name_of(table), "--only", "expire")["expire"]["details"]["snapshots_expired"]
        == 3
    )


def test_gc_enabled_false_keeps_everything(firn):
    table = new_table(
        firn,
        properties={AGE: "0", "gc.enabled": "false", "write.metadata.previous-versions-max": "1"},
    )
    append_each(table, range(3))
    before = stored(firn, table)
    assert (
        firn.maintain(name_of(table), "--grace", "0s")["expire"]["reason"]
        == "the table sets gc.enabled=false"
    )
    assert stored(firn, table) > before
    assert (
        "gc.enabled=false" in firn.run("erase", name_of(table), "--where", "id = 1", "--yes").stderr
    )


def test_a_sweep_has_two_phases(each_store):
    table = new_table(each_store)
    append_each(table, [1])
    needed = stored(each_store, table)
    stray, s3 = f"{table.location()}/data/stray", each_store.s3()
    s3.put_object(**split(stray), Body=b"x")
    upload = s3.create_multipart_upload(**split(stray + "2"))["UploadId"]
    assert sweep(each_store, table)["reason"].startswith("1 unreferenced file too young")

    set_properties(table, **{"firn.sweep.unreferenced-for": "0s"})
    assert (
        sweep(each_store, table)["details"]["summary"] == "made 1 file noncurrent, aborted 1 upload"
    )
    assert s3_error(s3.list_parts, **split(stray + "2"), UploadId=upload)[0] == "NoSuchUpload"
    assert [
        file["location"] for file in each_store.json("table", "noncurrent", name_of(table))["files"]
    ] == [stray]
    assert sweep(each_store, table)["state"] == "skipped"
    assert sweep(each_store, table, "--grace", "0s")["files_in"] == 1
    assert stored(each_store, table) == needed | {table.metadata_location}


def test_no_grace_refuses_a_commit_under_way_and_damages_nothing(firn):
    table = new_table(firn)
    append_each(table, [1])
    transaction = table.transaction()
    transaction.append(ids(2))
    sweep(firn, table, "--grace", "0s")
    with pytest.raises(Exception, match="upload every file before the commit"):
        transaction.commit_transaction()
    assert read_ids(table) == [1]


def test_a_sweep_knows_a_file_by_any_spelling_or_stops(firn, rest):
    table = new_table(firn)
    append_each(table, [1])
    data = read_bytes(table, data_files(table)[0].file_path)
    assert rest.commit(table, {"action": "set-location", "location": table.location() + "/"}).ok
    for scheme, name in (("s3", "a%2Fb"), ("s3a", "c")):
        uri = f"{table.location()}/data/{name}.parquet"
        firn.s3().put_object(**split(uri), Body=data)
        assert commit_file(rest, table.refresh(), {"file_path": uri.replace("s3", scheme, 1)}).ok
    before = stored(firn, table, "data/")
    sweep(firn, table, "--grace", "0s")
    assert stored(firn, table, "data/") == before

    by_folder = f"{table.location()}/data/d.parquet"
    write_bytes(table, by_folder, data)
    assert commit_file(
        rest, table.refresh(), {"file_path": f"file://{firn.local_path(by_folder)}"}
    ).ok
    result = firn.run("maintain", name_of(table), "--only", "sweep", "--grace", "0s")
    assert (result.returncode, "another spelling" in result.stderr) == (1, True)
    assert by_folder in stored(firn, table)


def test_time_alone_expires_and_sweeps_even_across_a_restart(start):
    with start() as server:
        schema = pa.schema([("id", pa.int64()), ("at", pa.timestamp("us", "UTC"))])
        table = new_table(
            server,
            schema,
            properties={"firn.record-expiry.column": "at", "firn.record-expiry.max-age": "3s"},
        )
        now = datetime.datetime.now(datetime.UTC)
        for value in range(4):
            table.append(pa.table({"id": [value], "at": [now + datetime.timedelta(value)]}, schema))
        catalog, namespace = server.catalog(), table.name()[0]
        dropped = catalog.create_table((namespace, "dropped"), IDS)
        catalog.drop_table(dropped.name())
        staged = catalog.create_table_transaction((namespace, "staged"), IDS)
        staged.append(ids(1))
        settings = QUICK | BRIEF | {AGE: "2000"}
        server.json("defaults", *(f"--set={key}={value}" for key, value in settings.items()))
        time.sleep(0.5)
        server.stop()
        server.start()

        def is_done():
            status = server.json("status", name_of(table))
            return (
                status["records"],
                status["snapshots"],
                len(stored(server, table, "data/")),
            ) == (3, 1, status["data_files"])

        wait_for(is_done, "the sweep")
        assert read_ids(table) == [1, 2, 3]
        wait_for(
            lambda: not stored(server, dropped) and not stored(server, staged._table), "the purges"
        )
        assert "still has its files" in server.run("table", "undrop", name_of(dropped)).stderr


def test_settings_inherit_from_bucket_to_namespace_to_table(start):
    with start() as server:
        catalog, top = server.catalog(), unique()
        catalog.create_namespace((top, "inner"))
        table = catalog.create_table((top, "inner", "t"), IDS)

        def is_on():
            chores = server.json("status", name_of(table))["maintenance"]
            return next(each["enabled"] for each in chores if each["kind"] == "sweep")

        key = "firn.sweep.enabled"
        server.json("defaults", "--set", f"{key}=false")
        assert not is_on()
        catalog.update_namespace_properties(top, updates={key: "true"})
        assert is_on()
        assert server.json("defaults", f"{top}.inner", "--set", f"{key}=false")["own"] == {
            key: "false"
        }
        assert not is_on()
        set_properties(table, **{key: "true"})
        assert is_on()
        for setting, says in (
            ("firn.swep=1", "no such property"),
            (f"{key}=no", "neither true"),
            ("owner=me", "do not inherit"),
        ):
            assert says in server.run("defaults", top, "--set", setting).stderr


def test_one_bad_table_does_not_stall_the_others(auto):
    bad, good = new_table(auto), new_table(auto)
    append_each(bad, range(4))
    auto.local_path(bad.current_snapshot().manifest_list).unlink()
    auto.local_path(
        data_files(bad, snapshot_id=bad.snapshots()[0].snapshot_id)[0].file_path
    ).unlink()
    append_each(good, range(4))
    wait_for(lambda: len(data_files(good)) == 1, "compaction")
    jobs = wait_for(lambda: auto.json("table", "jobs", name_of(bad))["jobs"], "a record")
    assert (jobs[0]["state"], "there is no object" in jobs[0]["error"]) == ("failed", True)


def test_bloom_filters_are_written_for_the_columns_that_ask(firn):
    schema = pa.schema([("id", pa.int64()), ("name", pa.string())])
    table = new_table(firn, schema)
    for first in (0, 1000):
        numbers = range(first, first + 1000, 2)
        table.append(pa.table({"id": numbers, "name": [f"n{i}" for i in numbers]}))
    set_properties(table, **{"write.parquet.bloom-filter-enabled.column.name": "true"})
    firn.maintain(name_of(table))
    path = str(firn.local_path(data_files(table)[0].file_path))

    def excludes(column, value):
        query = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, ?, ?)"
        return duckdb.execute(query, [path, column, value]).fetchone()[0]

    assert (excludes("name", "n4"), excludes("name", "n5"), excludes("id", 5)) == (
        False,
        True,
        False,
    )
