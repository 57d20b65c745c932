"""Runs TPC-H on firn's tables, and with DuckDB on the plain files that they were loaded from."""

from __future__ import annotations

import statistics
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import requests

from tools import tpch
from tools.harness import ACCESS_KEY, SECRET_KEY, Firn


def measure(folder: Path, scale: float, repeats: int) -> bool:
    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {ACCESS_KEY}:{SECRET_KEY}"
    times: dict[int, tuple[float, float]] = {}
    with (
        Firn(folder / "firn", "--no-auto-maintenance") as server,
        duckdb.connect(config={"threads": 2}) as peer,
    ):
        for path in tpch.generate(folder / "tpch", scale, "--compression=ZSTD(1)"):
            server.json("load", f"tpch.{path.stem}", path)
            peer.execute(f"CREATE VIEW {path.stem} AS FROM '{path}'")
        for number, sql in tpch.queries().items():
            ours, theirs = [], []
            for _ in range(repeats):
                request = {"sql": sql, "namespace": "tpch", "format": "arrow"}
                start = time.perf_counter()
                reply = session.post(f"{server.url}/api/v1/buckets/default/sql", json=request)
                answer = pa.ipc.open_stream(reply.content).read_all()
                ours.append(time.perf_counter() - start)
                start = time.perf_counter()
                expected = peer.execute(sql).to_arrow_table()
                theirs.append(time.perf_counter() - start)
                if not tpch.answers_match(answer, expected):
                    raise RuntimeError(f"firn's answer to query {number} is not DuckDB's")
            times[number] = statistics.median(ours), statistics.median(theirs)

    firn, duck = (sum(each) for each in zip(*times.values(), strict=True))
    print(f"TPC-H at scale {scale:g}; the sum of each query's median of {repeats}")
    print("  " + " ".join(f"q{number} {a / b:.1f}" for number, (a, b) in times.items()))
    print(
        f"  firn {firn:.2f} s, DuckDB {duck:.2f} s: {firn / duck:.2f} times its time (target 1.5)"
    )
    return bool(firn <= 1.5 * duck)
