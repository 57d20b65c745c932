"""What a table and a file cost on PostgreSQL and MinIO, for the sizing note in docs/deploy.md."""

from __future__ import annotations

import contextlib
import json
import subprocess
from pathlib import Path

from bench import trips
from bench.commits import load_rate
from bench.compaction import load
from bench.report import MB, Report, require, timed
from bench.tables import create_tables, restart_seconds
from bench.wire import TABLES, Endpoint, open_catalog
from tools.harness import BINARY, Firn, Minio, memory_figure
from tools.postgres import Postgres, psql

COUNT = 100_000
FILES = 5_000
WRITERS = 32


def database_bytes(url: str) -> int:
    """With its indexes as they have grown."""
    return int(psql(url, "VACUUM; SELECT pg_database_size(current_database())"))


def spread_commit_rate(catalog: Endpoint) -> float:
    """Each writer has a table of its own."""

    def commit(writer: int, number: int) -> str:
        update = {"action": "set-properties", "updates": {"n": str(number)}}
        return catalog.encode("POST", f"{TABLES}/t{writer}", {"updates": [update]})

    return catalog.rate([[commit(i, n) for n in range(100)] for i in range(WRITERS)])


def measure(report: Report, folder: Path) -> None:
    with contextlib.closing(Minio(folder)) as minio, Postgres(durable=True) as postgres:
        url, storage = postgres.new_database(), ("--storage", "s3://lake/sizing")
        flags = (*storage, "--db", url, "--no-auto-maintenance")
        with Firn(folder / "firn", *flags, env=minio.env) as server:
            report.start(f"{COUNT:,} tables on PostgreSQL and MinIO")
            catalog, empty = open_catalog(server), database_bytes(url)
            load(server, "files", trips.write_trips(folder / "files", FILES, 10))
            server.json("status", "bench.files")
            with_files = database_bytes(url)
            report.say(f"database bytes for each data file: {(with_files - empty) / FILES:,.0f}")

            seconds, _ = timed(lambda: create_tables(catalog, COUNT))
            report.say(f"tables created a second: {COUNT / seconds:,.0f}")
            each = (database_bytes(url) - with_files) / COUNT
            report.say(f"database bytes for each table: {each:,.0f}")
            catalog = Endpoint.catalog_of(server)
            report.say(f"commits a second to {WRITERS} tables: {spread_commit_rate(catalog):,.0f}")
            report.say(f"loads a second: {load_rate(catalog, f'{TABLES}/t{WRITERS}'):,.0f}")
            report.say(f"the server's peak: {memory_figure(server.process.pid) / MB:,.0f} MB")
            report.say(f"seconds until ready: {restart_seconds(server):.2f}")

        command = [str(BINARY), "recover", "--json", *storage, "--db", postgres.new_database()]
        command += ["--data", str(folder / "new")]
        seconds, printed = timed(lambda: subprocess.check_output(command, env=server.env))
        require(json.loads(printed)["tables"] == COUNT + 1, "recover lost a table")
        report.say(f"seconds to recover: {seconds:,.0f}")
