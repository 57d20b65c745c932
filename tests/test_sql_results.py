"""Each format of a query's result, as other readers see it."""

import csv
import io
import json
import subprocess
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import requests

from governance import send
from helpers import failure, fresh_name
from tools.harness import BINARY

pytestmark = pytest.mark.files_only


def ask(server, sql, form, **options):
    body = {"sql": sql, "format": form, **options}
    reply = send(server, "POST", "/api/v1/buckets/default/sql", body)
    assert reply.ok, reply.text
    return reply.content


def read(server, sql, form):
    body = ask(server, sql, form)
    if form == "json":
        return pa.Table.from_pylist(json.loads(body)["rows"])
    if form == "arrow":
        return pa.ipc.open_stream(body).read_all()
    return {"csv": pyarrow.csv.read_csv, "parquet": pq.read_table}[form](io.BytesIO(body))


def test_rows_keep_their_order_whichever_thread_encodes_them(start):
    """With this little memory, a thread that is ahead has to wait."""
    with start("folder", "--no-auto-maintenance", "--query-memory", "64MB") as server:
        name, count = fresh_name(), 150_000
        for first in range(0, count, count // 3):
            rows = f"SELECT range AS id FROM range({first}, {first + count // 3})"
            server.json("load", name, "--query", rows)
        ids = list(range(count))
        for form in ("csv", "json", "arrow", "parquet"):
            for sql, expected in [
                (f"FROM {name} ORDER BY id DESC", ids[::-1]),
                (f"FROM {name} WHERE id % 7 = 0 UNION ALL FROM {name}", ids[::7] + ids),
                (f"FROM {name} LIMIT 70000 OFFSET 5", ids[5:70005]),
            ]:
                assert read(server, sql, form)["id"].to_pylist() == expected, (form, sql)
            grouped = read(server, f"SELECT DISTINCT id FROM {name}", form)
            assert sorted(grouped["id"].to_pylist()) == ids
        for form in ("csv", "arrow"):
            wide = read(server, f"SELECT id, repeat('x', 500) AS x FROM {name}", form)
            assert wide["id"].to_pylist() == ids


def test_text_is_duckdbs_own(firn):
    edges = "0, -0.0::DOUBLE, 1, 1e15, 1e16, 123456789012345678, 1e-4, 1e-5, 999999999.999999, 1e9, 5e-324, 1.7e308"
    sql = f"""
        SELECT d, -d AS e, TRY_CAST(d AS FLOAT) AS f, TRY_CAST(d AS BIGINT) AS i,
            TRY_CAST(d AS TINYINT) AS t, TRY_CAST(d AS HUGEINT) AS h, d > 1 AS b,
            make_timestamp(TRY_CAST(d AS INT)::BIGINT * 999999) AS ts, 'a"\\' || d AS s
        FROM (
            SELECT unnest([{edges}, 'inf', 'nan', NULL]::DOUBLE[]) AS d
            UNION ALL SELECT (hash(range) % 100000)::DOUBLE / 64 FROM range(3000)
            UNION ALL SELECT (hash(range) >> (range % 60)::UBIGINT) / (10 ** (range % 11))::BIGINT
                FROM range(9000)
        )"""
    expected = duckdb.execute(f"SELECT COLUMNS(*)::VARCHAR FROM ({sql})").fetchall()
    assert list(map(tuple, json.loads(ask(firn, sql, "json", text=True))["rows"])) == expected
    _, *lines = csv.reader(io.StringIO(ask(firn, sql, "csv", verbatim=True).decode()))
    assert lines == [[cell or "" for cell in row] for row in expected]


def test_nested_values_are_json(firn):
    sql = """
        SELECT if(i % 5 = 0, NULL, {'a': [i, NULL], 'b"': {'c': 'é' || chr(10)}}) AS s,
            list_transform(range(i % 4), lambda j: if(j = 1, NULL, {'j': j, 'l': range(j)})) AS l,
            MAP {'k' || i: [0.5::DOUBLE]} AS m, [i, i + 1]::BIGINT[2] AS a, [[1], []] AS fixed,
            if(i % 2 = 0, i::UNION(n BIGINT, t TEXT), 'x'::UNION(n BIGINT, t TEXT)) AS u
        FROM range(9000) AS rows(i) WHERE i % 3 > 0"""
    expected = json.loads(json.dumps(duckdb.execute(sql).fetchall()))
    assert [list(row.values()) for row in json.loads(ask(firn, sql, "json"))["rows"]] == expected
    _, *lines = csv.reader(io.StringIO(ask(firn, sql, "csv").decode()))
    assert [json.loads(line[0] or "null") for line in lines] == [row[0] for row in expected]
    odd = "SELECT MAP {[1, 2]: row(.5::DECIMAL(1, 1), 'a'::BLOB, 'inf'::FLOAT)} AS m"
    assert json.loads(ask(firn, odd, "json"))["rows"] == [{"m": {"[1, 2]": [0.5, "61", "inf"]}}]


def test_parquet_and_arrow_keep_every_digit(firn):
    sql = "SELECT (10::HUGEINT * 9223372036854775807) AS n, [1::HUGEINT] AS N, 'a'::ENUM('a') AS e"
    env = firn.env | {"FIRN_URL": firn.url}
    for form, reader in [("parquet", pq.read_table), ("arrow", pa.ipc.RecordBatchStreamReader)]:
        written = subprocess.check_output([BINARY, "sql", sql, "--format", form], env=env)
        assert pa.table(reader(io.BytesIO(written))).to_pylist() == [
            {"n": Decimal(92233720368547758070), "N_1": [1], "e": "a"}
        ]
        assert read(firn, f"{sql} WHERE false", form).column_names == ["n", "N_1", "e"]
        assert "one statement" in failure(firn, "sql", "SELECT 1; SELECT 2", "--format", form)
    assert "cast it" in failure(firn, "sql", "SELECT INTERVAL 1 DAY", "--format", "parquet")
    assert ask(firn, "SELECT 1 AS a WHERE false", "csv") == b"a\n"


def test_parquet_has_the_values_of_every_type(firn, tmp_path):
    values = [
        *(f"(i % 100)::{name}" for name in ("TINYINT", "UINTEGER", "FLOAT", "DECIMAL(5, 2)")),
        *(f"make_timestamp(i * 1000000)::TIMESTAMP{unit}" for unit in ("", "_S", "_NS", "TZ")),
        *("hash(i)", "i % 2 = 0", "md5(i::TEXT)::UUID", "i::TEXT::BLOB", "NULL", "'nan'::DOUBLE"),
        *("DATE '2026-01-01' + i::INT", "TIME '01:02:03.4'", "'infinity'::TIMESTAMP"),
        *("range(i % 3)", "{'a': [i, NULL], 'b': {'c': i::TEXT}}", "MAP {i: [0.5]}"),
    ]
    cells = ", ".join(f"if(i % 7 = 0, NULL, {value}) AS c{n}" for n, value in enumerate(values))
    sql = f"SELECT i, {cells} FROM range(20000) AS rows(i)"
    path = tmp_path / "result.parquet"
    path.write_bytes(ask(firn, sql, "parquet"))
    assert pq.read_table(path)["i"].to_pylist() == list(range(20000))
    assert duckdb.execute(f"FROM '{path}' EXCEPT {sql}").to_arrow_table().num_rows == 0


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_late_failure_cuts_a_file_short(firn, form):
    late = "SELECT if(range < 600000, hash(range), error('too far')) FROM range(700000)"
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        ask(firn, late, form)
