"""Tables of other formats to import, and ways to compare them with what firn made."""

import datetime as dt
import decimal
import hashlib

import pyarrow as pa
import pyarrow.parquet as pq

from helpers import fresh_name
from tools.harness import wait_for

UTC = dt.UTC
CITIES = ["Oslo", "New York", "a/b=c%20d", "Zürich #1?", None]


def trips(start, count):
    """Rows with most types, and nulls in each but the id."""
    numbers = range(start, start + count)

    def column(make, kind):
        return pa.array([None if i % 7 == 3 else make(i) for i in numbers], kind)

    point = pa.struct([("x", pa.int32()), ("label", pa.string())])
    return pa.table(
        {
            "id": pa.array(numbers, pa.int64()),
            "fare": column(lambda i: decimal.Decimal(i * 7 - 50) / 4, pa.decimal128(9, 2)),
            "miles": column(lambda i: i / 3 - 2, pa.float64()),
            "note": column(lambda i: f"{i:04} " + "é" * (i % 30), pa.string()),
            "at": column(
                lambda i: dt.datetime(2024, 1, 1, tzinfo=UTC) + dt.timedelta(i, 0, i),
                pa.timestamp("us", "UTC"),
            ),
            "paid": column(lambda i: i % 2 == 0, pa.bool_()),
            "stops": column(lambda i: [f"s{j}" for j in range(i % 3)], pa.list_(pa.string())),
            "point": column(lambda i: {"x": i, "label": None if i % 2 else "p"}, point),
            "day": pa.array([dt.date(2024, 1, 1 + i % 2) for i in numbers]),
            "city": pa.array([CITIES[i % len(CITIES)] for i in numbers], pa.string()),
        }
    )


def by_id(rows):
    return sorted(rows if isinstance(rows, list) else rows.to_pylist(), key=lambda row: row["id"])


def rows_of(server, name, **scan):
    """As PyIceberg reads them."""
    return by_id(server.catalog().load_table(name).scan(**scan).to_arrow())


def imported(server, source, *flags):
    """The name of a new table, and the import's report."""
    name = fresh_name()
    return name, server.json("import", name, source, *flags)


def write_file(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows if isinstance(rows, pa.Table) else pa.table(rows), path, **options)


def digests(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files)


def upload(s3, folder, bucket, prefix):
    for path in folder.rglob("*"):
        if path.is_file():
            s3.upload_file(path, bucket, f"{prefix}/{path.relative_to(folder)}")
    return f"s3://{bucket}/{prefix}"


def settings(**pairs):
    """As the flags of an import."""
    return [word for key, value in pairs.items() for word in ("--with", f"{key}={value}")]


def reaching(url, access_key, secret_key):
    pairs = {"endpoint": url, "access-key-id": access_key, "secret-access-key": secret_key}
    return settings(**{f"s3.{key}": value for key, value in pairs.items()})


def mirror_of(server, name, state="current"):
    """The mirror's status once it is in that state."""

    def reached():
        mirror = server.json("status", name)["delta_mirror"]
        return mirror and mirror["state"] == state and mirror

    return wait_for(reached, f"the mirror of {name} to be {state}", 20)
