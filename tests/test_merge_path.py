"""Compaction works on Parquet's pages where it can, and must agree with the general path."""

import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.types import DecimalType, DoubleType, ListType, LongType

from helpers import data_files, failure, fresh_name, name_of, new_table, stored
from merging import (
    FLAT,
    NESTED,
    check_both_paths,
    compacted,
    table_of,
    write_with_duckdb,
    write_with_polars,
    write_with_pyarrow,
)
from tools.harness import BINARY, Firn

pytestmark = pytest.mark.files_only

DAMAGED_FILES = 15
WRITERS = [write_with_pyarrow, write_with_pyarrow, write_with_duckdb, write_with_polars]


@pytest.fixture(scope="module", params=["firn", "firn_sanitized"])
def server(request, tmp_path_factory):
    binary = BINARY.with_name(request.param)
    # Arrow's own allocator would hide its buffers from ASan.
    env = {"ARROW_DEFAULT_MEMORY_POOL": "system"} if binary != BINARY else {}
    folder = tmp_path_factory.mktemp("merging")
    with Firn(folder, "--no-auto-maintenance", env=env, binary=binary) as running:
        yield running
        assert running.process.poll() is None, running.log.read_text()[-5000:]


def test_the_sanitized_build_has_both_sanitizers():
    program = BINARY.with_name("firn_sanitized").read_bytes()
    assert b"__asan_report_load" in program
    assert b"__ubsan_handle" in program


@pytest.mark.parametrize("seed", range(20))
def test_both_paths_give_the_same_rows_and_metrics(server, tmp_path, seed):
    check_both_paths(server, tmp_path, seed, WRITERS)


def end_of_chunk(path, column):
    chunk = pq.read_metadata(path).row_group(0).column(column)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    return path.read_bytes()[: start + chunk.total_compressed_size][-2000:]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_page_is_carried_over_unless_it_has_a_deleted_row(server, tmp_path, version):
    pick = random.Random(1)
    paths = [tmp_path / f"{i}.parquet" for i in range(5)]
    for i, path in enumerate(paths):
        ids = range(i * 20_000, (i + 1) * 20_000)
        rows = pa.table({"id": ids, "note": [f"note {pick.getrandbits(40)}" for _ in ids]})
        # At this level, bytes that are the same cannot have been compressed again.
        packing = {"compression": "zstd", "compression_level": 15, "data_page_version": version}
        pq.write_table(rows, path, use_dictionary=False, **packing)
    _, output = compacted(server, rows.schema, paths, {}, gone=[50_000])
    carried = [end_of_chunk(path, 1) in output.read_bytes() for path in paths]
    # The first page is encoded, to see whether a dictionary pays.
    assert carried == [False, True, False, True, True]
    rows = pq.read_table(paths)
    assert pq.read_table(output).sort_by("id") == pa.concat_tables([rows[:50_000], rows[50_001:]])


def test_pages_of_lists_are_carried_over_beside_a_bloom_filter(server, tmp_path):
    pick = random.Random(1)
    paths = [tmp_path / f"{i}.parquet" for i in range(5)]
    for i, path in enumerate(paths):
        ids = range(i * 20_000, (i + 1) * 20_000)
        notes = [[f"note {pick.getrandbits(40)}" for _ in range(n % 3)] for n in ids]
        rows = pa.table({"id": ids, "notes": notes})
        pq.write_table(rows, path, use_dictionary=False, compression="zstd", compression_level=2)
    properties = {"write.parquet.bloom-filter-enabled.column.notes.element": "true"}
    _, output = compacted(server, rows.schema, paths, properties, gone=[50_000])
    carried = [end_of_chunk(path, 1) in output.read_bytes() for path in paths]
    assert carried == [False, True, False, True, True]
    rows = pq.read_table(paths)
    assert pq.read_table(output) == pa.concat_tables([rows[:50_000], rows[50_001:]])
    assert pq.read_metadata(output).row_group(0).column(1).bloom_filter_offset is not None


def test_a_deleted_value_is_in_no_dictionary_and_no_statistics(server, tmp_path):
    paths = [tmp_path / f"{i}.parquet" for i in range(5)]
    for i, path in enumerate(paths):
        ids = range(i * 6000, (i + 1) * 6000)
        names = ["~secret" if n == 7 else f"name {n % 5}" for n in ids]
        columns = {
            "name": names,
            "names": [[n, n] for n in names],
            "who": [{"n": n} for n in names],
        }
        rows = pa.table({"id": ids} | columns)
        pq.write_table(rows, path, compression="none")
    properties = {"write.parquet.compression-codec": "uncompressed"}
    _, output = compacted(server, rows.schema, paths, properties, gone=[7])
    assert b"name 4" in output.read_bytes()
    assert b"~secret" not in output.read_bytes()


