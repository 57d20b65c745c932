"""A large text file is typed by its start, but an odd row far into it counts like any other."""

import json
from decimal import Decimal

import duckdb
import pytest

from helpers import data_files, failure, fresh_name, stored_types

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


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize(
    ("early", "late", "kind", "is_told"),
    [
        ("", "", "string", False),
        ("", "2", "long", False),
        ("1.0", "2", "double", True),
        ("1.0", "2.5", "double", False),
        ("1.0", "NaN", "double", False),
    ],
)
def test_a_column_may_stop_being_empty_or_whole(
    firn, tmp_path, as_json, early, late, kind, is_told
):
    if as_json:
        path = tmp_path / "rows.jsonl"
        first, last = (json_line(EVENT | {"fare": value or "null"}) for value in (early, late))
        path.write_text(first * EVENTS + last)
    else:
        path = write(tmp_path, line(PLAIN | {"fare": late}), PLAIN | {"fare": early})
    types, notices, _ = loaded_both_ways(firn, path)
    assert (types["fare"], "have a point" in str(notices)) == (kind, is_told)


@pytest.mark.parametrize("late", ["-9999.99", "0.1", "12", "12345.6"])
def test_a_late_decimal_keeps_its_value_and_may_widen_its_column(firn, tmp_path, late):
    name = fresh_name()
    firn.json("load", name, "-", "--type", "fare=decimal(6,2)", stdin="fare\n0\n")
    firn.json("load", name, write(tmp_path, line(PLAIN | {"fare": late})), "--evolve")
    fares = firn.catalog().load_table(name).scan(selected_fields=("fare",)).to_arrow()["fare"]
    assert fares.type.precision == (7 if late == "12345.6" else 6)
    assert set(fares.unique().to_pylist()) == {0, Decimal("1.5"), Decimal(late)}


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


EVENT = {
    "id": "7",
    "fare": "1.5",
    "at": '"2026-03-04T12:30:00"',
    "paid": "true",
    "user": '{"user_id": 1, "tags": ["a"]}',
    "counts": "[1, 2]",
    "note": json.dumps("words " * 300),
}
EVENTS = 5500
ODD_IN_JSON = [
    ("id", "8", "long"),
    ("id", '"8"', "long"),
    ("id", "8.0", "double"),
    ("id", '"NA"', "long"),
    ("id", "9" * 20, "decimal(38, 0)"),
    ("id", "[8]", "string"),
    ("fare", "0.12345678901234567891", "decimal(38, 20)"),
    ("at", '"2026-03-04T12:30:00Z"', "timestamptz"),
    ("paid", "1", "string"),
    ("note", "1.50", "string"),
    ("note", '"NULL"', "string"),
    ("new", "null", "string"),
    ("new", "1", "long"),
    ("user", '{"user_id": 1.5}', "user_id: optional double"),
    ("user", '{"userid": 1}', "userid: optional long"),
    ("user", '{"new": null}', "new: optional string"),
    ("user", '"{}"', "string"),
    ("counts", "[1.0]", "list<double>"),
]


def json_line(row):
    return "{" + ", ".join(f'"{key}": {value}' for key, value in row.items()) + "}\n"


def write_json(folder, late):
    path = folder / "rows.jsonl"
    path.write_text(json_line(EVENT) * EVENTS + late)
    assert path.stat().st_size > 10 * 2**20
    return path


@pytest.mark.parametrize(("key", "value", "kind"), ODD_IN_JSON)
def test_a_late_json_value_counts(firn, tmp_path, key, value, kind):
    types, _, _ = loaded_both_ways(firn, write_json(tmp_path, json_line(EVENT | {key: value})))
    assert kind in types[key]


@pytest.mark.parametrize(("key", "late", "other"), [("id", '"12E3"', "1.5"), ("new", '"x"', "1")])
def test_a_late_json_value_counts_beside_another_file(firn, tmp_path, key, late, other):
    small = tmp_path / "small.jsonl"
    small.write_text(json_line(EVENT | {key: other}))
    types, _, _ = loaded_both_ways(firn, write_json(tmp_path, json_line({key: late})), small)
    assert types[key] == "string"


def test_a_late_json_value_types_a_column_that_had_none(firn, tmp_path):
    name = fresh_name()
    firn.json("load", name, "-", stdin=json_line(EVENT | {"new": "null"}))
    firn.json("load", name, write_json(tmp_path, json_line(EVENT | {"new": "1"})))
    assert stored_types(firn, name)["new"] == "long"


def test_a_large_json_file_that_is_cut_short_is_refused(firn, tmp_path):
    path = write_json(tmp_path, '{"id": ')
    assert f"line {EVENTS + 1}: the JSON is cut short" in failure(firn, "load", fresh_name(), path)
    path.write_text("[" + (json_line(EVENT) + ",") * EVENTS)
    assert "its array is never closed" in failure(firn, "load", fresh_name(), path)


@pytest.mark.parametrize(
    ("early", "late", "kind"),
    [('"12"', "13", "long"), ('"true"', "false", "boolean"), ('"12"', '"13"', "string")],
)
def test_json_values_in_quotes_are_text_until_one_has_none(firn, tmp_path, early, late, kind):
    path = tmp_path / "rows.jsonl"
    path.write_text(json_line(EVENT | {"id": early}) * EVENTS + json_line(EVENT | {"id": late}))
    assert loaded_both_ways(firn, path)[0]["id"] == kind


@pytest.mark.parametrize(("heading", "column"), [("fare", "fare"), ("", "column_2")])
def test_a_late_value_reaches_a_column_that_the_table_has(firn, tmp_path, heading, column):
    name, usual = fresh_name(), {"id": "7", heading: "", "note": "words " * 35}
    firn.json("load", name, "-", stdin=f"id,{column},note\n1,1,a\n")
    firn.json("load", name, write(tmp_path, line(usual | {heading: "2"}), usual))
    assert firn.rows(f"SELECT sum({column})::INT FROM {name}") == [(3,)]
