"""Distinct counts and partition statistics, read here without any code of firn's."""

import io
import json
import struct
import uuid
from collections import Counter

import mmh3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import to_bytes
from pyiceberg.expressions.literals import literal
from pyiceberg.types import DoubleType, FloatType, LongType

from governance import files_holding, load, problems, send, user_with
from growth import MANUAL, catch_up, delete_sqlite, new_bucket, offline_json
from helpers import (
    Rest,
    data_files,
    ids,
    name_of,
    new_table,
    pending_append,
    read_bytes,
    s3_error,
    set_properties,
    split,
    stored,
)
from merging import FLAT
from tools.harness import Firn, wait_for

REGIONS = pa.schema([("id", pa.int64()), ("region", pa.string())])


def count(server, table):
    job = server.maintain(name_of(table), "--only", "statistics")["statistics"]
    table.refresh()
    return job


def hash_of(value):
    """As Apache DataSketches hashes it."""
    return mmh3.hash64(value, seed=9001, signed=False)[0] >> 1


def sketches(table):
    """By column: the hashes in its sketch."""
    (listed,) = table.refresh().metadata.statistics
    data = read_bytes(table, listed.statistics_path)
    assert (data[:4], len(data)) == (b"PFA1", listed.file_size_in_bytes)
    found = {}
    for blob in json.loads(data[4 - listed.file_footer_size_in_bytes : -12])["blobs"]:
        sketch = data[blob["offset"] :][: blob["length"]]
        hashes = [each for (each,) in struct.iter_unpack("<Q", sketch[8 * sketch[0] :])]
        found[table.schema().find_column_name(blob["fields"][0])] = hashes
    return found


def distinct(table):
    """What a planner takes from the metadata for the current snapshot."""
    (listed,) = table.refresh().metadata.statistics
    assert listed.snapshot_id == table.metadata.current_snapshot_id
    name = table.schema().find_column_name
    return {name(blob.fields[0]): int(blob.properties["ndv"]) for blob in listed.blob_metadata}


def partition_rows(table):
    (listed,) = table.refresh().metadata.partition_statistics
    assert listed.snapshot_id == table.metadata.current_snapshot_id
    return pq.read_table(io.BytesIO(read_bytes(table, listed.statistics_path))).to_pylist()


def own_files(server, table):
    return {uri for uri in stored(server, table, "metadata/") if "/firn-stats-" in uri}


def regions(first, last):
    numbers = range(first, last)
    return pa.table([numbers, [["eu", "us", None][i % 3] for i in numbers]], schema=REGIONS)


def by_region(server, rows=30, **options):
    table = new_table(server, REGIONS, **options)
    table.update_spec().add_identity("region").commit()
    table.append(regions(0, rows))
    return table


def test_every_type_is_hashed_as_the_specification_says(firn):
    makers = FLAT | {pa.uuid(): lambda n: uuid.UUID(int=n << 99).bytes, pa.time64("us"): int}
    columns = {
        f"c{i}": pa.array([None, *(make(n % 40) for n in range(60))], kind)
        for i, (kind, make) in enumerate(makers.items())
    }
    rows = pa.table(columns | {"nested": [[1]] * 61, "nulls": pa.nulls(61, pa.int64())})
    table = new_table(firn, rows.schema)
    table.append(rows)
    count(firn, table)

    expected = {"nulls": []}
    for name, column in columns.items():
        kind, values = table.schema().find_type(name), column.drop_null().to_pylist()
        if not isinstance(kind, DoubleType | FloatType):
            values = [literal(value).to(kind).value for value in values]
        expected[name] = sorted(
            {hash_of(raw) for value in values if (raw := to_bytes(kind, value))}
        )
    assert sketches(table) == expected
    assert distinct(table) == {name: len(hashes) for name, hashes in expected.items()}


