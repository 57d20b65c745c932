"""Upserts and deletes beside DuckLake, and a stream of change events. DuckDB checks the results."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import requests

from bench import debezium, trips
from bench.bin_packing import TRIPS_QUERY
from bench.compaction import load
from bench.debezium import FIRST_ID, PER_REQUEST, Changes
from bench.remote import DELAY
from bench.report import MB, Report, require, timed
from bench.wire import Endpoint
from tools.harness import Firn, Minio, install_duckdb_extension
from tools.relay import Relay
from tools.setup_env import ducklake_folder

ROUTE = "/api/v1/buckets/default/namespaces/bench/tables"
FEW_KEYS = 1000
SHORT_ROUNDS = 5  # Work that takes milliseconds is repeated this many times as often.
TARGET_RATE = 100_000
OFFERED_RATE = 105_000
CLIENTS = 4  # Fewer than the generator has templates, so that none is patched while it is sent.


def write_parquet(query: str, path: Path) -> Path:
    duckdb.execute(f"COPY ({query}) TO '{path}' (COMPRESSION zstd)")
    return path


def trips_between(start: int, end: int) -> str:
    return trips.QUERY.replace("?, ?", f"{start}, {end}")


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 2, "extension_directory": str(folder)})
    return connection.execute(
        "SET enable_progress_bar = false; SET autoinstall_known_extensions = false"
    )


def iceberg_reader(server: Firn) -> duckdb.DuckDBPyConnection:
    """It has the server's tables as firn.bench.NAME."""
    connection = connect(server.data.parent)
    for name in ("avro", "httpfs", "iceberg"):
        install_duckdb_extension(connection, name)
    return connection.execute(server.run("connect", "duckdb").stdout)


def checksums(connection: duckdb.DuckDBPyConnection, rows: str) -> object:
    """The same for the same trips, in any order."""
    columns = ", ".join(duckdb.sql(trips_between(0, 0)).columns)
    return connection.execute(f"SELECT count(*), sum(hash({columns})) FROM {rows}").fetchone()


