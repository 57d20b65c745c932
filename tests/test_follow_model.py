"""Seeded transactions and DDL at a source, while firn is killed and PostgreSQL restarts."""

import contextlib
import os
import random
import threading
import time

import psycopg
import pytest
import requests

from following import followed
from governance import send
from tools.postgres import logical_postgres

KILLS = int(os.environ.get("FOLLOW_KILLS", "6"))
ACCOUNTS, TOTAL = 200, 40_000
HURRIED = (
    "firn.compaction.max-delay=200ms",
    "firn.compaction.min-input-files=2",
    "history.expire.max-snapshot-age-ms=1",
)
LONG = "(SELECT string_agg(md5((n + {})::text), '') FROM generate_series(1, 100) n)"


class Workload:
    """Moves money between two tables, and changes rows, keys and columns in all ways."""

    def __init__(self, seed):
        self.rng, self.extra, self.names = random.Random(seed), [], iter(range(10**9))

    def transfer(self):
        one, other = self.rng.sample(["checking", "savings"], 2)
        amount, pick = self.rng.randrange(50), self.rng.randrange
        return (
            f"UPDATE {one} SET balance = balance - {amount} WHERE id = {pick(ACCOUNTS)};"
            f"UPDATE {other} SET balance = balance + {amount} WHERE id = {pick(ACCOUNTS)}"
        )

    def change(self):
        key, other = self.rng.randrange(300), self.rng.randrange(300)
        column = self.rng.choice(["n", *self.extra])
        return self.rng.choice(
            [
                f"INSERT INTO docs (id, n, body) VALUES ({key}, 0, {LONG.format(other)}) ON CONFLICT DO NOTHING",
                f"UPDATE docs SET {column} = {other} WHERE id BETWEEN {key} AND {key + 3}",
                f"UPDATE docs SET id = {other} WHERE id = {key}",
                f"DELETE FROM docs WHERE id = {key}",
            ]
        )

    def alteration(self):
        new, table = f"c{next(self.names)}", self.rng.choice(["checking", "savings"])
        old = self.rng.choice(self.extra or ["n"])
        choices = [
            f"ALTER TABLE docs ADD {new} int",
            f"ALTER TABLE docs ADD {new} int DEFAULT 7",
            f"ALTER TABLE docs ALTER {old} TYPE bigint",
            f"ALTER TABLE {table} ADD {new} text",
            "TRUNCATE docs",
        ]
        if self.extra:
            choices += [f"ALTER TABLE docs DROP {old}", f"ALTER TABLE docs RENAME {old} TO {new}"]
        return self.rng.choice(choices)

    def step(self, connection):
        alters = self.rng.random() < 0.002
        parts = [self.transfer(), self.change(), self.alteration() if alters else self.change()]
        self.rng.shuffle(parts)
        with contextlib.suppress(psycopg.IntegrityError, psycopg.errors.UndefinedColumn):
            connection.execute(";".join(parts))
        if alters:
            found = connection.execute("SELECT * FROM docs LIMIT 0").description
            self.extra = [each.name for each in found[3:]]


@contextlib.contextmanager
def repeating(work):
    stop, faults = threading.Event(), []

    def run():
        try:
            while not stop.is_set():
                work(stop)
        except BaseException as error:
            faults.append(error)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert faults == []


@pytest.mark.parametrize("version", [2, 3])
def test_the_rows_are_the_sources_and_the_sum_holds(start, version):
    rng, workload, sums = random.Random(version), Workload(version), []
    with logical_postgres() as postgres, start() as server, followed(server, postgres) as db:
        for table in ("checking", "savings"):
            db.sql(
                f"CREATE TABLE {table} (id int PRIMARY KEY, balance bigint)",
                f"INSERT INTO {table} SELECT n, 100 FROM generate_series(0, {ACCOUNTS - 1}) n",
            )
        db.sql("CREATE TABLE docs (id int PRIMARY KEY, n int, body text)")
        db.sql("ALTER TABLE docs ALTER body SET STORAGE EXTERNAL")
        total = (
            f"SELECT sum(balance)::int FROM (SELECT balance FROM {db.name}.checking "
            f"UNION ALL SELECT balance FROM {db.name}.savings)"
        )

        def write(stop):
            with (
                contextlib.suppress(psycopg.OperationalError),
                psycopg.connect(db.url, autocommit=True) as connection,
            ):
                while not stop.wait(0.002):
                    workload.step(connection)
            stop.wait(0.05)

        def look(stop):
            with contextlib.suppress(requests.RequestException):
                reply = send(server, "POST", "/api/v1/buckets/default/sql", {"sql": total})
                sums.extend(reply.json()["rows"][0].values() if reply.ok else [])
            stop.wait(0.05)

        with repeating(write):
            db.follow("--format-version", str(version))
            for table in db.states():
                server.json(
                    "table", "alter", db.table(table), *(f"--set={each}" for each in HURRIED)
                )
            with repeating(look):
                for kill in range(KILLS):
                    time.sleep(rng.random() * 2.5)
                    server.kill()
                    server.start()
                    if kill % 10 == 3:
                        time.sleep(rng.random())
                        postgres.crash()
                        postgres.start()
        db.assert_same("checking", "savings", "docs")
        assert (set(sums), len(sums) > KILLS) == ({TOTAL}, True)
        jobs = server.json("table", "jobs", db.table("checking"))["jobs"]
        assert "compact" in {each["kind"] for each in jobs if each["state"] == "succeeded"}
