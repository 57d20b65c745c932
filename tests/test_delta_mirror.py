"""The Delta mirror, as delta-rs reads it. Spark reads it in engines/test_formats.py."""

import datetime as dt
import json
import random
import subprocess

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError
from pyiceberg.transforms import BucketTransform, MonthTransform
from pyiceberg.types import StringType, TimeType

from crafted import commit_equality_delete, commit_position_delete
from helpers import (
    Rest,
    compaction_of,
    data_files,
    ids,
    name_of,
    new_table,
    s3_error,
    set_properties,
    split,
    stored,
)
from mirrors import ON, Series, delta_rows, open_mirror
from sources import by_id, imported, mirror_of, rows_of, trips
from tools.harness import BINARY, wait_for

SHORT_MEMORY = {"history.expire.max-snapshot-age-ms": "0"}


def test_delta_rs_reads_a_plain_table_with_its_plainest_reader(each_store):
    table = new_table(each_store, trips(0, 1).schema, properties=ON)
    with table.update_spec() as spec:
        spec.add_identity("city").add_field("at", MonthTransform()).add_field(
            "id", BucketTransform(2)
        )
    assert open_mirror(each_store, table).to_pyarrow_table().num_rows == 0
    table.append(trips(0, 70))
    delta = open_mirror(each_store, table)

    assert delta.protocol().min_reader_version == 1
    assert delta.metadata().partition_columns == ["city"]
    assert by_id(delta.to_pyarrow_table()) == by_id(trips(0, 70))
    # The hidden partitions prune as statistics.
    march = pc.field("at") >= dt.datetime(2024, 3, 1, tzinfo=dt.UTC)
    dataset = delta.to_pyarrow_dataset()
    assert len(list(dataset.get_fragments(march))) < len(delta.file_uris()) / 2
    for column in ("id", "fare", "miles", "note", "at", "day"):
        for value in trips(0, 70)[column].drop_null()[::9]:
            same = pc.field(column) == value
            assert dataset.count_rows(same) == trips(0, 70).filter(same).num_rows


@pytest.mark.files_only
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_seeded_series_reads_the_same(firn, seed):
    series = Series(firn, random.Random(seed), format_version=2 + seed % 2)
    for _ in range(25):
        step = series.step()
        assert delta_rows(open_mirror(firn, series.table)) == series.rows(), step


def test_the_reader_version_is_no_higher_than_it_must_be(firn):
    table = new_table(firn, properties=ON)
    name = name_of(table)

    def needs():
        delta = open_mirror(firn, table)
        assert delta_rows(delta) == rows_of(firn, name)
        return delta.protocol().min_reader_version, delta.protocol().reader_features

    table.append(ids(1, 2, 3))
    table.update_schema().add_column("note", StringType()).commit()
    table.append(pa.table({"id": [4], "note": ["a"]}))
    assert needs() == (1, None)
    firn.json(
        "load", name, "--query", "SELECT 2 AS id, 'b' AS note", "--mode", "upsert", "--key", "id"
    )
    assert needs() == (3, ["deletionVectors"])
    firn.maintain(name, "--only", "compact")
    assert needs() == (1, None)
    firn.json("table", "alter", name, "--add-column", "n int")
    table.refresh().append(pa.table({"id": [6], "n": pa.array([1], pa.int32())}))
    firn.json("table", "alter", name, "--widen-column", "n long")
    assert needs() == (1, None)
    table.refresh().update_schema().rename_column("note", "remark").commit()
    assert needs() == (2, None)
    table.append(pa.table({"id": [5], "remark": ["b"]}))
    assert needs() == (2, None)


def test_delta_writers_are_refused(firn):
    table = new_table(firn, properties=ON)
    table.append(ids(1))
    with pytest.raises(DeltaError, match="firnReadOnlyMirror"):
        write_deltalake(open_mirror(firn, table), ids(2), mode="append")
    log = sorted(stored(firn, table, "_delta_log/"))
    commit = split(f"{table.location()}/_delta_log/{9:020}.json")
    assert "only firn writes" in s3_error(firn.s3().put_object, **commit, Body=b"{}")[1]
    assert s3_error(firn.s3().delete_object, **split(log[0]))[0] == "AccessDenied"
    assert sorted(stored(firn, table, "_delta_log/")) == log


