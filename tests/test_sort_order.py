"""The order of a sorted compaction's rows, with DuckDB's ORDER BY as the judge."""

import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import data_files, name_of, new_table
from merging import FLAT

pytestmark = pytest.mark.files_only

# Texts that differ only far into them, by a zero byte, or in their length.
TEXTS = [lambda n: f"{'x' * 70}{n % 7}{'y' * (n % 600)}{n}", lambda n: "a\0b"[: n % 4] * (n % 5)]
COLUMNS = [*FLAT.items(), *((pa.string(), make) for make in TEXTS)]


@pytest.mark.parametrize("seed", range(6))
def test_rows_are_in_order_and_equal_keys_keep_theirs(firn, seed):
    pick, count = random.Random(seed), 70_000 if seed == 0 else 3000
    columns = {"id": pa.array(range(count))}
    for i, (kind, make) in enumerate(COLUMNS):
        # DuckDB takes the two zeros as equal.
        numbers = range(1, pick.choice([4, 50, 2000]))
        values = pa.array([*map(make, numbers), *[None] * pick.randrange(2)], kind)
        columns[f"c{i}"] = values.take(pick.choices(range(len(values)), k=count))
    rows = pa.table(columns)
    table = new_table(firn, rows.schema)
    table.append(rows[: count // 3])
    table.append(rows[count // 3 :])

    keys = [f"c{i}" for i in range(seed, len(COLUMNS), 6)]
    pick.shuffle(keys)
    order = [(key, pick.choice(["asc", "desc"]), pick.choice(["first", "last"])) for key in keys]
    text = ", ".join(f"{key} {way} nulls {nulls}" for key, way, nulls in order)
    firn.json("table", "alter", name_of(table), "--sort-by", text)
    firn.maintain(name_of(table), "--only", "compact")

    (file,) = data_files(table)
    found = pq.read_table(firn.local_path(file.file_path))
    places = duckdb.sql(f"SELECT id FROM rows ORDER BY {text}, id").to_arrow_table()["id"]
    assert found["id"] == places
    assert duckdb.sql("FROM found EXCEPT ALL FROM rows").fetchall() == []
