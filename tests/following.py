"""A PostgreSQL database with a stream that follows it."""

import contextlib

import psycopg

from governance import send
from helpers import stored_rows, stored_types, unique
from tools.harness import wait_for


class Followed:
    def __init__(self, server, postgres):
        self.server, self.postgres, self.name = server, postgres, unique()
        self.url = postgres.new_database()

    def sql(self, *statements):
        """Each in a transaction of its own. Gives the last one's rows."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def command(self, *flags):
        return ("stream", "add", self.name, self.name, "--postgres", self.url, *flags)

    def follow(self, *flags):
        added = self.server.json(*self.command("--commit-every", "50ms", *flags))
        self.settle()
        return added

    def shown(self):
        return send(self.server, "GET", f"/api/v1/buckets/default/streams/{self.name}").json()

    def states(self):
        return {each["table"].split(".")[1]: each["state"] for each in self.shown()["tables"]}

    def await_state(self, table, state):
        wait_for(lambda: self.states().get(table) == state, f"{table} to be {state}")
        tables = self.shown()["tables"]
        return next(each["reason"] for each in tables if each["table"] == self.table(table))

    def verify(self):
        return send(self.server, "POST", f"/api/v1/buckets/default/streams/{self.name}/verify", {})

    def settle(self):
        """Until each table that has not stopped has all that the source has."""

        def is_settled():
            if "copying" in self.states().values():
                return False
            reply = self.verify()
            tables = reply.json()["tables"] if reply.ok else None
            assert all(each["agrees"] or each["obstacle"] for each in tables or ()), tables
            stopped = sum(state == "stopped" for state in self.states().values())
            return tables is not None and sum(not each["agrees"] for each in tables) == stopped

        try:
            wait_for(is_settled, "the stream to catch up")
        except TimeoutError as error:
            raise AssertionError((self.shown(), self.verify().text)) from error

    def table(self, name):
        return f"{self.name}.{name}"

    def rows(self, table):
        return stored_rows(self.server, self.table(table))

    def await_columns(self, table):
        names = (
            f"SELECT attname FROM pg_attribute WHERE attrelid = '{table}'::regclass "
            "AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )
        wanted = [name for (name,) in self.sql(names)]
        wait_for(
            lambda: list(stored_types(self.server, self.table(table))) == wanted, "its columns"
        )

    def assert_same(self, *tables):
        self.settle()
        for table in tables:
            here, there = self.rows(table), self.sql(f"SELECT * FROM {table} ORDER BY 1")
            assert here == there, (table, here[:5], there[:5])

    def copies(self, table):
        snapshots = self.server.catalog().load_table(self.table(table)).snapshots()
        return sum(
            '"copied":true' in (each.summary["firn.load.stream"] or "") for each in snapshots
        )

    def problems(self, table):
        return {each["kind"] for each in self.server.json("status", self.table(table))["problems"]}

    def slots(self):
        return self.sql(
            "SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"
        )


@contextlib.contextmanager
def followed(server, postgres):
    database = Followed(server, postgres)
    try:
        yield database
    finally:
        server.run("stream", "remove", database.name, "--force")
