"""Loads a large CSV file with firn, and turns it into Parquet with DuckDB."""

from __future__ import annotations

import statistics
import subprocess
import time
from pathlib import Path

import duckdb

from bench import trips
from bench.compaction import MB, fingerprint
from tools.harness import BINARY, peak_memory

BYTES_PER_ROW = 124


def write_csv(path: Path, size: int) -> None:
    duckdb.execute(f"COPY ({trips.QUERY}) TO '{path}'", [0, size // BYTES_PER_ROW])


def run_firn(source: Path, data: Path) -> tuple[float, int]:
    """The seconds and the peak bytes of the whole command, with no server running."""
    start = time.perf_counter()
    command: list[str | Path] = [BINARY, "load", "bench.trips", source, "--data", data]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as load:
        # Not wait4's figure, which starts from that of the parent.
        while load.poll() is None:
            peak = max(peak, peak_memory(load.pid))
            time.sleep(0.02)
    if load.returncode != 0:
        raise RuntimeError(f"firn load ended with {load.returncode}")
    return time.perf_counter() - start, peak


def run_duckdb(source: Path, output: Path) -> float:
    with duckdb.connect(config={"threads": 2}) as connection:
        connection.execute("SET enable_progress_bar = false")
        start = time.perf_counter()
        connection.read_csv(str(source)).write_parquet(str(output), compression="zstd")
        return time.perf_counter() - start


def measure(folder: Path, gigabytes: float, repeats: int) -> bool:
    source, copy = folder / "trips.csv", folder / "duckdb.parquet"
    write_csv(source, int(gigabytes * 1024 * MB))
    ours, theirs, peak = [], [], 0
    for i in range(repeats):
        seconds, memory = run_firn(source, folder / f"data{i}")
        ours.append(seconds)
        peak = max(peak, memory)
        theirs.append(run_duckdb(source, copy))
        if fingerprint(list((folder / f"data{i}").rglob("*.parquet"))) != fingerprint([copy]):
            raise RuntimeError("firn and DuckDB did not write the same rows")
    firn, peer = statistics.median(ours), statistics.median(theirs)
    print(f"Loading a CSV file of {source.stat().st_size / MB:,.0f} MB; median of {repeats}")
    print(f"  firn {firn:.1f} s, DuckDB {peer:.1f} s: {firn / peer:.2f}  times its time")
    print(f"  firn's peak memory was {peak / MB:.0f} MB (target under 1024)")
    return peak < 1024 * MB