def test_the_log_is_spared_by_the_sweeper_and_trimmed_with_the_snapshots(firn):
    table = new_table(firn, properties=ON)
    for number in range(12):
        table.append(ids(number, number + 100))
        mirror_of(firn, name_of(table))
    commit_position_delete(Rest(firn), table, data_files(table)[0], 0)
    version = mirror_of(firn, name_of(table))["version"]
    log = stored(firn, table, "_delta_log/")
    assert f"{table.location()}/_delta_log/{10:020}.checkpoint.parquet" in log
    firn.maintain(name_of(table), "--only", "sweep", "--grace", "0s")
    assert stored(firn, table, "_delta_log/") == log
    assert open_mirror(firn, table, version=version - 2).to_pyarrow_table().num_rows == 22

    set_properties(table, **SHORT_MEMORY)
    firn.maintain(name_of(table), "--only", "compact")
    mirror_of(firn, name_of(table))
    firn.maintain(name_of(table), "--grace", "0s")
    assert len(delta_rows(open_mirror(firn, table))) == 23
    assert len(stored(firn, table, "_delta_log/")) == 3

    set_properties(table, **{"firn.mirror.delta": "false"})
    wait_for(lambda: firn.json("status", name_of(table))["delta_mirror"] is None, "the end")
    assert not stored(firn, table, "_delta_log/")


def test_equality_deletes_hold_it_back_until_compaction(firn):
    table = new_table(firn, properties=ON | SHORT_MEMORY)
    name = name_of(table)
    table.append(ids(*range(100)))
    shown = mirror_of(firn, name)["snapshot_id"]
    commit_equality_delete(Rest(firn), table, [7])
    mirror = mirror_of(firn, name, "behind")
    assert "equality deletes" in mirror["reason"]
    assert "equality deletes" in firn.run("status").stdout

    firn.maintain(name, "--only", "expire")
    assert table.refresh().snapshot_by_id(shown)
    assert len(delta_rows(open_mirror(firn, table, "behind"))) == 100
    assert "Delta" in compaction_of(firn.json("status", name))["reason"]
    firn.maintain(name, "--only", "compact")
    assert len(delta_rows(open_mirror(firn, table))) == 99


def test_a_type_that_delta_lacks_is_named(firn):
    table = new_table(firn, properties=ON)
    table.update_schema().add_column("opens", TimeType()).commit()
    assert "'opens', a time" in mirror_of(firn, name_of(table), "behind")["reason"]
    table.update_schema().delete_column("opens").commit()
    assert delta_rows(open_mirror(firn, table)) == []


def test_an_imported_table_is_mirrored_over_the_same_files(firn, tmp_path):
    pq.write_to_dataset(trips(0, 20), tmp_path, partition_cols=["day", "city"])
    name, _ = imported(firn, tmp_path, "--follow")
    firn.json("table", "alter", name, "--set", "firn.mirror.delta=true")
    table = firn.catalog().load_table(name)
    assert by_id(open_mirror(firn, table).to_pyarrow_table()) == by_id(trips(0, 20))

    firn.json("import", name, "--cut-over")
    firn.json("table", "alter", name, "--partition-by", "")
    assert "only its partition has" in mirror_of(firn, name, "behind")["reason"]
    firn.maintain(name, "--only", "compact")
    assert delta_rows(open_mirror(firn, table)) == by_id(trips(0, 20))


def test_erased_values_leave_the_log(firn):
    table = new_table(firn, pa.schema([("id", pa.int64()), ("who", pa.string())]), properties=ON)
    table.update_spec().add_identity("who").commit()
    for number, who in enumerate(["ann", "zoe-private", "bob"]):
        table.append(pa.table({"id": [number], "who": [who]}))
        mirror_of(firn, name_of(table))
    firn.json("erase", name_of(table), "--where", "who = 'zoe-private'", "--yes")
    for file in (firn.local_path(table.location()) / "_delta_log").iterdir():
        text = (
            str(pq.read_table(file).to_pylist()) if file.suffix == ".parquet" else file.read_text()
        )
        assert "zoe" not in text
    assert [row["who"] for row in delta_rows(open_mirror(firn, table))] == ["ann", "bob"]


def test_it_catches_up_after_a_crash_and_mends_a_damaged_log(start):
    with start() as server:
        server.json("defaults", "--set", "firn.mirror.delta=true")
        table = new_table(server)
        table.append(ids(1))
        server.kill()
        server.start()
        assert delta_rows(open_mirror(server, table)) == [{"id": 1}]
        server.stop()
        next((server.local_path(table.location()) / "_delta_log").glob("*.json")).write_text("{")
        server.start()
        table.append(ids(2))
        assert delta_rows(open_mirror(server, table)) == [{"id": 1}, {"id": 2}]


def test_a_command_without_a_server_leaves_it_current(tmp_path):
    def run(*args):
        return json.loads(subprocess.check_output([BINARY, *args, "--json", "--data", tmp_path]))

    run("load", "a.t", "--query", "SELECT 1 AS id", "--set", "firn.mirror.delta=true")
    run("load", "a.t", "--query", "SELECT 2 AS id")
    assert delta_rows(DeltaTable(next(tmp_path.glob("objects/*/tables/*")))) == [
        {"id": 1},
        {"id": 2},
    ]
