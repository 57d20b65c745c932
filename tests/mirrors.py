"""Reading a Delta mirror with delta-rs, and a seeded series of changes to mirror."""

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from helpers import name_of, new_table
from sources import CITIES, by_id, mirror_of, rows_of

ON = {"firn.mirror.delta": "true"}


def open_mirror(server, table, state="current", **options):
    """Through firn's S3 endpoint, as docs/delta.md has it."""
    storage = {
        "endpoint_url": server.url,
        "access_key_id": server.keys["FIRN_ACCESS_KEY"],
        "secret_access_key": server.keys["FIRN_SECRET_KEY"],
        "allow_http": "true",
    }
    location = mirror_of(server, name_of(table), state)["location"]
    return DeltaTable(location, storage_options=storage, **options)


def delta_rows(delta):
    """By delta-rs's own engine, which knows more features than its PyArrow reader."""
    return by_id(
        pa.table(QueryBuilder().register("t", delta).execute("SELECT * FROM t").read_all())
    )


class Series:
    """Writes, schema changes and maintenance, in an order that `rng` picks."""

    def __init__(self, server, rng, format_version):
        self.server, self.rng = server, rng
        schema = pa.schema([("id", pa.int64()), ("city", pa.string()), ("n0", pa.int32())])
        properties = ON | {"history.expire.max-snapshot-age-ms": "0"}
        self.table = new_table(server, schema, properties=properties)
        self.name = name_of(self.table)
        if format_version == 3:
            self.alter("--format-version", "3")
        self.numbers = ["n0"]
        self.count = 0
        self.append()

    def rows(self):
        return rows_of(self.server, self.name)

    def step(self):
        writes = [self.append] * 3 + [self.upsert, self.delete] * 2
        step = self.rng.choice(
            [*writes, self.add, self.rename, self.drop, self.split, self.maintain]
        )
        step()
        return step.__name__

    def alter(self, *flags):
        self.server.json("table", "alter", self.name, *flags)

    def load(self, keys, *flags):
        def row(key):
            city = self.rng.choice([*CITIES, ""] if self.count > 60 else CITIES)
            cells = [key, "NULL::TEXT" if city is None else f"'{city}'"]
            return ", ".join(map(str, cells + [self.rng.randrange(99) for _ in self.numbers]))

        values = ", ".join(f"({row(key)})" for key in keys)
        query = f"FROM (VALUES {values}) t(id, city, {', '.join(self.numbers)})"
        self.server.json("load", self.name, "--query", query, *flags)

    def append(self):
        self.count += 12
        self.load(range(self.count - 12, self.count))

    def upsert(self):
        self.load(self.rng.sample(range(self.count), 3), "--mode", "upsert", "--key", "id")

    def delete(self):
        keys = tuple(self.rng.sample(range(self.count), 4))
        self.server.json("delete", self.name, "--where", f"id IN {keys}")

    def free_name(self):
        """Few, so that names come back for other columns."""
        return next(f"n{i}" for i in range(99) if f"n{i}" not in self.numbers)

    def add(self):
        self.numbers.append(self.free_name())
        self.alter("--add-column", f"{self.numbers[-1]} int")

    def rename(self):
        new = self.free_name()
        self.alter("--rename-column", f"{self.numbers.pop(0)}={new}")
        self.numbers.append(new)

    def drop(self):
        self.add()
        self.alter("--drop-column", self.numbers.pop(0))

    def split(self):
        self.alter("--partition-by", self.rng.choice(["city", "bucket(3, id)", ""]))

    def maintain(self):
        self.server.maintain(self.name, "--grace", "0s")
