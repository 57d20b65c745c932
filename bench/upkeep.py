"""What maintenance costs: bytes rewritten for small appends, and memory for a large sort."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

from bench.appender import Appender
from bench.compaction import MB, fingerprint, live_files, load
from bench.trips import write_trips
from tools.harness import Firn, wait_for

APPENDS = 10_000
ROWS_PER_APPEND = 250
SORT_MEMORY = 256 * MB


def measure_appends(folder: Path, appends: int) -> bool:
    """One writer that never rests, with compaction 15 times as often as by default."""
    (source,) = write_trips(folder / "one", 1, appends * ROWS_PER_APPEND)
    rows = pq.read_table(source)
    with Firn(folder / "appends") as server:
        catalog = server.catalog()
        catalog.create_namespace("bench")
        settings = {"history.expire.max-snapshot-age-ms": "2000", "firn.compaction.max-delay": "2s"}
        table = catalog.create_table("bench.appends", rows.schema, properties=settings)
        table.append(rows.slice(0, ROWS_PER_APPEND))
        writer = Appender(server, table)
        jobs: dict[str, Any] = {}

        def is_settled() -> bool:
            jobs.update(
                {job["id"]: job for job in server.json("table", "jobs", "bench.appends")["jobs"]}
            )
            status = server.json("status", "bench.appends")
            (compaction,) = (each for each in status["maintenance"] if each["kind"] == "compact")
            return compaction["due_at"] is None and not status["running_job"]

        start = time.perf_counter()
        for i in range(1, appends):
            writer.append(rows.slice(i * ROWS_PER_APPEND, ROWS_PER_APPEND))
            if i % 200 == 0:
                is_settled()  # Only the newest records are kept.
        seconds = time.perf_counter() - start
        wait_for(is_settled, "compaction")
        is_settled()
        files = live_files(server, table)
        if fingerprint(files) != fingerprint([source]):
            raise RuntimeError("the table does not hold the rows that were appended")

    # By rows, since merged files are smaller and a ratio of bytes would flatter.
    written = [job["records"] for job in jobs.values() if job["kind"] == "compact"]
    ratio = sum(written) / len(rows)
    print(f"{appends:,} appends of {ROWS_PER_APPEND} rows in {seconds:.0f} s")
    print(f"  {len(written)} compactions left {len(files)} files")
    print(f"  each row was rewritten {ratio:.2f} times on average (target at most 4)")
    return bool(ratio <= 4)


def measure_sort(folder: Path) -> bool:
    sources = write_trips(folder / "unsorted", 1300)
    size = sum(pq.read_table(path).nbytes for path in sources)
    flags = ("--no-auto-maintenance", "--memory", str(SORT_MEMORY))
    with Firn(folder / "sort", *flags) as server:
        table = load(server, sources)
        server.json("table", "alter", "bench.trips", "--sort-by", "rider_id")
        seconds = (
            server.maintain("bench.trips", "--only", "compact")["compact"]["duration_ms"] / 1000
        )
        peak = server.peak_memory()
        outputs = live_files(server, table)
    keys = [pq.read_table(path, columns=["rider_id"]) for path in outputs]
    if fingerprint(outputs) != fingerprint(sources) or any(
        each != each.sort_by("rider_id") for each in keys
    ):
        raise RuntimeError("firn did not write the rows that it read, in order")

    limits: dict[str, Any] = {
        "threads": 2,
        "memory_limit": f"{SORT_MEMORY}B",
        "temp_directory": str(folder / "spill"),
    }
    with duckdb.connect(config=limits) as connection:
        start = time.perf_counter()
        relation = connection.read_parquet([str(path) for path in sources]).order("rider_id")
        relation.write_parquet(str(folder / "sorted.parquet"), compression="zstd")
        peer = time.perf_counter() - start

    print(
        f"Sorting {size / MB:.0f} MB of rows, {size / SORT_MEMORY:.1f} times --memory {SORT_MEMORY // MB}MB"
    )
    print(
        f"  firn took {seconds:.1f} s, and DuckDB with that limit {peer:.1f} s: {peer / seconds:.2f} times as fast"
    )
    print(f"  firn's peak memory was {peak / MB:.0f} MB (target under {SORT_MEMORY // MB})")
    return size >= 5 * SORT_MEMORY and peak < SORT_MEMORY
