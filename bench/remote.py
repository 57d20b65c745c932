"""Commits and compaction on MinIO, with 30 ms added to each call, as a distant store takes."""

from __future__ import annotations

import contextlib
import time
import uuid
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
from pyiceberg.table import Table

from bench import trips
from bench.appends import append_rate
from bench.commits import commit_rate
from bench.compaction import fingerprint, load, size_of
from bench.report import MB, Report, require, timed
from bench.wire import TABLES, open_catalog
from tools.harness import Firn, Minio, install_duckdb_extension, s3_client
from tools.postgres import Postgres
from tools.relay import Relay

DELAY = 0.030
CALLS = 60


def put_rate(s3: Any) -> float:
    """What no commit can avoid: one new object after the other."""
    put = partial(s3.put_object, Bucket="lake", Body=bytes(4000))
    return CALLS / timed(lambda: [put(Key=f"floor/{uuid.uuid4()}") for _ in range(CALLS)])[0]


def measure_commits(report: Report, name: str, server: Firn, s3: Any) -> None:
    report.start(f"Commits a second to one table, with 30 ms for each store call, on {name}")
    catalog = open_catalog(server)
    floor, one, eight, appends = report.medians(
        partial(put_rate, s3),
        partial(commit_rate, catalog, TABLES, 1, CALLS),
        partial(commit_rate, catalog, TABLES, 8, 8 * CALLS),
        partial(append_rate, server, 8, True, True, 160),
    )
    report.say(f"PUTs in a row {floor:.1f}; property commits from 1 {one:.1f}, from 8 {eight:.0f}")
    report.say(f"blind appends from 8 {appends:.0f}")
    report.at_least("property commits from 1, times the PUTs", one / floor, 0.8)
    report.at_least("property commits from 8, times the PUTs", eight / floor, 4)
    report.at_least("blind appends from 8, times the PUTs", appends / floor, 1)


def paths_of(table: Table) -> list[str]:
    return [task.file.file_path for task in table.refresh().scan().plan_files()]


def connect(url: str, minio: Minio, folder: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 2, "extension_directory": str(folder)})
    install_duckdb_extension(connection, "httpfs")
    connection.execute("LOAD httpfs; SET enable_progress_bar = false")
    connection.execute(
        "CREATE SECRET (TYPE s3, ENDPOINT ?, KEY_ID ?, SECRET ?, USE_SSL false, URL_STYLE 'path')",
        [url.removeprefix("http://"), *list(minio.env.values())[1:]],
    )
    return connection


class Compaction:
    """Of trips, with the store near or far."""

    def __init__(self, folder: Path, minio: Minio, store: Relay, delays: list[float]) -> None:
        self.folder, self.minio, self.store, self.delays = folder, minio, store, delays
        self.sources = trips.write_trips(folder / "trips")

    def by_firn(self, server: Firn, table: Table, delay: float) -> float:
        before = table.refresh().metadata.current_snapshot_id
        assert before is not None
        server.stop()
        server.start()  # With nothing cached.
        self.delays[0] = delay
        seconds, _ = timed(lambda: server.maintain("bench.trips", "--only", "compact"))
        self.delays[0] = 0
        outputs = []
        for i, uri in enumerate(paths_of(table)):
            outputs.append(self.folder / f"{i}.parquet")
            self.minio.s3.download_file("lake", uri.removeprefix("s3://lake/"), outputs[-1])
        require(len(outputs) == 1 and fingerprint(outputs) == fingerprint(self.sources), "the rows")
        table.manage_snapshots().rollback_to_snapshot(before).commit()
        return seconds

    def by_duckdb(self, uris: list[str]) -> float:
        copy = f"COPY (FROM read_parquet({uris})) TO 's3://lake/copy.parquet' (COMPRESSION zstd)"
        self.delays[0] = DELAY
        with connect(self.store.url, self.minio, self.folder) as connection:
            return timed(lambda: connection.execute(copy))[0]

    def measure(self, report: Report, server: Firn) -> None:
        self.delays[0] = 0
        table = load(server, "trips", self.sources)
        report.start(f"Bin-packing trips on MinIO, {size_of(self.sources) / MB:.0f} MB")
        near, far = report.medians(*(partial(self.by_firn, server, table, d) for d in (0, DELAY)))
        (theirs,) = Report(repeats=1).medians(partial(self.by_duckdb, paths_of(table)))
        report.say(f"firn {near:.1f} s; with 30 ms, firn {far:.1f} s and DuckDB {theirs:.1f} s")
        report.at_most("times firn's time without the delay", far / near, 2)
        report.at_least("times DuckDB", theirs / far, 2.5)


def measure(report: Report, folder: Path) -> None:
    delays = [DELAY]
    with (
        contextlib.closing(Minio(folder)) as minio,
        Relay(minio.url, lambda _: time.sleep(delays[0])) as store,
        Postgres(durable=True) as postgres,
    ):
        env = minio.env | {"AWS_ENDPOINT_URL": store.url}
        s3 = s3_client(*env.values())

        def serve(name: str, *flags: str) -> Firn:
            flags += ("--no-auto-maintenance", "--storage", f"s3://lake/{name}")
            return Firn(folder / name, *flags, env=env)

        for name, flags in {"SQLite": (), "PostgreSQL": ("--db", postgres.new_database())}.items():
            with serve(name, *flags) as server:
                measure_commits(report, name, server, s3)
        with serve("compaction") as server:
            Compaction(folder, minio, store, delays).measure(report, server)
