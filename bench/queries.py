"""Queries firn's tables over HTTP, and with its peers the plain files that they were loaded from."""

from __future__ import annotations

import contextlib
import http.client
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from bench import trips
from bench.peers import Peers
from bench.report import Report, require, timed
from tools import tpch
from tools.harness import Firn, Minio
from tools.relay import Relay

FLAGS = ("--no-auto-maintenance",)
STORE_DELAY = 0.030
FROM_METADATA = {
    "count(*)": "SELECT count(*) FROM trips",
    "min and max": "SELECT min(ts) AS a, max(ts) AS b, max(fare) AS c FROM trips",
}
LOOKUPS = {
    "one row by key": "SELECT * FROM trips WHERE id = {key}",
    "the newest 10 rows": "SELECT * FROM trips ORDER BY ts DESC LIMIT 10",
}
GROUP_BYS = {
    "200 groups": "SELECT city, count(*) AS n, max(fare) AS most FROM trips GROUP BY 1 ORDER BY 1",
    "50,000 groups": "SELECT driver, sum(passengers)::BIGINT AS n FROM trips "
    "WHERE status = 'completed' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
}
# Each leaves its result in `rows`.
PEER_CODE = {
    "DuckDB": "rows = db.sql(sql).to_arrow_table()",
    "Polars": "rows = pl.SQLContext(trips=pl.scan_parquet(path)).execute(sql).collect()",
}


class Client:
    """On one connection. `requests` would add a millisecond to each query."""

    def __init__(self, server: Firn, namespace: str) -> None:
        self.namespace = namespace
        self.headers = {"Authorization": f"Bearer {server.credential}"}
        self.connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

    def ask(self, sql: str) -> pa.Table:
        request = json.dumps({"sql": sql, "namespace": self.namespace, "format": "arrow"}).encode()
        self.connection.request("POST", "/api/v1/buckets/default/sql", request, self.headers)
        return pa.ipc.open_stream(self.connection.getresponse().read()).read_all()

    def seconds(self, sql: str) -> float:
        return timed(lambda: self.ask(sql))[0]


def check_answer(ours: pa.Table, peers: Peers, peer: str, sql: str, path: Path) -> None:
    """`path` is the plain file, and the peer's answer is written beside it."""
    out = path.with_name("answer.arrow")
    save = "import pyarrow as pa, pyarrow.feather as f; f.write_feather(pa.table(rows), out)"
    peers.python(f"{PEER_CODE[peer]}; {save}", sql=sql, path=path, out=out)
    theirs = pa.ipc.open_file(out.read_bytes()).read_all()
    require(tpch.answers_match(ours, theirs), f"firn's and {peer}'s answers to {sql}")


def query_times(report: Report, folder: Path, scale: float) -> dict[int, list[float]]:
    """firn's and DuckDB's on TPC-H, by query."""
    with Firn(folder / "firn", *FLAGS) as server, Peers() as peers:
        for path in tpch.generate(folder / "tpch", scale, "--compression=ZSTD(1)"):
            server.json("load", f"tpch.{path.stem}", path)
            server.maintain(f"tpch.{path.stem}")  # It counts each column's distinct values.
            peers.duckdb(f"CREATE VIEW {path.stem} AS FROM '{path}'")
        client = Client(server, "tpch")

        def compare(sql: str) -> list[float]:
            check_answer(client.ask(sql), peers, "DuckDB", sql, path)
            theirs = partial(peers.python, PEER_CODE["DuckDB"], sql=sql)
            return report.medians(partial(client.seconds, sql), theirs)

        return {number: compare(sql) for number, sql in tpch.queries().items()}


def measure_tpch(report: Report, folder: Path) -> None:
    scale = report.trips / 10_000_000
    times = query_times(report, folder, scale)
    ours, theirs = (sum(each) for each in zip(*times.values(), strict=True))
    report.start(f"TPC-H at scale {scale:g}; the sum of the queries' medians")
    report.say(" ".join(f"q{number} {a / b:.1f}" for number, (a, b) in times.items()))
    report.say(f"firn {ours:.2f} s, DuckDB {theirs:.2f} s")
    report.at_most("times DuckDB's time", ours / theirs, 1)