def test_the_first_100_columns_with_metrics_are_counted(firn):
    rows = pa.table({f"c{i}": [i] for i in range(103)})
    table = new_table(firn, rows.schema, properties={"write.metadata.metrics.column.c1": "none"})
    table.append(rows)
    count(firn, table)
    assert set(distinct(table)) == {f"c{i}" for i in range(101) if i != 1}


def test_a_run_reads_only_new_rows_until_a_fifth_are_gone(firn):
    table = new_table(firn)
    table.append(ids(*range(10_000)))
    assert count(firn, table)["records"] == 10_000
    assert count(firn, table)["reason"] == "the statistics are current"
    table.append(ids(*range(9_000, 12_000)))
    assert count(firn, table)["records"] == 3_000
    hashes = sorted(hash_of(struct.pack("<q", i)) for i in range(12_000))
    assert sketches(table) == {"id": hashes[:4096]}
    assert distinct(table)["id"] == pytest.approx(12_000, rel=0.05)

    firn.maintain(name_of(table), "--only", "compact")
    assert count(firn, table)["reason"] == "the statistics are current"
    firn.json("delete", name_of(table), "--where", "id < 2000")
    assert count(firn, table)["records"] == 0
    firn.json("delete", name_of(table), "--where", "id < 8500")
    assert count(firn, table)["records"] == 4_500
    assert distinct(table) == {"id": 3_500}


def test_counts_follow_a_rollback_and_changes_of_the_schema(firn):
    schema = pa.schema([("id", pa.int32()), ("gone", pa.string())])
    table = new_table(firn, schema)
    table.append(pa.table([[1, 2], ["a", "b"]], schema=schema))
    first = table.metadata.current_snapshot_id
    table.append(pa.table([[3], ["c"]], schema=schema))
    count(firn, table)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    count(firn, table)
    assert distinct(table) == {"id": 2, "gone": 2}

    table.update_schema().delete_column("gone").update_column("id", LongType()).commit()
    assert distinct(table) == {"id": 2}
    table.append(ids(2, 7))
    count(firn, table)
    assert sketches(table) == {"id": sorted(hash_of(struct.pack("<q", i)) for i in (1, 2, 7))}


def test_partition_statistics_agree_with_the_manifests(firn):
    table = by_region(firn)

    def check():
        count(firn, table)
        expected, found = Counter(), Counter()
        for file in data_files(table):
            region = file.partition[0] if file.spec_id == 1 else None
            for name, figure in ("files", 1), ("rows", file.record_count):
                expected[file.spec_id, region, name] += figure
            expected[file.spec_id, region, "bytes"] += file.file_size_in_bytes
        for row in partition_rows(table):
            key = row["spec_id"], row["partition"]["region"]
            found[*key, "files"] += row["data_file_count"]
            found[*key, "rows"] += row["data_record_count"]
            found[*key, "bytes"] += row["total_data_file_size_in_bytes"]
        assert dict(found) == dict(expected)

    check()
    table.append(regions(30, 90))
    check()
    firn.json("delete", name_of(table), "--where", "region = 'us'")
    firn.maintain(name_of(table), "--only", "compact")
    check()
    firn.json("delete", name_of(table), "--where", "id = 3")
    check()
    assert [row["position_delete_record_count"] for row in partition_rows(table)] == [0, 1]
    table.update_spec().remove_field("region").commit()
    table.append(regions(90, 95))
    check()


def test_a_commit_that_was_prepared_before_a_run_lands_and_has_the_counts(firn):
    table, rest = by_region(firn), Rest(firn)
    body = pending_append(table, regions(30, 31))
    count(firn, table)
    assert rest.send("POST", rest.path_of(table), body).ok
    assert distinct(table) == {"id": 30, "region": 2}


