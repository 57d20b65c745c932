"""Loads a file of each format with firn, and turns it into Parquet with DuckDB and Polars."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import duckdb

from bench import shapes, trips
from bench.peers import Peers, parquet_files
from bench.report import MB, Report, free_space, require, timed
from tools.harness import BINARY, Firn

BYTES_PER_ROW = 124
TRIPS = 3_000_000
EVENTS = 1_500_000
SCAN_CSV = "scan_csv(source, try_parse_dates=True)"
# DuckDB 2.0 fails on a JSON file in which a late time has no fraction of a second.
WRITE_OPTIONS = {
    ".parquet": " (COMPRESSION zstd)",
    ".jsonl": " (TIMESTAMPFORMAT '%Y-%m-%d %H:%M:%S.%f')",
}


@dataclass(frozen=True)
class Source:
    title: str
    file: str  # DuckDB takes its format from the name.
    query: str
    rows: int
    polars_scan: str


SOURCES = [
    Source("trips from Parquet", "trips.parquet", trips.QUERY, TRIPS, "scan_parquet(source)"),
    Source("trips from CSV", "trips.csv", trips.QUERY, TRIPS, SCAN_CSV),
    Source("trips from gzipped CSV", "trips.csv.gz", trips.QUERY, TRIPS, SCAN_CSV),
    # Polars leaves the times in JSON as text, which firn and DuckDB convert.
    Source("trips from JSON Lines", "trips.jsonl", trips.QUERY, TRIPS, "scan_ndjson(source)"),
    Source(
        "nested events from JSON Lines", "e.jsonl", shapes.EVENTS, EVENTS, "scan_ndjson(source)"
    ),
]


def write_csv(path: Path, size: int) -> None:
    duckdb.execute(f"COPY ({trips.QUERY}) TO '{path}'", [0, size // BYTES_PER_ROW])


def run_firn(source: Path, data: Path) -> float:
    """The seconds of the whole command, with no server running."""
    shutil.rmtree(data, ignore_errors=True)
    command: list[str | Path] = [BINARY, "load", "bench.trips", source, "--data", data]
    return timed(lambda: subprocess.run(command, capture_output=True, check=True))[0]


def digest_of(paths: list[Path]) -> object:
    """The same for the same rows, in any order."""
    return duckdb.sql(f"SELECT count(*), sum(hash(t)) FROM {parquet_files(paths)} t").fetchone()


def measure_source(report: Report, folder: Path, peers: Peers, source: Source) -> None:
    folder.mkdir()
    path, expected = folder / source.file, folder / "peer.parquet"
    options = WRITE_OPTIONS.get(path.suffix, "")
    duckdb.execute(f"COPY ({source.query}) TO '{path}'{options}", [0, source.rows])
    numbers = count()

    # Each run of each rival writes a new file, as new pages cost more than reused ones.
    def run_duckdb(copy: Path | None = None) -> float:
        copy = copy or folder / f"{next(numbers)}.parquet"
        return peers.duckdb(f"COPY (FROM '{path}') TO '{copy}' (COMPRESSION zstd)")

    def run_polars() -> float:
        code = f"pl.{source.polars_scan}.sink_parquet(copy, compression='zstd')"
        return peers.python(code, source=path, copy=folder / f"{next(numbers)}.parquet")

    with Firn(folder / "firn") as server:

        def run_load() -> float:
            return timed(lambda: server.json("load", f"bench.t{next(numbers)}", path))[0]

        run_load()
        run_polars()
        run_duckdb(expected)
        tasks = server.catalog().load_table("bench.t0").scan().plan_files()
        loaded = [server.local_path(task.file.file_path) for task in tasks]
        require(digest_of(loaded) == digest_of([expected]), f"the loaded {source.title}")
        report.start(f"Loading {source.rows:,} {source.title}, {path.stat().st_size / MB:,.0f} MB")
        ours, duck, polars = report.medians(run_load, run_duckdb, run_polars)
        report.say(f"firn {ours:.2f} s, DuckDB {duck:.2f} s, Polars {polars:.2f} s")
        report.at_least("times the faster peer's speed", min(duck, polars) / ours, 1.5)
        report.at_most("peak MB", server.peak_memory() / MB, 1024)
    free_space(folder)


def measure(report: Report, folder: Path) -> None:
    with Peers() as peers:
        for source in SOURCES:
            measure_source(report, folder / source.file.replace(".", "-"), peers, source)
