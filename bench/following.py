"""Following PostgreSQL, beside its own tools and Debezium's embedded engine."""

from __future__ import annotations

import subprocess
import threading
import time
from pathlib import Path

import duckdb
import numpy as np
import psycopg
import requests

from bench.changes import trips_between
from bench.report import MB, Report, require, timed
from tools.harness import Firn
from tools.postgres import Postgres, logical_postgres, psql
from tools.setup_env import jars_folder, java_folder, toolchain_folder

ROWS = 3_000_000
TRANSACTIONS = 5000  # Of a backlog.
PER_TRANSACTION = 100
LIVE_RATE, LIVE_SECONDS = 5000, 60

# Each transaction inserts 20 trips, updates 70 scattered ones, deletes 10, and leaves a mark.
SCHEMA = f"""
CREATE TABLE trips (id bigint PRIMARY KEY, ts timestamp, rider_id bigint, driver text, city text,
  status text, currency text, fare float8, tip float8, lat float8, lon float8, passengers int);
CREATE TABLE marks (n int PRIMARY KEY);
CREATE FUNCTION scattered(first bigint, count int, half int) RETURNS bigint[] IMMUTABLE
  RETURN array(SELECT (i * 7919 % {ROWS // 2}) * 2 + half FROM generate_series(first, first + count - 1) i);
CREATE PROCEDURE change(first int, count int) LANGUAGE plpgsql AS $$ BEGIN
  FOR n IN first .. first + count - 1 LOOP
    INSERT INTO trips SELECT {ROWS} + n * 20 + row_number() OVER (), ts, rider_id, driver, city,
      status, currency, fare, tip, random(), random(), passengers
      FROM trips WHERE id = ANY (scattered(n * 20, 20, 0));
    UPDATE trips SET tip = n, status = 'disputed' WHERE id = ANY (scattered(n * 70, 70, 0));
    DELETE FROM trips WHERE id = ANY (scattered(n * 10, 10, 1));
    INSERT INTO marks VALUES (n);
    COMMIT;
  END LOOP;
END $$;
"""


class Watcher:
    """Sees tables as an engine does, through the catalog."""

    def __init__(self, server: Firn) -> None:
        self._root = f"{server.url}/iceberg/v1/default/namespaces"
        self._session = requests.Session()
        self._session.headers["Authorization"] = f"Bearer {server.credential}"

    def rows(self, namespace: str, table: str) -> int:
        reply = self._session.get(f"{self._root}/{namespace}/tables/{table}?snapshots=refs")
        require(reply.ok, reply.text)
        snapshots = reply.json()["metadata"].get("snapshots")
        return int(snapshots[-1]["summary"]["total-records"]) if snapshots else 0

    def await_rows(self, namespace: str, table: str, count: int) -> None:
        deadline = time.monotonic() + 180
        while self.rows(namespace, table) < count:
            require(time.monotonic() < deadline, f"{table} never got its {count} rows")
            time.sleep(0.03)


