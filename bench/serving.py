"""Measures the fixed cost of a query, many small ones at once, and the writing of large results."""

from __future__ import annotations

import contextlib
import http.client
import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
import pyarrow as pa

from bench import trips
from bench.peers import Peers
from bench.report import MB, Report, require, timed
from bench.wire import Endpoint
from tools.harness import BINARY, Firn

SQL_PATH = "/api/v1/buckets/default/sql"
CLIENTS = 32
CITIES = 200
LONG_QUERY = "SELECT max(md5(a.driver || b.driver)) FROM bench.trips a, bench.trips b"

# What a peer runs to write all of `source` to `target`. Parquet is in snappy, as firn's is.
DUCKDB_WRITES = {
    "csv": """db.execute(f"COPY (FROM '{source}') TO '{target}' (FORMAT csv)")""",
    "parquet": """db.execute(f"COPY (FROM '{source}') TO '{target}' (FORMAT parquet)")""",
    "arrow": """
import pyarrow as pa
batches = db.sql(f"FROM '{source}'").to_arrow_reader(122_880)
with pa.ipc.new_stream(target, batches.schema) as writer:
    for batch in batches:
        writer.write_batch(batch)""",
}
POLARS_WRITES = {
    "csv": "pl.scan_parquet(source).sink_csv(target)",
    "parquet": "pl.scan_parquet(source).sink_parquet(target, compression='snappy')",
    "arrow": "pl.scan_parquet(source).sink_ipc(target, compression='uncompressed')",
}


def load_tables(server: Firn, folder: Path, rows: int) -> Path:
    """Returns the plain file that bench.trips was loaded from."""
    source = folder / "trips.parquet"
    duckdb.execute(f"COPY ({trips.QUERY}) TO '{source}' (COMPRESSION zstd)", [0, rows])
    server.json("load", "bench.trips", source)
    cities = f"SELECT range AS id, 'city-' || range AS name FROM range({CITIES})"
    server.json("load", "bench.cities", "--query", cities)
    return source


@contextlib.contextmanager
def long_query(server: Firn) -> Iterator[None]:
    env = server.env | {"FIRN_URL": server.url}
    with subprocess.Popen([BINARY, "sql", LONG_QUERY], env=env) as running:
        try:
            yield
            require(running.poll() is None, "the long query ended early")
        finally:
            running.kill()


def measure_small(report: Report, server: Firn) -> None:
    endpoint = Endpoint.catalog_of(server)
    lookup = "SELECT name FROM bench.cities WHERE id = {}"
    count = "SELECT count(*) FROM bench.cities"
    for sql, answer in [("SELECT 1", 1), (count, CITIES), (lookup.format(7), "city-7")]:
        require(server.rows(sql) == [(answer,)], sql)

    def encoded(*queries: str) -> list[str]:
        return [endpoint.encode("POST", SQL_PATH, {"sql": sql}) for sql in queries]

    report.start("SELECT 1 over HTTP, from one client")
    (rate,) = report.medians(lambda: endpoint.rate([encoded("SELECT 1")], 1000))
    report.at_most("milliseconds", 1000 / rate, 1)

    report.start(f"{CLIENTS} clients beside one long query: SELECT 1, a count and a row by its key")
    clients = [encoded("SELECT 1", count, lookup.format(i)) for i in range(CLIENTS)]
    rounds = 50
    with long_query(server):
        endpoint.replay(clients, rounds // 5)  # Starts the other query processes.
        runs = [endpoint.replay(clients, rounds) for _ in range(report.repeats)]
    run = sorted(runs, key=lambda each: each["seconds"])[len(runs) // 2]
    report.at_least("queries a second", rounds * sum(map(len, clients)) / run["seconds"], 2000)
    report.at_most("p99 in milliseconds", 1000 * run["p99"], 50)


def download(endpoint: Endpoint, form: str, target: Path) -> None:
    body = json.dumps({"sql": "FROM bench.trips", "format": form})
    headers = {"Authorization": f"Bearer {endpoint.token}", "Content-Type": "application/json"}
    connection = http.client.HTTPConnection("127.0.0.1", endpoint.port)
    with contextlib.closing(connection), target.open("wb", buffering=0) as out:
        connection.request("POST", SQL_PATH, body, headers)
        reply = connection.getresponse()
        buffer = memoryview(bytearray(MB // 4))
        while size := reply.readinto(buffer):
            out.write(buffer[:size])


def digest(path: Path, form: str, like: Path) -> object:
    """Of the rows and their order, as DuckDB reads them with the types of the file `like`."""
    with duckdb.connect() as reader:
        if form == "arrow":
            rows = reader.from_arrow(pa.ipc.open_stream(pa.memory_map(str(path))).read_all())
        elif form == "csv":
            types = [str(each) for each in reader.read_parquet(str(like)).types]
            rows = reader.read_csv(str(path), dtype=types)
        else:
            rows = reader.read_parquet(str(path))
        numbered = "SELECT hash(row_number() OVER (), *COLUMNS(*)) AS h FROM rows"
        return rows.query("rows", f"SELECT count(*), bit_xor(h) FROM ({numbered})").fetchall()


def measure_large(report: Report, server: Firn, source: Path) -> None:
    endpoint = Endpoint.catalog_of(server)
    expected = digest(source, "parquet", source)
    target = source.with_name("result")

    def ask_firn(form: str) -> float:
        target.unlink(missing_ok=True)
        return timed(partial(download, endpoint, form, target))[0]

    with Peers() as peers:

        def ask_peer(code: str) -> float:
            target.unlink(missing_ok=True)
            return peers.python(code, source=source, target=target)

        peers.python("import pyarrow")
        for form, code in DUCKDB_WRITES.items():
            duck, polars, ours = report.medians(
                partial(ask_peer, code),
                partial(ask_peer, POLARS_WRITES[form]),
                partial(ask_firn, form),
            )
            require(digest(target, form, source) == expected, f"firn's result as {form}")
            report.start(f"Writing a whole table as {form}; firn's goes over HTTP")
            report.say(f"firn {ours:.2f} s, DuckDB {duck:.2f} s, Polars {polars:.2f} s")
            report.at_most("times DuckDB's time", ours / duck, 1)
            report.at_most("times the faster peer's time", ours / min(duck, polars), 1)


def measure(report: Report, folder: Path) -> None:
    with Firn(folder / "firn", "--no-auto-maintenance") as server:
        source = load_tables(server, folder, report.trips // 2)
        measure_small(report, server)
        measure_large(report, server, source)
