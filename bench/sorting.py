"""Sorts and z-orders tables as it compacts them, beside the faster of Polars and DuckDB."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from bench import shapes
from bench.compaction import compact, fingerprint, load, size_of
from bench.peers import Peers, parquet_files
from bench.report import MB, Report, free_space, require
from tools.harness import Firn


@dataclass(frozen=True)
class Case:
    title: str
    shape: shapes.Shape
    keys: tuple[str, ...]
    strategy: str = "sort"


CASES = [
    Case("Sorting by a number", shapes.FLAT, ("rider_id",)),
    Case("Sorting by a text and a number", shapes.FLAT, ("city", "fare")),
    Case("Z-ordering by two numbers", shapes.FLAT, ("lat", "lon"), "z-order"),
]


def sort_with_duckdb(peers: Peers, case: Case, sources: list[Path], target: Path) -> float:
    rows = f"FROM {parquet_files(sources)} ORDER BY {', '.join(case.keys)}"
    return peers.duckdb(f"COPY ({rows}) TO '{target}' (FORMAT parquet, COMPRESSION zstd)")


def sort_with_polars(peers: Peers, case: Case, sources: list[Path], target: Path) -> float:
    code = "pl.scan_parquet(sources).sort(keys).sink_parquet(target, compression='zstd')"
    return peers.python(code, sources=sources, keys=case.keys, target=target)


def is_in_order(path: Path, keys: tuple[str, ...]) -> bool:
    rows = pq.read_table(path, columns=list(keys))
    return bool(rows == rows.sort_by([(key, "ascending") for key in keys]))


def is_clustered(path: Path, key: str) -> bool:
    """Most runs of 10,000 rows span only a small part of the column's range."""
    query = f"""
        SELECT median(high - low) / (max(high) - min(low)) FROM (
            SELECT min({key}) low, max({key}) high FROM read_parquet(?, file_row_number = true)
            GROUP BY file_row_number // 10000)"""
    return bool(duckdb.execute(query, [str(path)]).fetchall()[0][0] < 0.3)


def contest(report: Report, peers: Peers, case: Case, sources: list[Path], folder: Path) -> None:
    """The peers have no z-order, so they sort by its columns. First runs are checked, not timed."""
    report.start(f"{case.title}: {len(sources):,} files, {size_of(sources) / MB:.0f} MB")
    copies = folder / "duckdb.parquet", folder / "polars.parquet"
    with Firn(folder / "firn", "--no-auto-maintenance") as server:
        table = load(server, case.shape.name, sources)
        order = ("--sort-by", ", ".join(case.keys))
        strategy = ("--set", f"firn.compaction.strategy={case.strategy}")
        server.json("table", "alter", ".".join(table.name()), *order, *strategy)
        rivals = [
            partial(sort_with_duckdb, peers, case, sources, copies[0]),
            partial(sort_with_polars, peers, case, sources, copies[1]),
        ]
        _, outputs = compact(server, table)
        for rival in rivals:
            rival()
        expected = fingerprint(sources)
        for files in (outputs, copies[:1], copies[1:]):
            require(fingerprint(list(files)) == expected, f"the rows of {files[0]}")
        for path in (*outputs, *copies):
            if case.strategy == "z-order" and path in outputs:
                require(all(is_clustered(path, key) for key in case.keys), f"the order of {path}")
            else:
                require(is_in_order(path, case.keys), f"the order of {path}")

        def with_firn() -> float:
            # As a peer does when it overwrites its file, this frees the last output's page cache.
            for path in outputs:
                os.truncate(path, 0)
            seconds, outputs[:] = compact(server, table)
            return seconds

        ours, *theirs = report.medians(with_firn, *rivals)
        report.say(f"firn {ours:.2f} s, DuckDB {theirs[0]:.2f} s, Polars {theirs[1]:.2f} s")
        report.at_least("times the faster peer", min(theirs) / ours, 2)


def measure(report: Report, folder: Path, cases: list[Case] = CASES) -> None:
    inputs: dict[str, list[Path]] = {}
    with Peers() as peers:
        for i, case in enumerate(cases):
            if case.shape.name not in inputs:
                inputs[case.shape.name] = case.shape.write(folder / f"inputs-{i}")
            contest(report, peers, case, inputs[case.shape.name], folder / f"case-{i}")
            free_space(folder / f"case-{i}")
