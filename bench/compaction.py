"""Bin-packs the trips table with firn, and copies the same files with DuckDB."""

from __future__ import annotations

import statistics
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from pyiceberg.table import Table

from bench.trips import write_trips
from tools.harness import Firn

MB = 1 << 20


@dataclass
class Run:
    seconds: float
    outputs: list[Path]

    def size(self) -> int:
        return sum(path.stat().st_size for path in self.outputs)


def fingerprint(paths: list[Path]) -> object:
    """The same for the same rows, in any order."""
    query = "SELECT count(*), sum(hash(t)) FROM read_parquet(?) AS t"
    return duckdb.execute(query, [[str(path) for path in paths]]).fetchone()


def live_files(server: Firn, table: Table) -> list[Path]:
    tasks = table.refresh().scan().plan_files()
    return sorted(server.local_path(task.file.file_path) for task in tasks)


def load(server: Firn, sources: list[Path]) -> Table:
    catalog = server.catalog()
    catalog.create_namespace("bench")
    table: Table = catalog.create_table("bench.trips", pq.read_schema(sources[0]))
    s3 = server.s3()
    uris = [f"{table.location()}/data/{source.name}" for source in sources]
    for source, uri in zip(sources, uris, strict=True):
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        s3.put_object(Bucket=bucket, Key=key, Body=source.read_bytes())
    table.add_files(uris)
    return table


def run_firn(server: Firn, table: Table) -> Run:
    """The whole command, up to its durable commit. The table is then rolled back."""
    before = table.refresh().metadata.current_snapshot_id
    assert before is not None
    start = time.perf_counter()
    server.maintain("bench.trips", "--only", "compact")
    run = Run(time.perf_counter() - start, live_files(server, table))
    table.manage_snapshots().rollback_to_snapshot(before).commit()
    return run


def run_duckdb(inputs: list[Path], output: Path) -> Run:
    with duckdb.connect(config={"threads": 2}) as connection:
        start = time.perf_counter()
        connection.read_parquet([str(path) for path in inputs]).write_parquet(
            str(output), compression="zstd"
        )
        return Run(time.perf_counter() - start, [output])


def measure(folder: Path, files: int, repeats: int) -> bool:
    """Prints the figures, and returns whether firn met its targets."""
    with Firn(folder / "firn", "--no-auto-maintenance") as server:
        table = load(server, write_trips(folder / "trips", files))
        inputs = live_files(server, table)
        expected = fingerprint(inputs)
        runs: dict[str, list[Run]] = {"firn": [], "DuckDB": []}
        for _ in range(repeats):
            runs["firn"].append(run_firn(server, table))
            runs["DuckDB"].append(run_duckdb(inputs, folder / "duckdb.parquet"))
            for name, each in runs.items():
                if fingerprint(each[-1].outputs) != expected:
                    raise RuntimeError(f"{name} did not write the rows that it read")
        peak = server.peak_memory()

    print(f"Compacting {files:,} files, {Run(0, inputs).size() / MB:.0f} MB; median of {repeats}")
    medians = {name: statistics.median(r.seconds for r in each) for name, each in runs.items()}
    for name, each in runs.items():
        groups = sum(pq.ParquetFile(path).num_row_groups for path in each[-1].outputs)
        size = each[-1].size() / MB
        print(f"  {name:7} {medians[name]:5.2f} s  {size:4.0f} MB in {groups} row groups")
    ratio = medians["DuckDB"] / medians["firn"]
    peer = f"DuckDB {duckdb.__version__} on two threads"
    print(f"  firn is {ratio:.2f} times as fast as {peer} (target 1)")
    print(f"  firn's peak memory was {peak / MB:.0f} MB (target under 1024)")
    return ratio >= 1 and peak < 1024 * MB
