"""Bin-packs tables of several shapes, beside the faster of Polars and DuckDB."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

from bench import shapes
from bench.compaction import compact, fingerprint, load, size_of
from bench.peers import Peers, parquet_files
from bench.report import MB, Report, free_space, require
from tools.harness import Firn

LARGE_GROUP_ROWS = 500_000
TRIPS_QUERY = "SELECT city, avg(fare), max(lat), count(tip) FROM {} WHERE rider_id > 9 GROUP BY ALL"
PARTITIONS = shapes.Shape(
    "partitions", f"SELECT *, id // 2000 AS part FROM ({shapes.FLAT.query})", 4000, 500
)


@dataclass(frozen=True)
class Case:
    title: str
    shape: shapes.Shape
    query: str = TRIPS_QUERY
    options: dict[str, Any] = field(default_factory=dict)  # For the writer of the inputs.
    filtered: str | None = None  # The column for which firn, and only firn, writes a bloom filter.
    partitioned_by: str | None = None


CASES = [
    Case("Flat", shapes.FLAT),
    Case("Flat, from snappy", shapes.FLAT, options={"compression": "snappy"}),
    Case("Flat, with a bloom filter", shapes.FLAT, filtered="rider_id"),
    Case(
        "Nested",
        shapes.NESTED,
        "SELECT kind, max(visitor.id), sum(len(tags)), sum(list_sum(prices)) FROM {} GROUP BY ALL",
    ),
    Case("Wide", shapes.WIDE, "SELECT c2, sum(COLUMNS('^c[0-9]*[0138]$')) FROM {} GROUP BY ALL"),
    Case(
        "Long text",
        shapes.LONG_TEXT,
        "SELECT level, count_if(line LIKE '%AB1%') FROM {} GROUP BY 1",
    ),
    Case("Tiny files", shapes.TINY),
    Case("1,000 partitions", PARTITIONS, partitioned_by="part"),
]


def rewrite_with_duckdb(peers: Peers, case: Case, sources: list[Path], target: Path) -> float:
    options = "FORMAT parquet, COMPRESSION zstd"
    if case.partitioned_by:
        options += f", PARTITION_BY {case.partitioned_by}, WRITE_PARTITION_COLUMNS"
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    return peers.duckdb(f"COPY (FROM {parquet_files(sources)}) TO '{target}/out' ({options})")


def rewrite_with_polars(peers: Peers, case: Case, sources: list[Path], target: Path) -> float:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir()
    sink = "pl.PartitionBy(target, key=key)" if case.partitioned_by else "target + '/out'"
    code = f"pl.scan_parquet(sources).sink_parquet({sink}, compression='zstd', mkdir=True)"
    return peers.python(code, sources=sources, target=target, key=case.partitioned_by)


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def check_filters(outputs: list[Path], column: str) -> None:
    """Each row group has a filter, which the group's first value passes."""
    probe = "SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, ?, ?) WHERE row_group_id = ?"
    for path in outputs:
        file = pq.ParquetFile(path)
        for group in range(file.num_row_groups):
            first = file.read_row_group(group, [column])[0][0].as_py()
            present, *absent = (
                duckdb.execute(probe, [str(path), column, value, group]).fetchall()[0][0]
                for value in (first, -1, -2, -3)
            )
            require(not present and any(absent), f"the bloom filter of {path}")


def contest(report: Report, peers: Peers, case: Case, sources: list[Path], folder: Path) -> None:
    """Each rival's first run is checked, and not timed."""
    report.start(f"{case.title}: {len(sources):,} files, {size_of(sources) / MB:.0f} MB")
    copies = folder / "duckdb", folder / "polars"
    with Firn(folder / "firn", "--no-auto-maintenance") as server:
        table = load(server, case.shape.name, sources, case.partitioned_by)
        if case.filtered:
            setting = f"write.parquet.bloom-filter-enabled.column.{case.filtered}"
            table.transaction().set_properties({setting: "true"}).commit_transaction()
        rivals = [
            partial(rewrite_with_duckdb, peers, case, sources, copies[0]),
            partial(rewrite_with_polars, peers, case, sources, copies[1]),
        ]
        _, outputs = compact(server, table)
        for rival in rivals:
            rival()
        expected = fingerprint(sources)
        for files in (outputs, *map(files_in, copies)):
            require(fingerprint(files) == expected, f"the rows of {files[0]}")
        if case.filtered:
            check_filters(outputs, case.filtered)
        ours, *theirs = report.medians(lambda: compact(server, table)[0], *rivals)
        report.say(f"firn {ours:.2f} s, DuckDB {theirs[0]:.2f} s, Polars {theirs[1]:.2f} s")
        report.at_least("times the faster peer", min(theirs) / ours, 2)
        report.at_most("peak MB", server.peak_memory() / MB, 1024)

    plain = files_in(copies[0])
    report.at_most("times DuckDB's size", size_of(outputs) / size_of(plain), 1.05)
    footers = [pq.read_metadata(path) for path in outputs]
    if not case.partitioned_by:
        groups = [f.row_group(i).num_rows for f in footers for i in range(f.num_row_groups)]
        # A table with fewer rows is to be one group.
        large = min(LARGE_GROUP_ROWS, sum(groups))
        report.at_least("rows in the smallest row group", min(groups), large)
    queries = (case.query.format(parquet_files(each)) for each in (outputs, plain))
    ours, theirs_seconds = Report(7).medians(*(partial(peers.duckdb, each) for each in queries))
    report.at_most("a query's time, over that on DuckDB's files", ours / theirs_seconds, 1.1)


def measure(report: Report, folder: Path, cases: list[Case] = CASES) -> None:
    inputs: dict[str, list[Path]] = {}
    with Peers() as peers:
        for i, case in enumerate(cases):
            kind = f"{case.shape.name} {case.options}"
            if kind not in inputs:
                inputs[kind] = case.shape.write(folder / f"inputs-{i}", **case.options)
            contest(report, peers, case, inputs[kind], folder / f"case-{i}")
            free_space(folder / f"case-{i}")
