"""What the tests of SQL that writes share."""

from datetime import date
from decimal import Decimal

import psycopg

from governance import send, user_with
from helpers import unique

ROUTE = "/api/v1/buckets/default/sql"


class SqlError(Exception):
    pass


class Sql:
    """Over HTTP, in a namespace of its own."""

    def __init__(self, server, namespace=None):
        self.server = server
        self.options = {}
        self.ns = namespace or unique()
        if not namespace:
            self(f"CREATE SCHEMA {self.ns}")
        self.options["namespace"] = self.ns

    def __call__(self, sql, parameters=None, **options):
        body = {"sql": sql, "parameters": parameters} | self.options | options
        reply = send(self.server, "POST", ROUTE, body)
        if not reply.ok:
            raise SqlError(reply.json()["error"]["message"])
        return reply.json()

    def rows(self, sql, parameters=None):
        return [tuple(row.values()) for row in self(sql, parameters)["rows"]]

    def changed(self, sql, parameters=None):
        return self(sql, parameters)["rows_changed"]

    def in_session(self):
        other = Sql(self.server, self.ns)
        other.options |= send(self.server, "POST", ROUTE + "/sessions").json()
        return other

    def table(self, name="t"):
        return self.server.catalog().load_table((self.ns, name))

    def stored(self, name="t", branch=None):
        """As PyIceberg reads them."""
        table = self.table(name)
        at = table.snapshot_by_name(branch).snapshot_id if branch else None
        rows = table.scan(snapshot_id=at).to_arrow().to_pylist()
        return in_order(tuple(row.values()) for row in rows)


class Shop:
    """A table and a view, and what of them `user` is to see."""

    def __init__(self, server, is_limited):
        sql = Sql(server)
        sql("""CREATE TABLE orders (id BIGINT PRIMARY KEY, amount DECIMAL(9, 2), day DATE, card TEXT, note TEXT);
            COMMENT ON TABLE orders IS 'All orders';
            COMMENT ON COLUMN orders.id IS 'The key';
            INSERT INTO orders VALUES (1, 9.5, '2026-01-02', '4111-1234', 'é'), (2, 20, '2026-01-03', NULL, '');
            CREATE VIEW big AS SELECT id FROM orders WHERE amount > 10""")
        self.ns, self.user = sql.ns, server
        self.columns = ["id", "amount", "day", "card", "note"]
        self.key = [] if is_limited else ["id"]
        self.rows = [
            (1, Decimal("9.50"), date(2026, 1, 2), "4111-1234", "é"),
            (2, Decimal("20.00"), date(2026, 1, 3), None, ""),
        ]
        if is_limited:
            self.columns.pop()
            self.rows = [(*self.rows[0][:3], "****1234")]
            self.user = user_with(server, "read", "--namespace", sql.ns)
            limits = (
                "--rows",
                "id = 1",
                "--columns",
                ",".join(self.columns),
                "--mask",
                "card=last4",
            )
            server.json("grant", self.user.name, "read", f"{sql.ns}.orders", *limits)


def in_order(rows):
    return sorted(rows, key=lambda row: [(value is None, value) for value in row])


def connect(server, schema=None, **options):
    """With psycopg, and each statement a transaction of its own."""
    if schema:
        options["options"] = f"-c search_path={schema}"
    return psycopg.connect(server.postgres_url(), **{"autocommit": True} | options)
