"""PostgreSQL's JDBC and ODBC drivers, with the settings that `firn connect` prints."""

import ctypes
import importlib
from datetime import datetime

import pytest

from engines.clients import java
from sql_clients import Shop, Sql
from tools.setup_env import ENGINES, java_folder

MOMENT = datetime(2026, 1, 2, 3, 4, 5, 678000)


@pytest.fixture(scope="module", params=["root", "limited"])
def shop(request, firn):
    return Shop(firn, is_limited=request.param == "limited")


def jdbc(server, *args):
    url = server.run("connect", "jdbc").stdout.strip()
    result = java(
        "jdbc",
        "-Duser.timezone=America/Lima",
        "-Dfile.encoding=UTF-8",
        ENGINES / "Jdbc.java",
        url,
        *args,
    )
    assert result.returncode == 0, result.stderr
    return dict(line.split("=", 1) for line in result.stdout.splitlines())


def odbc(server):
    # The wheel of pyodbc comes without the driver manager.
    ctypes.CDLL(str(java_folder() / "lib/libodbc.so.2"))
    settings = server.run("connect", "odbc").stdout.strip()
    driver = str(java_folder() / "lib/psqlodbcw.so")
    return importlib.import_module("pyodbc").connect(settings.replace("PostgreSQL Unicode", driver))


def test_jdbc_reads(shop):
    answers = jdbc(shop.user, shop.ns, "read")
    assert "default" in answers.pop("catalogs").split(",")
    assert {"int8", "numeric", "timestamptz"} <= set(answers.pop("types").split(","))
    assert answers == {
        "schemas": shop.ns,
        "tables": "orders,TABLE,All orders,big,VIEW,null",
        "columns": ",".join(shop.columns),
        "amount": "numeric,9,2",
        "key": "".join(shop.key),
        "references": "",
        "indexes": "".join(shop.key),
        "functions": "",
        "rows": ",".join(
            "null" if cell is None else str(cell) for row in shop.rows for cell in row[:4]
        ),
        "result": ",".join(str(row[0]) for row in shop.rows),
        "type": "int8",
    }


def test_jdbc_writes(firn):
    sql = Sql(firn)
    assert jdbc(firn, sql.ns, "write") == {"deleted": "298"}
    assert sql.stored() == [(0, None, MOMENT), (1, "é1", MOMENT)]


def test_odbc_reads(shop):
    cursor = odbc(shop.user).cursor()
    assert [(row[2], row[3]) for row in cursor.tables(schema=shop.ns)] == [
        ("big", "VIEW"),
        ("orders", "TABLE"),
    ]
    assert [row.column_name for row in cursor.columns("orders", schema=shop.ns)] == shop.columns
    assert [row.column_name for row in cursor.primaryKeys("orders", schema=shop.ns)] == shop.key
    rows = cursor.execute(f"SELECT * FROM {shop.ns}.orders WHERE id < ? ORDER BY id", 9)
    assert [tuple(row) for row in rows] == shop.rows


def test_odbc_writes(firn):
    sql = Sql(firn)
    with odbc(firn).cursor() as cursor:
        cursor.execute(f"CREATE TABLE {sql.ns}.t (id bigint, v text, ts timestamp, ok boolean)")
        rows = [(0, None, MOMENT, True), (1, "é" * 9000, None, False)]
        cursor.executemany(f"INSERT INTO {sql.ns}.t VALUES (?, ?, ?, ?)", rows)
    assert sql.stored() == rows