def test_old_files_go_and_expiry_and_the_sweep_keep_the_newest(each_store):
    table = by_region(each_store, properties={"write.metadata.previous-versions-max": "1"})
    for first in range(30, 36):
        table.append(regions(first, first + 1))
        count(each_store, table)
    # A store's clock may count whole seconds, which delays a removal.
    if "--storage" not in each_store.flags:
        assert len(own_files(each_store, table)) <= 6

    table.append(regions(36, 37))
    set_properties(table, **{"history.expire.max-snapshot-age-ms": "1"})
    each_store.maintain(name_of(table), "--only", "expire")
    each_store.maintain(name_of(table), "--only", "sweep", "--grace", "0s")
    assert len(sketches(table)["id"]) == 36
    assert own_files(each_store, table) == {table.metadata.statistics[0].statistics_path}
    assert count(each_store, table)["records"] == 1
    assert sum(row["data_record_count"] for row in partition_rows(table)) == 37


def test_damaged_statistics_are_made_anew(firn):
    table = by_region(firn)
    count(firn, table)
    for uri in own_files(firn, table):
        path = firn.local_path(uri)
        path.write_bytes(bytes(path.stat().st_size))
    table.append(regions(30, 33))
    count(firn, table)
    assert distinct(table)["id"] == sum(r["data_record_count"] for r in partition_rows(table)) == 33


def test_erase_leaves_no_hash_of_a_row_that_was_deleted_long_before(firn):
    table = by_region(firn)
    count(firn, table)
    firn.json("delete", name_of(table), "--where", "id = 7")
    count(firn, table)
    erased = hash_of(struct.pack("<q", 7))
    assert erased in sketches(table)["id"]
    firn.json("erase", name_of(table), "--where", "id = 7", "--yes")
    assert own_files(firn, table) == set()
    count(firn, table)
    assert erased not in sketches(table)["id"]
    assert distinct(table)["id"] == 29


def test_a_replica_has_the_newest_statistics_of_its_source(firn):
    table, bucket = by_region(firn), new_bucket(firn)
    firn.json("replica", "add", name_of(table), "--to", bucket)
    for last in (31, 32):
        table.append(regions(last - 1, last))
        count(firn, table)
        catch_up(firn, name_of(table))
        replica = firn.catalog(warehouse=bucket).load_table(table.name())
        assert distinct(replica)["id"] == last
        assert (sketches(replica), partition_rows(replica)) == (
            sketches(table),
            partition_rows(table),
        )


def test_they_are_encrypted_and_outlive_the_database(tmp_path):
    key = ("--encryption-key", tmp_path / "tables.key")
    with Firn(tmp_path, MANUAL, *key) as server:
        table = by_region(server)
        count(server, table)
        before = sketches(table), partition_rows(table)
        assert files_holding(tmp_path / "objects", "PFA1") == []
        assert files_holding(tmp_path / "objects", "data_record_count") == []
        if Firn.new_database is None:
            server.stop()
            delete_sqlite(server)
            assert offline_json(server, "recover", *key)["problems"] == []
            server.start()
        table = server.catalog().load_table(table.name())
        server.maintain(name_of(table), "--grace", "0s")
        assert (sketches(table), partition_rows(table)) == before
        assert not problems(server, name_of(table))


def test_a_limited_reader_gets_neither_the_counts_nor_the_files(firn):
    table = firn.catalog().load_table(load(firn))
    count(firn, table)
    reader = user_with(firn, "read", name_of(table), "--rows", "region = 'eu'")
    (uri,) = own_files(firn, table)
    assert s3_error(reader.s3().get_object, **split(uri))[0] == "AccessDenied"
    path = "/iceberg/v1/default/namespaces/{}/tables/{}".format(*table.name())
    assert "ndv" in send(firn, "GET", path).text
    assert send(reader, "GET", path).status_code == 403


def test_a_table_gets_statistics_by_itself_at_100000_rows(auto):
    table = new_table(auto, properties={"firn.compaction.quiet-period": "100ms"})
    table.append(ids(*range(99_999)))
    assert "too small" in auto.maintain(name_of(table))["statistics"]["reason"]
    table.refresh().append(ids(-1))
    wait_for(lambda: table.refresh().metadata.statistics, "statistics")
    assert distinct(table)["id"] == pytest.approx(100_000, rel=0.05)
