"""MERGE, UPDATE and DELETE beside DuckLake, and PostgreSQL's protocol beside PostgreSQL."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import psycopg

from bench.changes import (
    Model,
    checksums,
    iceberg_reader,
    loaded_trips,
    open_ducklake,
    trips_between,
)
from bench.report import MB, Report, require, timed
from tools.harness import Firn, memory_figure
from tools.postgres import Postgres

RESULT_ROWS = 1_000_000
IDLE_CONNECTIONS = 200
# Each turn takes other rows. Those of a remainder lie in every page of the table.
STATEMENTS = {
    "MERGE of random keys": """MERGE INTO {trips} USING {source} AS changes USING (id)
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT""",
    "UPDATE of a range": "UPDATE {trips} SET tip = tip + 1 WHERE {span}",
    "UPDATE of a remainder": "UPDATE {trips} SET tip = tip + 1 WHERE {remainder}",
    "DELETE of a range": "DELETE FROM {trips} WHERE {span}",
    "DELETE of a remainder": "DELETE FROM {trips} WHERE {remainder}",
}


def measure_changes(report: Report, folder: Path) -> None:
    for rows in (1000, report.trips // 10):
        report.start(f"SQL on {rows:,} of {report.trips:,} trips")
        with Firn(folder / f"firn-{rows}", "--no-auto-maintenance") as server:
            compare_changes(report, server, rows)


def compare_changes(report: Report, server: Firn, rows: int) -> None:
    folder = server.data.parent
    loaded_trips(server, "trips", report.trips)
    lake = open_ducklake(folder, report.trips)
    sources = Model(folder / "sources", report.trips)
    for turn in range(report.repeats):
        source = sources.next_upsert(rows)
        server.json("load", f"bench.source{turn}", source)
        lake.execute(f"CREATE TABLE lake.source{turn} AS FROM '{source}'")
    own = psycopg.connect(server.postgres_url(), autocommit=True)

    def rival(schema: str, execute: Callable[[str], object], text: str) -> Callable[[], float]:
        texts = (
            text.format(
                trips=f"{schema}.trips",
                source=f"{schema}.source{turn}",
                span=f"id >= {turn * rows} AND id < {(turn + 1) * rows}",
                remainder=f"id % {report.trips // rows} = {turn}",
            )
            for turn in range(report.repeats)
        )
        return lambda: timed(partial(execute, next(texts)))[0]

    for name, text in STATEMENTS.items():
        ours, theirs = report.medians(
            rival("bench", own.execute, text), rival("lake", lake.execute, text)
        )
        report.say(f"{name}: firn {ours:.3f} s, DuckLake {theirs:.3f} s")
        report.at_least(f"{name}, times DuckLake's speed", theirs / ours, 2)
    own.close()
    with iceberg_reader(server) as reader:
        same = checksums(reader, "firn.bench.trips") == checksums(lake, "lake.trips")
    require(same, "the rows after the statements")


def measure_protocol(report: Report, folder: Path) -> None:
    report.start(f"{RESULT_ROWS:,} trips to psycopg")
    rows = duckdb.sql(trips_between(0, RESULT_ROWS))
    rows.write_csv(str(folder / "trips.csv"), header=False)
    columns = ", ".join(
        f"{name} {str(kind).replace('DOUBLE', 'float8')}"
        for name, kind in zip(rows.columns, rows.types, strict=True)
    )
    with Firn(folder / "firn") as server, Postgres() as postgres, contextlib.ExitStack() as open_:
        urls = (server.postgres_url(), postgres.new_database())
        rivals = [open_.enter_context(psycopg.connect(url, autocommit=True)) for url in urls]
        seconds = [timed(partial(copy_in, each, columns, folder))[0] for each in rivals]
        report.say("COPY FROM: firn {:.2f} s, PostgreSQL {:.2f} s".format(*seconds))
        answers = [each.execute("SELECT * FROM trips ORDER BY id").fetchall() for each in rivals]
        require(answers[0] == answers[1], "the rows of the result")
        del answers
        for binary in (False, True):
            ours, theirs = report.medians(*(partial(fetch, each, binary) for each in rivals))
            form = "binary" if binary else "text"
            report.say(f"{form}: firn {ours:.2f} s, PostgreSQL {theirs:.2f} s")
            report.at_least(f"{form}, times PostgreSQL's speed", theirs / ours, 1)

        server.stop()
        server.start()
        with psycopg.connect(urls[0]) as first:
            first.execute("SELECT count(*) FROM trips")
        before = memory_figure(server.process.pid, "VmRSS")
        for _ in range(IDLE_CONNECTIONS):
            idle = open_.enter_context(psycopg.connect(urls[0], autocommit=True))
            idle.execute("SELECT count(*) FROM trips")
        time.sleep(2)
        more = memory_figure(server.process.pid, "VmRSS") - before
        report.at_most(f"MB for {IDLE_CONNECTIONS} idle connections", more / MB, 50)


def copy_in(connection: psycopg.Connection, columns: str, folder: Path) -> None:
    connection.execute(f"CREATE TABLE trips ({columns})")
    with (
        connection.cursor().copy("COPY trips FROM STDIN CSV") as copy,
        (folder / "trips.csv").open("rb") as file,
    ):
        while piece := file.read(MB):
            copy.write(piece)


def fetch(connection: psycopg.Connection, binary: bool) -> float:
    """Until libpq has every row. Making Python's objects of them takes as long for both."""
    seconds, cursor = timed(lambda: connection.execute("SELECT * FROM trips", binary=binary))
    require(cursor.rowcount == RESULT_ROWS, "the number of rows")
    return seconds
