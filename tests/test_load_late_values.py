"""A large CSV file is typed by its start, but an odd row far into it counts like any other."""

import duckdb
import pytest

from helpers import data_files, failure, fresh_name

pytestmark = pytest.mark.files_only

PLAIN = {
    "id": "7",
    "fare": "1.5",
    "day": "2026-03-04",
    "at": "2026-03-04 12:30:00",
    "paid": "true",
    "note": "words " * 30,
}
ROWS = 55_000
ODD = [
    ("id", "8", "long"),
    ("id", "8.0", "double"),
    ("id", "008", "string"),
    ("id", "NA", "long"),
    ("id", "1 234", "long"),
    ("id", "9" * 20, "decimal(38, 0)"),
    ("fare", "1e-05", "double"),
    ("fare", '"1,234.5"', "double"),
    ("fare", "0.12345678901234567891", "decimal(38, 20)"),
    ("day", "2026-03-04 00:00:00", "timestamp"),
    ("day", "20260304", "string"),
    ("day", "14/03/2026", "date"),
    ("at", "2026-03-04 12:30:00Z", "timestamptz"),
    ("paid", "yes", "string"),
    ("note", "NULL", "string"),
]


def line(row):
    return ",".join(row.values()) + "\n"


def write(folder, late, usual=PLAIN):
    path = folder / "rows.csv"
    path.write_text(",".join(usual) + "\n" + line(usual) * ROWS + late)
    assert path.stat().st_size > 10 * 2**20
    return path


def load(firn, *args):
    name = fresh_name()
    outcome = firn.json("load", name, *args)
    table = firn.catalog().load_table(name)
    files = [str(firn.local_path(file.file_path)) for file in data_files(table)]
    rows = duckdb.execute("SELECT count(*), sum(hash(t)) FROM read_parquet(?) t", [files])
    types = {field.name: str(field.field_type) for field in table.schema().fields}
    return types, outcome["notices"], rows.fetchall()


def loaded_both_ways(firn, *paths):
    quick = load(firn, *paths)
    # With this flag the whole file is always checked first.
    assert quick == load(firn, *paths, "--on-error", "quarantine")
    return quick


@pytest.mark.parametrize(("column", "value", "kind"), ODD)
def test_a_late_value_counts(firn, tmp_path, column, value, kind):
    types, _, _ = loaded_both_ways(firn, write(tmp_path, line(PLAIN | {column: value})))
    assert types[column] == kind


@pytest.mark.parametrize(("late", "other"), [("12E3", "1.5"), ("x", "2026-03-04")])
def test_a_late_value_counts_where_another_file_widens_its_column(firn, tmp_path, late, other):
    small = tmp_path / "small.csv"
    small.write_text(",".join(PLAIN) + "\n" + line(PLAIN | {"id": other}))
    types, _, _ = loaded_both_ways(firn, write(tmp_path, line(PLAIN | {"id": late})), small)
    assert types["id"] == "string"


@pytest.mark.parametrize(("early", "late"), [("", "1.5"), ("12E3", "1.5"), ("nan", "1.5")])
def test_a_column_that_starts_vaguely_waits_for_the_rest(firn, tmp_path, early, late):
    path = write(tmp_path, line(PLAIN | {"fare": late}), PLAIN | {"fare": early})
    assert loaded_both_ways(firn, path)[0]["fare"] == "double"


@pytest.mark.parametrize(
    ("late", "notice"),
    [(",,,,,\n", "skipped 1 row of empty cells"), (",".join(PLAIN) + "\n", "of the header")],
)
def test_a_late_skipped_row_is_told_of(firn, tmp_path, late, notice):
    _, (found,), _ = loaded_both_ways(firn, write(tmp_path, late))
    assert notice in found


def test_a_late_bad_row_is_named_and_leaves_no_table(firn, tmp_path):
    name = fresh_name()
    assert f"line {ROWS + 2}: it has 2 cells" in failure(
        firn, "load", name, write(tmp_path, "1,2\n")
    )
    assert not firn.catalog().table_exists(name)