class Source:
    def __init__(self, postgres: Postgres, folder: Path) -> None:
        self.folder, self.port, self.url = folder, postgres.port, postgres.new_database()
        self.marks = 0
        duckdb.execute(f"COPY ({trips_between(0, ROWS)}) TO '{folder}/trips.csv' (HEADER false)")
        psql(
            self.url, f"{SCHEMA}\n\\copy trips FROM '{folder}/trips.csv' CSV\nVACUUM ANALYZE trips"
        )
        psql(self.url, "CREATE PUBLICATION peers FOR TABLE trips, marks")

    def _run(self, program: str, *args: str) -> float:
        command = [f"{toolchain_folder()}/bin/{program}", "-d", self.url, *args]
        return timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))[0]

    def copy(self) -> float:
        return self._run("psql", "-Xc", "COPY trips TO STDOUT")

    def make_backlog(self) -> None:
        for slot in ("plain", "debezium"):
            psql(self.url, f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")
        psql(
            self.url,
            f"SET synchronous_commit = off; CALL change({self.marks}, {TRANSACTIONS}); CHECKPOINT",
        )
        self.marks += TRANSACTIONS

    def receive(self) -> float:
        end = psql(self.url, "SELECT pg_current_wal_flush_lsn()")
        options = ("-o", "proto_version=1", "-o", "publication_names=peers", "-F", "0", "-f", "-")
        return self._run("pg_recvlogical", "--start", "-S", "plain", "-E", end, *options)

    def debezium(self) -> float:
        settings = {
            "name": "bench",
            "topic.prefix": "bench",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
            "database.hostname": "127.0.0.1",
            "database.port": self.port,
            "database.user": "firn",
            "database.dbname": self.url.rpartition("/")[2],
            "plugin.name": "pgoutput",
            "slot.name": "debezium",
            "publication.name": "peers",
            "snapshot.mode": "no_data",
            "tombstones.on.delete": "false",
        }
        file = self.folder / "debezium.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        # This PostgreSQL knows no other time zone.
        java = [
            f"{java_folder()}/lib/jvm/bin/java",
            "-Duser.timezone=GMT",
            "-cp",
            f"{jars_folder('debezium')}/*",
        ]
        count = str(TRANSACTIONS * (PER_TRANSACTION + 1))
        command = [*java, str(Path(__file__).with_name("CountChanges.java")), str(file), count]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        require(done.returncode == 0 and done.stdout, done.stderr[-3000:])
        return float(done.stdout.split()[-1])

    def drop_slots(self) -> None:
        slots = "FROM pg_replication_slots WHERE slot_name IN ('plain', 'debezium')"
        psql(
            self.url,
            (
                f"SELECT pg_terminate_backend(active_pid, 5000) {slots}; "
                f"SELECT pg_drop_replication_slot(slot_name) {slots}"
            ),
        )


def measure(report: Report, folder: Path) -> None:
    with logical_postgres(durable=True) as postgres, Firn(folder / "firn") as server:
        source, watcher = Source(postgres, folder), Watcher(server)
        measure_copy(report, server, source, watcher)
        server.json("stream", "add", "live", "live", "--postgres", source.url)
        watcher.await_rows("live", "trips", ROWS)
        measure_backlog(report, server, source, watcher)
        measure_delay(report, source, watcher)
        require(server.json("stream", "verify", "live")["agrees"], "the followed tables")
        report.say(f"firn's peak memory: {server.peak_memory() / MB:.0f} MB")


def measure_copy(report: Report, server: Firn, source: Source, watcher: Watcher) -> None:
    report.start(f"The first copy of {ROWS:,} trips from PostgreSQL")
    names = (f"copy{turn}" for turn in range(report.repeats))

    def copy() -> float:
        name, start = next(names), time.perf_counter()
        server.json("stream", "add", name, name, "--postgres", source.url)
        watcher.await_rows(name, "trips", ROWS)
        seconds = time.perf_counter() - start
        server.json("stream", "remove", name)
        return seconds

    ours, theirs = report.medians(copy, source.copy)
    report.say(f"firn {ours:.2f} s, COPY TO STDOUT {theirs:.2f} s")
    report.at_most("Times COPY's time", ours / theirs, 1.5)


def measure_backlog(report: Report, server: Firn, source: Source, watcher: Watcher) -> None:
    report.start(f"Catching up on {TRANSACTIONS * PER_TRANSACTION:,} mixed changes")

    def receive() -> float:
        server.json("stream", "pause", "live")
        source.make_backlog()
        return source.receive()

    def catch_up() -> float:
        source.drop_slots()
        start = time.perf_counter()
        server.json("stream", "resume", "live")
        watcher.await_rows("live", "marks", source.marks)
        return time.perf_counter() - start

    plain, debezium, ours = report.medians(receive, source.debezium, catch_up)
    report.say(f"firn {ours:.2f} s, pg_recvlogical {plain:.2f} s, Debezium {debezium:.2f} s")
    report.at_most("Times pg_recvlogical's time", ours / plain, 1.5)
    report.at_least("Times Debezium's rate", debezium / ours, 3)


def measure_delay(report: Report, source: Source, watcher: Watcher) -> None:
    report.start(f"From a commit until the catalog shows it, at {LIVE_RATE:,} changes a second")
    count = LIVE_RATE * LIVE_SECONDS // PER_TRANSACTION
    committed: list[float] = []
    seen: list[float] = []

    def write() -> None:
        with psycopg.connect(source.url, autocommit=True) as connection:
            start = time.monotonic()
            for turn in range(count):
                time.sleep(max(0, start + turn * LIVE_SECONDS / count - time.monotonic()))
                connection.execute("CALL change(%s, 1)", [source.marks + turn])
                committed.append(time.monotonic())

    writer = threading.Thread(target=write)
    writer.start()
    while len(seen) < count:
        watcher.await_rows("live", "marks", source.marks + len(seen) + 1)
        seen += [time.monotonic()] * (watcher.rows("live", "marks") - source.marks - len(seen))
    writer.join()
    delays = np.array(seen) - np.array(committed)
    rate = count * PER_TRANSACTION / (committed[-1] - committed[0])
    report.say(f"{rate:,.0f} changes a second; median {np.median(delays):.2f} s")
    report.at_most("p99, in seconds", float(np.percentile(delays, 99)), 2)