def test_pages_are_widened_and_filled_for_a_schema_that_has_changed(server, tmp_path):
    def rows_of(first, integer, floating, digits):
        ids = range(first, first + 300)
        return pa.table(
            {
                "id": pa.array(ids, integer),
                "ratios": pa.array([[n / 4, None][: n % 3] for n in ids], pa.list_(floating)),
                "price": pa.array([Decimal(n % 7 - 3) for n in ids], pa.decimal128(digits, 2)),
            }
        )

    paths = [tmp_path / f"{i}.parquet" for i in range(5)]
    for i, path in enumerate(paths):
        rows = rows_of(i * 300 - 600, pa.int32(), pa.float32(), 9)
        pq.write_table(rows, path, store_decimal_as_integer=i % 2 == 0, use_dictionary=i < 3)
    table = table_of(server, rows.schema, paths, {})
    with table.update_schema() as change:
        change.update_column("id", LongType())
        change.update_column(("ratios", "element"), DoubleType())
        change.update_column("price", DecimalType(30, 2))
        change.add_column("added", ListType(100, LongType(), element_required=False))
    server.maintain(name_of(table), "--only", "compact")
    (file,) = data_files(table)
    merged = pq.read_table(server.local_path(file.file_path)).sort_by("id")
    assert merged.to_pydict() == pq.read_table(paths).to_pydict() | {"added": [None] * 1500}
    assert merged.schema.types[::2] == [pa.int64(), pa.decimal128(30, 2)]


def test_a_load_carries_pages_over_and_goes_by_names(server, tmp_path):
    pick = random.Random(1)
    paths = [tmp_path / f"{i}.parquet" for i in range(3)]
    # The ids are those of the table's other column.
    schema = pa.schema(
        pa.field(name, pa.string(), metadata={"PARQUET:field_id": str(field_id)})
        for name, field_id in (("a", 2), ("b", 1))
    )
    for path in paths:
        columns = {c: [f"{c} é {pick.getrandbits(40)}" for _ in range(20_000)] for c in "ab"}
        packing = {"compression": "zstd", "compression_level": 2, "use_dictionary": False}
        pq.write_table(pa.table(columns, schema), path, **packing)
    name = fresh_name()
    server.json("load", name, *paths)
    (file,) = data_files(server.catalog().load_table(name))
    output = server.local_path(file.file_path)
    assert pq.read_table(output).to_pydict() == pq.read_table(paths).to_pydict()
    assert end_of_chunk(paths[2], 1) in output.read_bytes()


@pytest.mark.parametrize(
    "column",
    [
        # Together the two are one character.
        pa.array([b"a", b"\xc3", b"\xa9"]).view(pa.string()),
        pa.array([[b"a"], [], [b"\xff"]]).view(pa.list_(pa.string())),
        pa.array([0, 1, 86_400 * 10**6]).view(pa.time64("us")),
        pa.array([0, 1, -100], pa.decimal128(3, 0)).view(pa.decimal128(2, 0)),
        pa.array([0, 1, 10**20], pa.decimal128(21, 0)).view(pa.decimal128(20, 0)),
    ],
    ids=lambda column: str(column.type),
)
def test_a_load_refuses_a_value_that_its_type_does_not_allow(server, tmp_path, column):
    path = tmp_path / "bad.parquet"
    pq.write_table(pa.table({"c": column}), path, store_decimal_as_integer=True)
    assert "column 'c'" in failure(server, "load", fresh_name(), path)


def test_a_load_names_a_late_null_in_a_required_column(server, tmp_path):
    table = new_table(server, pa.schema([pa.field("id", pa.int64(), nullable=False)]))
    path = tmp_path / "late.parquet"
    pq.write_table(pa.table({"id": [*range(2000), None]}), path, row_group_size=500)
    assert "row 2001, column 'id'" in failure(server, "load", name_of(table), path)
    assert not stored(server, table, "data")


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_damaged_file_is_refused_or_gives_the_rows_that_pyarrow_reads(server, tmp_path, version):
    pick = random.Random(version)
    makers = FLAT | NESTED
    columns = {
        f"c{i}": pa.array([make(n % 7) if n % 4 else None for n in range(40)], kind)
        for i, (kind, make) in enumerate(makers.items())
        if kind in NESTED or kind in (pa.string(), pa.bool_())
    }
    rows, path = pa.table({"id": range(40)} | columns), tmp_path / "damaged.parquet"
    layout = {"compression": "none", "write_statistics": False, "store_schema": False}
    pq.write_table(rows, path, data_page_version=version, **layout)
    whole = path.read_bytes()
    end_of_pages = len(whole) - 8 - pq.read_metadata(path).serialized_size
    outcomes = set()
    for _ in range(DAMAGED_FILES):
        damaged = bytearray(whole)
        damaged[pick.randrange(4, end_of_pages)] ^= 1 << pick.randrange(8)
        path.write_bytes(damaged)
        name = fresh_name()
        loaded = server.run("load", name, path).returncode == 0
        outcomes.add(loaded)
        if loaded:
            (file,) = data_files(server.catalog().load_table(name))
            output = pq.read_table(server.local_path(file.file_path))
            assert repr(output.to_pydict()) == repr(pq.read_table(path).to_pydict())
    assert outcomes == {False, True}