class Trips:
    """A plain file as DuckDB writes it, and a table of the same rows."""

    def __init__(self, folder: Path, rows: int) -> None:
        self.rows, self.namespace, self.path = rows, f"of_{rows}", folder / f"{rows}.parquet"
        written = duckdb.sql(trips.QUERY.replace("?, ?", f"0, {rows}"))
        written.write_parquet(str(self.path), compression="zstd")

    def load(self, server: Firn) -> Client:
        server.json("load", f"{self.namespace}.trips", self.path)
        return Client(server, self.namespace)

    def median_ms(self, seconds: Callable[[str], float], sql: str, runs: int) -> float:
        """Each run asks for another key. The first run only warms up."""
        keys = [self.rows * (2 * run + 1) // (2 * runs + 2) for run in range(runs + 1)]
        return 1000 * statistics.median([seconds(sql.format(key=key)) for key in keys][1:])

    def compare(self, client: Client, peers: Peers, sql: str, runs: int) -> dict[str, float]:
        """Milliseconds, by engine."""
        peers.duckdb(f"CREATE OR REPLACE VIEW trips AS FROM '{self.path}'")
        sample, times = sql.format(key=self.rows // 3), {}

        def seconds(peer: str, sql: str) -> float:
            return peers.python(PEER_CODE[peer], sql=sql, path=self.path)

        for peer in PEER_CODE:
            check_answer(client.ask(sample), peers, peer, sample, self.path)
            times[peer] = self.median_ms(partial(seconds, peer), sql, runs)
        return {"firn": self.median_ms(client.seconds, sql, runs)} | times


def measure_distant(report: Report, folder: Path, table: Trips, near: Client) -> None:
    delays = [0.0]
    with (
        contextlib.closing(Minio(folder)) as minio,
        Relay(minio.url, lambda _: time.sleep(delays[0])) as store,
        Firn(
            folder / "distant",
            *(*FLAGS, "--storage", "s3://lake/queries"),
            env=minio.env | {"AWS_ENDPOINT_URL": store.url},
        ) as server,
    ):
        far = table.load(server)
        delays[0] = STORE_DELAY
        report.start(f"Repeated queries of {table.rows:,} trips, with 30 ms for each store call")
        for name, pattern in (LOOKUPS | GROUP_BYS).items():
            sql = pattern.format(key=table.rows // 3)
            first, answer = timed(partial(far.ask, sql))
            require(tpch.answers_match(answer, near.ask(sql)), f"the distant answer to {sql}")
            rivals = (partial(client.seconds, sql) for client in (far, near))
            theirs, ours = Report(9 * report.repeats).medians(*rivals)
            report.say(f"{name}: {first * 1000:.0f} ms at first, then {theirs * 1000:.1f} ms")
            report.at_most(f"{name}, times the folder's time", theirs / ours, 1.2)


def measure_trips(report: Report, folder: Path) -> None:
    small, large = Trips(folder, report.trips // 10), Trips(folder, report.trips)
    with Firn(folder / "firn", *FLAGS) as server, Peers() as peers:
        of_small, client = small.load(server), large.load(server)
        report.start(f"Queries of {large.rows:,} trips, in ms")
        for name, sql in (FROM_METADATA | LOOKUPS | GROUP_BYS).items():
            runs = report.repeats * (3 if name in GROUP_BYS else 9)
            times = large.compare(client, peers, sql, runs)
            report.say(f"{name}: " + ", ".join(f"{who} {ms:.1f}" for who, ms in times.items()))
            ours = times.pop("firn")
            if name in FROM_METADATA:
                report.at_most(f"{name}, ms", ours, 2)
                continue
            target = 0.5 if name in LOOKUPS else 1
            report.at_most(f"{name}, times the faster peer's", ours / min(times.values()), target)
            if name in LOOKUPS:
                tenth = small.median_ms(of_small.seconds, sql, runs)
                report.at_most(f"{name}, times that on a tenth of the rows", ours / tenth, 1.5)
        measure_distant(report, folder, large, client)
