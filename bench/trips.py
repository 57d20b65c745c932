"""The trips table: 1,000 small Parquet files, as PyArrow writes them by default."""

from __future__ import annotations

from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

FILES = 1000
ROWS_PER_FILE = 10_000

# Each column is a function of the row's number, so every run has the same table.
QUERY = """
SELECT
    i AS id,
    make_timestamp(1700000000000000 + i * 250000 + (hash(i, 1) % 250000)::BIGINT) AS ts,
    (hash(i, 2) % 2000000)::BIGINT AS rider_id,
    printf('driver-%06d', hash(i, 3) % 50000) AS driver,
    printf('city-%03d', floor(200 * pow(hash(i, 4) / 1.8446744073709552e19, 3))::INT) AS city,
    ['completed', 'completed', 'completed', 'cancelled', 'no_show'][1 + (hash(i, 5) % 5)::INT]
        AS status,
    ['USD', 'USD', 'EUR', 'GBP'][1 + (hash(i, 6) % 4)::INT] AS currency,
    (250 + hash(i, 7) % 9750) / 100 AS fare,
    CASE WHEN hash(i, 8) % 10 >= 4 THEN (hash(i, 9) % 2000) / 100 END AS tip,
    40 + hash(i, 10) / 1.8446744073709552e19 AS lat,
    -74 + hash(i, 11) / 1.8446744073709552e19 AS lon,
    (1 + hash(i, 12) % 6)::INT AS passengers
FROM range(?, ?) AS rows(i)
"""


def with_field_ids(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        field.with_metadata({"PARQUET:field_id": str(i)}) for i, field in enumerate(schema, 1)
    )


def write_trips(folder: Path, files: int = FILES, rows_per_file: int = ROWS_PER_FILE) -> list[Path]:
    folder.mkdir(parents=True)
    paths = [folder / f"{i:05}.parquet" for i in range(files)]
    for i, path in enumerate(paths):
        bounds = [i * rows_per_file, (i + 1) * rows_per_file]
        rows = duckdb.execute(QUERY, bounds).to_arrow_table()
        pq.write_table(rows.cast(with_field_ids(rows.schema)), path, compression="zstd")
    return paths