def test_a_compaction_whose_pages_outgrow_its_memory(tmp_path):
    pick = random.Random(1)
    paths = [tmp_path / f"{i}.parquet" for i in range(5)]
    for i, path in enumerate(paths):
        # Once the output's dictionary is full, each index stands for 10 KB of a page.
        entries = pa.array([pick.randbytes(10_000) for _ in range(20)])
        indices = pa.array([n % 20 for n in range(3000)], pa.int32())
        blobs = pa.DictionaryArray.from_arrays(indices, entries)
        rows = pa.table({"id": range(i * 3000, (i + 1) * 3000), "blob": blobs})
        pq.write_table(rows, path, store_schema=False)
    properties = {
        "write.parquet.dict-size-bytes": "1024",
        "write.parquet.compression-codec": "uncompressed",
    }
    with Firn(tmp_path / "firn", "--no-auto-maintenance", "--memory", "128MB") as small:
        table = table_of(small, pq.read_schema(paths[0]), paths, properties)
        small.maintain(name_of(table), "--only", "compact")
        (file,) = data_files(table)
        output = small.local_path(file.file_path)
        assert pq.read_table(output) == pq.read_table(paths)
        assert small.peak_memory() < 280 << 20


def test_long_strings_come_out_about_as_small_as_duckdb_makes_them(server, tmp_path):
    pick = random.Random(1)
    words = [pick.randbytes(pick.randint(2, 4)).hex() for _ in range(5000)]
    paths = [tmp_path / f"{i}.parquet" for i in range(8)]
    for path in paths:
        rows = pa.table({"line": [" ".join(pick.choices(words, k=60)) for _ in range(1000)]})
        pq.write_table(rows, path, compression="zstd")
    file, output = compacted(server, rows.schema, paths, {})
    rows, plain = pq.read_table(paths), tmp_path / "plain"
    assert pq.read_table(output) == rows
    duckdb.from_arrow(rows).write_parquet(str(plain), compression="zstd")
    assert file.file_size_in_bytes < 1.05 * plain.stat().st_size


def group_sizes(path):
    footer = pq.read_metadata(path)
    return [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]


@pytest.mark.parametrize(
    ("sizes", "groups"),
    [
        ([9000] * 5, [22_500] * 2),
        ([8000, 8000, 8000, 30_000, 9000, 9000, 9000], [24_000, 30_000, 27_000]),
        ([1000, 40_000, 30_000, 9000, 9000, 9000], [20_500, 20_500, 30_000, 27_000]),
    ],
)
def test_row_groups_are_even_but_a_large_one_is_carried_over(server, tmp_path, sizes, groups):
    pick = random.Random(1)
    paths = [tmp_path / f"{i}.parquet" for i in range(len(sizes))]
    for size, path in zip(sizes, paths, strict=True):
        rows = pa.table({"city": [f"city {pick.randrange(99) // 9}" for _ in range(size)]})
        pq.write_table(rows, path, compression="zstd", compression_level=15)
    _, output = compacted(server, rows.schema, paths, {"write.parquet.row-group-limit": "40000"})
    assert group_sizes(output) == groups
    assert pq.read_table(output) == pq.read_table(paths)
    carried = [end_of_chunk(path, 0) in output.read_bytes() for path in paths]
    assert 30_000 not in sizes or carried[sizes.index(30_000)]


def test_a_sort_outgrows_its_shared_dictionaries(server, tmp_path):
    paths = [tmp_path / f"{i}.parquet" for i in range(8)]
    for i, path in enumerate(paths):
        ids = range(i * 30_000, (i + 1) * 30_000)
        columns = {"id": ids, "many": [f"v{n // 3}" for n in ids], "few": [n % 7 for n in ids]}
        pq.write_table(pa.table(columns), path)
    rows = pq.read_table(paths)
    _, output = compacted(server, rows.schema, paths, {}, sort_by="few,many,id")
    assert pq.read_table(output) == rows.sort_by([(k, "ascending") for k in ("few", "many", "id")])
