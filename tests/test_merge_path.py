"""Compaction works on Parquet's pages where it can, and must agree with the general path."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from merging import (
    check_both_paths,
    compacted,
    write_with_duckdb,
    write_with_polars,
    write_with_pyarrow,
)
from tools.harness import BINARY, Firn

pytestmark = pytest.mark.files_only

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


@pytest.mark.parametrize("seed", range(24))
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