class Model:
    """Makes changes to a table of trips, and knows what its rows must then be."""

    def __init__(self, folder: Path, count: int) -> None:
        self.folder, self.count = folder, count
        self.upserts: list[Path] = []
        self.deleted: list[int] = []
        self._random = np.random.default_rng(1)
        folder.mkdir(parents=True)

    def next_upsert(self, keys: int, evenly: bool = False) -> Path:
        """A file with other trips' values under random keys of the table, or evenly spaced ones."""
        start = (len(self.upserts) + 1) * self.count
        rows = duckdb.sql(trips_between(start, start + keys)).to_arrow_table()
        ids = pa.array(self._random.choice(self.count, keys, replace=False))
        if evenly:
            ids = pa.array(np.arange(keys) * (self.count // keys))
        duckdb.register("upsert", rows.set_column(0, "id", ids))
        self.upserts.append(self.folder / f"{len(self.upserts):05}.parquet")
        return write_parquet("FROM upsert", self.upserts[-1])

    def next_delete(self) -> str:
        """A condition for one row. No upsert may follow."""
        self.deleted.append(int(self._random.integers(self.count)))
        return f"id = {self.deleted[-1]}"

    def check(self, connection: duckdb.DuckDBPyConnection, table: str) -> None:
        rows = f"""(
            WITH newest AS (
              SELECT * EXCLUDE filename FROM read_parquet('{self.folder}/*.parquet', filename = true)
              QUALIFY filename = max(filename) OVER (PARTITION BY id))
            FROM (FROM ({trips_between(0, self.count)}) ANTI JOIN newest USING (id)
                  UNION ALL FROM newest)
            WHERE NOT list_contains({self.deleted}::BIGINT[], id))"""
        require(checksums(connection, table) == checksums(connection, rows), f"the rows of {table}")


class FirnTrips:
    """A time is that of the HTTP request, from its first byte to the durable commit."""

    def __init__(self, server: Firn, name: str, count: int) -> None:
        self.server, self.name = server, name
        self.model = Model(server.data.parent / f"{name}-upserts", count)
        self._session = requests.Session()
        self._session.headers["Authorization"] = f"Bearer {Endpoint.catalog_of(server).token}"

    def _post(self, action: str, **body: Any) -> Any:
        reply = self._session.post(f"{self.server.url}{ROUTE}/{self.name}/{action}", **body)
        require(reply.ok, reply.text)
        return reply.json()

    def upsert(self, keys: int, evenly: bool = False) -> float:
        files = {"file": ("upsert.parquet", self.model.next_upsert(keys, evenly).read_bytes())}
        options = {"options": json.dumps({"mode": "upsert", "key": ["id"]})}
        os.sync()
        return timed(lambda: self._post("load", data=options, files=files))[0]

    def delete(self) -> float:
        def run() -> None:
            job = self._post("delete?wait_ms=30000", json={"where": self.model.next_delete()})
            while job["state"] in ("queued", "running"):
                url = f"{self.server.url}/api/v1/jobs/{job['id']}?wait_ms=30000"
                job = self._session.get(url).json()
            require(job["state"] == "succeeded", f"the delete: {job}")

        return timed(run)[0]

    def check(self) -> None:
        with iceberg_reader(self.server) as reader:
            self.model.check(reader, f"firn.bench.{self.name}")


def loaded_trips(server: Firn, name: str, count: int) -> FirnTrips:
    source = write_parquet(trips_between(0, count), server.data.parent / f"{name}.parquet")
    server.json("load", f"bench.{name}", source)
    source.unlink()
    return FirnTrips(server, name, count)


def open_ducklake(folder: Path, count: int) -> duckdb.DuckDBPyConnection:
    lake = connect(folder)
    lake.install_extension(str(next(ducklake_folder().rglob("ducklake.duckdb_ext*"))))
    lake.execute(f"ATTACH 'ducklake:{folder}/catalog.ducklake' AS lake")
    return lake.execute(f"CREATE TABLE lake.trips AS {trips_between(0, count)}")


class DuckLakeTrips:
    """In this process, with DuckLake's defaults. It does not sync its data files."""

    def __init__(self, folder: Path, count: int) -> None:
        self.model = Model(folder / "upserts", count)
        self._lake = open_ducklake(folder, count)

    def upsert(self, keys: int) -> float:
        merge = (
            f"MERGE INTO lake.trips USING '{self.model.next_upsert(keys)}' AS changes USING (id) "
            "WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        )
        os.sync()
        return timed(lambda: self._lake.execute(merge))[0]

    def delete(self) -> float:
        where = self.model.next_delete()
        return timed(lambda: self._lake.execute(f"DELETE FROM lake.trips WHERE {where}"))[0]

    def check(self) -> None:
        self.model.check(self._lake, "lake.trips")
        self._lake.close()


def measure_upserts(report: Report, folder: Path) -> None:
    """Neither side runs maintenance, which would take the cores during the other's turn."""
    short = Report(SHORT_ROUNDS * report.repeats)

    def compare(ours: float, theirs: float) -> None:
        report.say(f"firn {ours * 1000:,.0f} ms, DuckLake {theirs * 1000:,.0f} ms")
        report.at_least("times DuckLake's speed", theirs / ours, 2)

    with Firn(folder, "--no-auto-maintenance") as server:
        for keys, rounds in ((FEW_KEYS, short), (report.trips // 10, report)):
            ours = loaded_trips(server, f"trips{keys}", report.trips)
            theirs = DuckLakeTrips(folder / f"ducklake{keys}", report.trips)
            report.start(f"Upserting {keys:,} random keys into {report.trips:,} trips")
            cold = [1000 * each.upsert(keys) for each in (ours, theirs)]
            report.say(f"the first time, firn {cold[0]:,.0f} ms and DuckLake {cold[1]:,.0f} ms")
            compare(*rounds.medians(partial(ours.upsert, keys), partial(theirs.upsert, keys)))
            if keys == FEW_KEYS:
                report.start("Deleting one row of those by its key")
                compare(*short.medians(ours.delete, theirs.delete))
            ours.check()
            theirs.check()


def measure_scale(report: Report, folder: Path) -> None:
    count, files = report.trips, report.trips // 1000
    with Firn(folder, "--no-auto-maintenance") as server:
        load(server, "scattered", trips.write_trips(folder / "files", files, count // files))
        tables = {
            f"{count:,} rows": loaded_trips(server, "usual", count),
            f"{10 * count:,} rows": loaded_trips(server, "large", 10 * count),
            f"{count:,} rows in {files:,} files": FirnTrips(server, "scattered", count),
        }
        report.start(f"Upserting {FEW_KEYS:,} random keys into larger tables")
        upserts = [partial(each.upsert, FEW_KEYS) for each in tables.values()]
        # With a key in each file, so that every index is built.
        colds = [each.upsert(files, evenly=True) for each in tables.values()]
        warms = Report(SHORT_ROUNDS * report.repeats).medians(*upserts)
        for what, cold, warm in zip(tables, colds, warms, strict=True):
            report.say(f"{what}: {warm * 1000:,.0f} ms, and the first time {cold * 1000:,.0f} ms")
        for what, warm in list(zip(tables, warms, strict=True))[1:]:
            report.at_most(f"{what}, times the time with {count:,}", warm / warms[0], 1.5)
        for each in tables.values():
            each.check()


def measure_remote(report: Report, folder: Path) -> None:
    delay = 0.0
    calls: list[list[str]] = []  # Each one's method and path.

    def meddle(request: bytes) -> None:
        calls.append([word.decode() for word in request.split(b" ", 2)[:2]])
        time.sleep(delay)

    with contextlib.closing(Minio(folder)) as minio, Relay(minio.url, meddle) as store:
        flags = ("--no-auto-maintenance", "--storage", "s3://lake/firn")
        with Firn(folder / "firn", *flags, env=minio.env | {"AWS_ENDPOINT_URL": store.url}) as firn:
            table = loaded_trips(firn, "trips", report.trips)
            report.start(f"Upserting {FEW_KEYS:,} random keys, with 30 ms for each store call")
            delay = DELAY
            cold = table.upsert(FEW_KEYS)
            calls.clear()
            rounds = Report(SHORT_ROUNDS * report.repeats)
            (warm,) = rounds.medians(partial(table.upsert, FEW_KEYS))
            delay, made = 0, len(calls)
            read = [Path(path.partition("?")[0]).name for verb, path in calls if verb == "GET"]
            tasks = firn.catalog().load_table("bench.trips").scan().plan_files()
            data_files = {Path(task.file.file_path).name for task in tasks}
            report.say(f"{warm * 1000:,.0f} ms, and the first time {cold * 1000:,.0f} ms")
            report.say(f"each makes {made / rounds.repeats:.1f} calls")
            report.say(f"of which {len(read) / rounds.repeats:.1f} are reads")
            report.at_most("reads of data files", sum(name in data_files for name in read), 0)
            table.check()


@dataclass
class Answer:
    at: float  # Seconds into the stream.
    latency: float


def post_changes(server: Firn, changes: Changes, seconds: float) -> list[Answer]:
    """Offers OFFERED_RATE events a second. A server that is slower gets them as it answers."""
    endpoint = Endpoint.catalog_of(server)
    headers = {"Authorization": f"Bearer {endpoint.token}", "Content-Type": "application/x-ndjson"}
    local = threading.local()
    start = time.perf_counter()

    def post(body: bytearray) -> Answer:
        if not hasattr(local, "connection"):
            local.connection = HTTPConnection("127.0.0.1", endpoint.port)
        sent = time.perf_counter()
        while True:
            local.connection.request("POST", f"{ROUTE}/trips/rows?mode=cdc&key=id", body, headers)
            reply = local.connection.getresponse()
            text = reply.read()
            if reply.status != 429:
                break
            time.sleep(0.05)
        require(reply.status == 200 and json.loads(text)["rows"] == PER_REQUEST, text.decode())
        return Answer(time.perf_counter() - start, time.perf_counter() - sent)

    with ThreadPoolExecutor(CLIENTS) as pool:
        posts = []
        for due in itertools.count(0, PER_REQUEST / OFFERED_RATE):
            time.sleep(max(0, start + due - time.perf_counter()))
            if time.perf_counter() - start >= seconds:
                break
            posts.append(pool.submit(post, changes.next_request()))
            if len(posts) >= CLIENTS:
                posts[-CLIENTS].result()
        return [each.result() for each in posts]


def process_figures(pid: int) -> tuple[float, int]:
    """The seconds of CPU that it has used, and the bytes that it has written to any file."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    written = Path(f"/proc/{pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), int(written)


class Watch:
    """Follows the table while the stream runs."""

    def __init__(self, server: Firn, seconds: float) -> None:
        self.delete_files: list[tuple[float, int]] = []  # With the seconds into the stream.
        self.tags: list[str] = []
        self._seconds = seconds
        self._api = Endpoint.catalog_of(server)
        self._objects = server.data / "objects"
        self._sizes: dict[str, int] = {}
        self._note_files()
        self._bytes_before = sum(self._sizes.values())

    def _note_files(self) -> None:
        for folder, _, names in os.walk(self._objects):
            for path in (f"{folder}/{name}" for name in names):
                if path not in self._sizes:
                    with contextlib.suppress(FileNotFoundError):
                        self._sizes[path] = os.stat(path).st_size

    def bytes_written(self) -> int:
        """Of each object that appeared, also in the table of deleted keys."""
        self._note_files()
        return sum(self._sizes.values()) - self._bytes_before

    def _follow(self, stop: threading.Event) -> None:
        start = time.perf_counter()
        while not stop.wait(0.5):
            self._note_files()
            now = time.perf_counter() - start
            if now >= len(self.delete_files) * self._seconds / 200:
                count = self._api.call("GET", f"{ROUTE}/trips/status")["delete_files"]
                self.delete_files.append((now, count))
            # The times are uneven, so that they meet different phases of compaction.
            if now >= self._seconds * (0.21 + 0.173 * len(self.tags)) and now < self._seconds:
                self.tags.append(f"state{len(self.tags)}")
                self._api.call(
                    "POST", f"{ROUTE}/trips/refs", {"name": self.tags[-1], "type": "tag"}
                )

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            following = pool.submit(self._follow, stop)
            try:
                yield
            finally:
                stop.set()
            following.result()


def report_by_tenth(report: Report, answers: list[Answer], watch: Watch, seconds: float) -> None:
    latencies: list[float] = []
    delete_files: list[float] = []
    for start, end in itertools.pairwise(np.linspace(0, seconds, 11)):
        own = [each.latency for each in answers if start <= each.at < end]
        rate = len(own) * PER_REQUEST / (end - start)
        own = own or [np.nan]
        counts = [count for at, count in watch.delete_files if start <= at < end] or [0]
        latencies.append(statistics.median(own))
        delete_files.append(max(counts))
        report.say(
            f"to minute {end / 60:4.1f}: {rate:7,.0f} a second; "
            f"latency {latencies[-1] * 1000:,.0f} ms, at most {max(own) * 1000:,.0f}; "
            f"{min(counts)} to {max(counts)} delete files"
        )
    for what, figures in {"latency": latencies, "delete files": delete_files}.items():
        early, late = statistics.mean(figures[1:4]), statistics.mean(figures[-3:])
        report.at_most(f"{what} in the last three, times the second to fourth", late / early, 1.5)


def scan_seconds(report: Report, server: Firn) -> tuple[float, object]:
    """Each scan has a new reader, which has cached nothing. Also gives the rows' checksums."""

    def scan() -> float:
        with iceberg_reader(server) as reader:
            return timed(lambda: reader.execute(TRIPS_QUERY.format("firn.bench.trips")).fetchall())[
                0
            ]

    with iceberg_reader(server) as reader:
        return report.medians(scan)[0], checksums(reader, "firn.bench.trips")


def report_scans(report: Report, server: Firn, tags: list[str]) -> None:
    """Scans each state that the stream passed through, and then the same rows compacted."""
    ratios = []
    for tag in reversed(tags):
        server.json("table", "rollback", "bench.trips", tag)
        files = server.json("status", "bench.trips")
        during, rows = scan_seconds(report, server)
        server.maintain("bench.trips", "--only", "compact")
        compacted, rows_after = scan_seconds(report, server)
        require(rows == rows_after, "the rows after compaction")
        ratios.append(during / compacted)
        report.say(
            f"DuckDB scans {files['data_files']} data files with {files['delete_files']} delete "
            f"files and {files['deletes']:,} deletes in {during:.2f} s; compacted {compacted:.2f} s"
        )
    report.at_most("the slowest scan in mid-stream, times the compacted table's", max(ratios), 1.5)


def parquet_bytes_per_event(changes: Changes, folder: Path) -> float:
    """Of the rows that inserts and updates carry, in one zstd file. A delete counts as nothing."""
    sample = 1_000_000
    ids = FIRST_ID + np.random.default_rng(1).integers(changes.count, size=sample)
    duckdb.register("sampled", changes.rows_of(ids, np.arange(sample)))
    size = write_parquet("FROM sampled", folder / "sample.parquet").stat().st_size
    return size / sample * (1 - debezium.DELETES / PER_REQUEST)


def measure_events(report: Report, folder: Path, version: int) -> None:
    seconds = 60 * report.minutes
    changes = Changes(report.trips, int(seconds * OFFERED_RATE / PER_REQUEST) + 1)
    first_rows = trips_between(FIRST_ID, FIRST_ID + report.trips)
    with Firn(folder) as server:
        source = write_parquet(first_rows, folder / "trips.parquet")
        server.json("load", "bench.trips", source, "--format-version", str(version))
        report.start(
            f"{report.minutes:g} minutes of change events on {report.trips:,} trips, format {version}"
        )
        watch = Watch(server, seconds)
        os.sync()
        before, own_cpu = process_figures(server.process.pid), time.process_time()
        with watch.running():
            answers = post_changes(server, changes, seconds)
        cpu, written = np.subtract(process_figures(server.process.pid), before)
        own_cpu = time.process_time() - own_cpu
        stored, events = watch.bytes_written(), len(answers) * PER_REQUEST

        report.say(
            f"the first request, which builds the index, {answers[0].latency * 1000:,.0f} ms"
        )
        report_by_tenth(report, answers, watch, seconds)
        rate = events / max(each.at for each in answers)
        report.at_least(f"events a second, of {OFFERED_RATE:,} offered", rate, TARGET_RATE)
        report.say(
            f"microseconds of CPU for each: the server {cpu / events * 1e6:.1f}, and this client "
            f"{own_cpu / events * 1e6:.1f}; the server's peak is {server.peak_memory() / MB:,.0f} MB"
        )
        changed = events * parquet_bytes_per_event(changes, folder)
        report.say(f"the changed rows are {changed / MB:,.0f} MB of Parquet")
        report.at_most("bytes written to the bucket, times those", stored / changed, 10)
        report.say(f"with the index, scratch files and the database, {written / changed:.2f} times")

        server.stop()
        server.flags = ("--no-auto-maintenance",)
        server.start()
        with iceberg_reader(server) as reader:
            reader.register("changed", changes.changed_rows())
            reader.register("untouched", changes.untouched_ids())
            model = f"(FROM ({first_rows}) SEMI JOIN untouched USING (id) UNION ALL FROM changed)"
            require(checksums(reader, "firn.bench.trips") == checksums(reader, model), "the rows")
        report_scans(report, server, watch.tags)
