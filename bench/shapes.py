"""Tables of several shapes. Each column is a function of the row's number, so runs are alike."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet as pq

from bench import trips

EVENTS = """
SELECT
    i AS id,
    make_timestamp(1700000000000000 + i * 50000 + (hash(i, 1) % 50000)::BIGINT) AS ts,
    ['view', 'view', 'click', 'scroll', 'buy'][1 + (hash(i, 2) % 5)::INT] AS kind,
    {
        'id': (hash(i, 3) % 1000000)::BIGINT,
        'country': printf('c%02d', hash(i, 4) % 60),
        'plan': CASE WHEN hash(i, 5) % 3 > 0 THEN printf('plan-%d', hash(i, 6) % 4) END
    } AS visitor,
    list_transform(range((hash(i, 7) % 5)::INT), lambda j: printf('tag-%03d', hash(i, j, 8) % 300))
        AS tags,
    CASE WHEN hash(i, 9) % 10 > 0 THEN list_transform(
        range((hash(i, 10) % 4)::INT), lambda j: (hash(i, j, 11) % 100000) / 100
    ) END AS prices
FROM range(?, ?) AS rows(i)
"""

LOG_LINES = """
SELECT
    i AS id,
    make_timestamp(1700000000000000 + i * 1000) AS ts,
    ['info', 'info', 'info', 'warn', 'error'][1 + (hash(i, 1) % 5)::INT] AS level,
    array_to_string(list_transform(range(60), lambda j: hex(
        hash(floor(5000 * pow(hash(i, j) / 1.8446744073709552e19, 4))) >> 40
    )), ' ') AS line
FROM range(?, ?) AS rows(i)
"""


def wide_query(columns: int) -> str:
    kinds = [
        "(hash(i, {0}) % 100)::INT",
        "(hash(i, {0}) % 100000) / 100",
        "printf('value-%d', hash(i, {0}) % 40)",
        "CASE WHEN hash(i, {0}) % 4 = 0 THEN (hash(i, {0}, 1) % 1000000)::BIGINT END",
        "hash(i, {0}) % 3 = 0",
    ]
    values = [f"{kinds[n % len(kinds)].format(n)} AS c{n}" for n in range(1, columns)]
    return f"SELECT i AS id, {', '.join(values)} FROM range(?, ?) AS rows(i)"


@dataclass(frozen=True)
class Shape:
    name: str
    query: str  # Its two parameters are the first row's number, and that after the last.
    files: int
    rows_per_file: int

    def write(self, folder: Path, **options: Any) -> list[Path]:
        """Small files without field ids, as PyArrow writes them: in zstd, unless it is told."""
        folder.mkdir(parents=True)
        paths = [folder / f"{i:05}.parquet" for i in range(self.files)]
        size = self.rows_per_file
        rows = duckdb.execute(self.query, [0, self.files * size]).to_arrow_table()
        for i, path in enumerate(paths):
            pq.write_table(rows.slice(i * size, size), path, **({"compression": "zstd"} | options))
        return paths


FLAT = Shape("flat", trips.QUERY, 600, 10_000)
NESTED = Shape("nested", EVENTS, 800, 5_000)
WIDE = Shape("wide", wide_query(300), 300, 1_000)
LONG_TEXT = Shape("long_text", LOG_LINES, 500, 1_000)
TINY = Shape("tiny", trips.QUERY, 5_000, 100)
