"""Rows over HTTP: one at a time beside PyIceberg's appends, and in batches beside `firn load`."""

from __future__ import annotations

import itertools
import math
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa
import requests
from pyiceberg.table import Table

from bench import trips
from bench.report import MB, Report, require, timed
from bench.wire import open_catalog
from tools.harness import Firn, file_sizes, wait_for

CLIENTS = 64
ROWS_EACH = 1500  # About 40 seconds, so that maintenance runs meanwhile.
APPENDS = 40
TRIPS = 2_000_000
BATCH = 40_000
DISK_SAMPLES = 200
ONE = pa.schema([("n", pa.int64())])


def fresh(server: Firn, schema: pa.Schema) -> tuple[Table, str]:
    name = f"t{uuid.uuid4().hex}"
    route = f"/api/v1/buckets/default/namespaces/bench/tables/{name}/rows"
    return server.catalog().create_table(("bench", name), schema), route


def append_seconds(server: Firn) -> float:
    table, _ = fresh(server, ONE)

    def append_all() -> None:
        for i in range(APPENDS):
            table.append(pa.table({"n": [i]}))

    return timed(append_all)[0] / APPENDS


def measure_single(report: Report, server: Firn) -> None:
    report.start(f"{CLIENTS} clients that post one row at a time")
    catalog, p99s, files = open_catalog(server), [], []

    def rate() -> float:
        table, route = fresh(server, ONE)
        numbers = range(CLIENTS * ROWS_EACH)
        clients = [
            [catalog.encode("POST", route, {"n": n}) for n in own]
            for own in itertools.batched(numbers, ROWS_EACH)
        ]
        outcome = catalog.replay(clients)
        p99s.append(outcome["p99"])
        status = partial(server.json, "status", ".".join(table.name()))
        files.append(status()["data_files"])
        wait_for(lambda: status()["data_files"] < 10, "the files to be merged")
        found = table.refresh().scan().to_arrow()["n"].to_pylist()
        require(sorted(found) == list(numbers), "the rows")
        return len(numbers) / float(outcome["seconds"])

    ours, append = report.medians(rate, partial(append_seconds, server))
    p99 = sorted(p99s)[len(p99s) // 2]
    report.say(
        f"firn {ours:,.0f} rows a second, p99 {p99 * 1000:.0f} ms; an append {append * 1000:.0f} ms"
    )
    report.say(f"at most {max(files):,} files at the end, and under 10 after the next compaction")
    report.at_least("times PyIceberg's rate", ours * append, 100)
    report.at_most("p99, in appends", p99 / append, 3)


def measure_batches(report: Report, server: Firn, file: Path) -> None:
    rows = duckdb.execute(trips.QUERY, [0, 1]).to_arrow_table()
    duckdb.execute(f"COPY ({trips.QUERY}) TO '{file}'", [0, TRIPS])
    with file.open("rb") as lines:
        bodies = [b"".join(each) for each in itertools.batched(lines, BATCH)]
    report.start(f"{file.stat().st_size / MB:,.0f} MB of JSON Lines, in requests of {BATCH:,} rows")
    headers = {
        "Authorization": f"Bearer {server.credential}",
        "Content-Type": "application/x-ndjson",
    }

    def seconds(by_requests: bool) -> float:
        table, route = fresh(server, rows.schema)
        name = ".".join(table.name())
        server.json("table", "alter", name, "--set", "firn.compaction.enabled=false")
        post = partial(requests.post, server.url + route, headers=headers)
        with ThreadPoolExecutor(4) as pool:
            taken, _ = timed(
                lambda: (
                    list(pool.map(post, bodies)) if by_requests else server.json("load", name, file)
                )
            )
        require(
            table.refresh().scan(selected_fields=("id",)).to_arrow().num_rows == TRIPS, "the rows"
        )
        return taken

    posted, loaded = report.medians(partial(seconds, True), partial(seconds, False))
    report.say(f"4 clients {posted:.1f} s, firn load {loaded:.1f} s")
    report.at_least("times the speed of firn load", loaded / posted, 0.5)


def bytes_written(server: Firn) -> int:
    """As the kernel counts them: in whole pages, with those of the file system's own records."""
    text = Path(f"/proc/{server.process.pid}/io").read_text()
    return int(text.partition("\nwrite_bytes:")[2].split()[0])


def measure_one_client(report: Report, folder: Path) -> None:
    report.start(f"One client that posts single rows for {report.minutes:g} minutes")
    with Firn(folder) as server, ThreadPoolExecutor(1) as pool, requests.Session() as session:
        server.catalog().create_namespace("bench")
        table, route = fresh(server, ONE)
        session.headers["Authorization"] = f"Bearer {server.credential}"
        seconds = 60 * report.minutes
        start, written = time.monotonic(), bytes_written(server)

        def post_rows() -> int:
            count = 0
            while time.monotonic() < start + seconds:
                session.post(server.url + route, json={"n": count}).raise_for_status()
                count += 1
            return count

        posting, disk = pool.submit(post_rows), []
        while not wait([posting], seconds / DISK_SAMPLES).done:
            disk.append(sum(file_sizes(server.data, in_blocks=True).values()) / MB)
        commits, written = posting.result(), bytes_written(server) - written
        found = table.refresh().scan().to_arrow()["n"].to_pylist()
        require(sorted(found) == list(range(commits)), "the rows")
        require(written > 0, "the kernel's count of bytes written, which needs a real disk")
    peaks = [max(part) for part in itertools.batched(disk, math.ceil(len(disk) / 5))]
    report.say(f"{commits:,} commits, {commits / seconds:.0f} a second")
    report.say(f"most MB on disk in each fifth of the run: {', '.join(f'{n:.0f}' for n in peaks)}")
    report.at_most("KB written for each commit", written / commits / 1000, 150)
    report.at_most("MB on disk", max(disk), 100)
    report.at_most("disk in the last fifth, against the third", peaks[-1] / peaks[2], 1.25)


def measure(report: Report, folder: Path) -> None:
    with Firn(folder) as server:
        measure_single(report, server)
        measure_batches(report, server, folder / "trips.jsonl")
