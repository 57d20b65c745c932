"""Times the features that have no peer, on a table of nested events and on one ten times as large."""

from __future__ import annotations

import dataclasses
import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench import shapes
from bench.peers import Peers, parquet_files
from bench.report import Report, require, timed
from bench.wire import Endpoint
from tools.harness import BINARY, Firn, wait_for

TABLE = "bench.events"
ROUTE = "/api/v1/buckets/default/namespaces/bench/tables/events"
CONTRACT = """
key: [id]
checks:
  - not_null: [ts, kind]
  - accepted_values: {column: kind, values: [view, click, scroll, buy]}
"""
Timings = Iterator[tuple[str, float]]


def command(server: Firn, *args: str | Path, stdin: str = "") -> tuple[float, Any]:
    return timed(partial(server.json, *args, stdin=stdin))


def replicate(server: Firn) -> None:
    def has_caught_up() -> bool:
        copies = server.json("status", TABLE)["replication"]
        return bool(copies) and all(each["state"] == "completed" for each in copies)

    server.s3tables().create_table_bucket(name="archive")
    server.json("replica", "add", TABLE, "--to", "archive")
    wait_for(has_caught_up, "the replica")


def time_reads(server: Firn, rows: int, last_file: Path, file_rows: int) -> Timings:
    api = Endpoint.catalog_of(server)
    yield "verify", command(server, "verify", TABLE)[0]
    seconds, job = timed(lambda: api.call("POST", f"{ROUTE}/verify?wait_ms=30000", {}))
    require(job["state"] == "succeeded", f"verify: {job}")
    yield "verify over HTTP", seconds
    yield "setting a contract", command(server, "contract", "set", TABLE, "-", stdin=CONTRACT)[0]
    server.json("table", "tag", TABLE, "earlier")
    server.json("load", TABLE, last_file, "--mode", "upsert")
    yield "its check of an upsert", command(server, "contract", "check", TABLE)[0]
    sql = f"SELECT count(*) AS n FROM changes('{TABLE}', 'earlier')"
    seconds, found = command(server, "sql", sql)
    require(found == [{"n": file_rows}], f"changes() gave {found}")
    yield "changes()", seconds
    ask = partial(api.call, "POST", "/api/v1/buckets/default/sql", {"sql": sql})
    yield "changes() over HTTP", timed(ask)[0]
    require(server.rows(f"SELECT count(*) FROM {TABLE}") == [(rows + file_rows,)], "the rows")


def time_features(server: Firn, shape: shapes.Shape, source: Path, last_file: Path) -> Timings:
    rows = (shape.files - 1) * shape.rows_per_file
    server.json("location", "allow", source)
    yield "a command that does nothing", command(server, "whoami")[0]
    yield "import", command(server, "import", TABLE, source)[0]
    yield "import in place", command(server, "import", "bench.linked", source, "--in-place")[0]
    yield from time_reads(server, rows, last_file, shape.rows_per_file)
    erase = ("erase", TABLE, "--where", "visitor.country = 'c07'")
    yield "erase --dry-run", command(server, *erase, "--dry-run")[0]
    yield "erase of one row", command(server, "erase", TABLE, "--where", "id = 7", "--yes")[0]
    yield "erase of rows in every file", command(server, *erase, "--yes")[0]
    left = f"SELECT count(*) FROM {TABLE} WHERE visitor.country = 'c07' OR id = 7"
    require(server.rows(left) == [(0,)], "erased rows are left")
    yield "replication", timed(partial(replicate, server))[0]
    server.stop()
    for path in server.data.glob("*.db*"):
        path.unlink()
    recover = [str(BINARY), "recover", "--json", "--data", str(server.data)]
    seconds, printed = timed(partial(subprocess.check_output, recover, stderr=subprocess.DEVNULL))
    require(json.loads(printed)["tables"] == 3, f"recover gave {printed!r}")
    yield "recover", seconds


def measure(report: Report, folder: Path, files: int = 400) -> None:
    runs, rewrites = [], []
    for count in (files // 10, files):
        shape = dataclasses.replace(shapes.NESTED, files=count + 1)
        *sources, last_file = shape.write(folder / f"source{count}")
        last_file = last_file.rename(folder / f"last{count}.parquet")
        with Firn(folder / f"firn{count}") as server, Peers() as peers:
            server.json("defaults", "--set", "firn.compaction.enabled=false")
            runs.append(dict(time_features(server, shape, sources[0].parent, last_file)))
            rewrite = f"COPY (FROM {parquet_files(sources)}) TO '{folder}/copy.parquet'"
            rewrites.append(peers.duckdb(f"{rewrite} (COMPRESSION zstd)"))
    small, large = runs
    report.start(f"Other features, on {files // 10} and {files} files of nested events")
    for what, seconds in large.items():
        report.say(f"{what}: {small[what]:.3f} and {seconds:.3f} s")
    report.say(
        f"for scale, DuckDB's rewrite of the files: {rewrites[0]:.3f} and {rewrites[1]:.3f} s"
    )
    growth, what = max((seconds / small[what] / 10, what) for what, seconds in large.items())
    report.at_most(f"the most growth for each file, that of {what}", growth, 1.3)
