"""psql, asyncpg, SQLAlchemy, pandas and ADBC, as root and as a limited reader."""

import asyncio
import os
import subprocess
from datetime import UTC, date, datetime
from decimal import Decimal

import adbc_driver_postgresql.dbapi as adbc
import asyncpg
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa

from sql_clients import Shop, Sql
from tools.setup_env import toolchain_folder


@pytest.fixture(scope="module", params=["root", "limited"])
def shop(request, firn):
    return Shop(firn, is_limited=request.param == "limited")


@pytest.fixture
def sql(firn):
    return Sql(firn)


def psql(server, *commands, stdin=None):
    line = server.run("connect", "psql").stdout.strip()
    arguments = [word for command in commands for word in ("-c", command)]
    result = subprocess.run(
        ["sh", "-c", line + ' -XAt -v ON_ERROR_STOP=1 "$@"', "sh", *arguments],
        env=os.environ | {"PATH": f"{toolchain_folder()}/bin:{os.environ['PATH']}"},
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return [row.split("|") for row in result.stdout.splitlines()]


def engine_of(server):
    names = {}
    exec(server.run("connect", "sqlalchemy").stdout, names)
    return names["engine"]


def test_psql_describes(shop):
    user, ns = shop.user, shop.ns
    assert ns in [row[0] for row in psql(user, r"\dn")]
    assert [row[:3] for row in psql(user, rf"\dt {ns}.*")] == [[ns, "orders", "table"]]
    assert [row[1] for row in psql(user, f"SET search_path = {ns}", r"\d")[1:]] == ["big", "orders"]
    columns = psql(user, rf"\d {ns}.orders")
    assert [row[0] for row in columns] == shop.columns
    assert [row[1] for row in columns[:3]] == ["bigint", "numeric(9,2)", "date"]
    assert columns[0][3] == "not null"
    assert psql(user, rf"\d+ {ns}.orders")[0][-1] == "The key"
    assert psql(user, rf"\d+ {ns}.big")[0][:2] == ["id", "bigint"]
    assert psql(user, rf"\dt+ {ns}.*")[0][-1] == "All orders"
    assert ["default"] in [row[:1] for row in psql(user, r"\l")]
    psql(user, r"\du", rf"\df {ns}.*", rf"\dv {ns}.*", rf"\dp {ns}.*", r"\conninfo")


def test_psql_copies_a_file_as_a_spreadsheet_saves_it(firn, sql, tmp_path):
    file = tmp_path / "t.csv"
    file.write_bytes('\ufeffid,v\r\n1,"é,\r\n"""\r\n2,'.encode())
    create = f"CREATE TABLE {sql.ns}.t (v text, id int, more int)"
    assert psql(firn, create, rf"\copy {sql.ns}.t (id, v) from '{file}' csv header")[1] == [
        "COPY 2"
    ]
    assert sql.stored() == [('é,\r\n"', 1, None), (None, 2, None)]
    psql(firn, rf"\copy (SELECT id FROM {sql.ns}.t ORDER BY id) to '{file}' csv header")
    assert file.read_text() == "id\n1\n2\n"


def test_asyncpg_reads(shop):
    async def read():
        pool = await asyncpg.create_pool(shop.user.postgres_url(), min_size=1, max_size=1)
        query = (
            f"SELECT * FROM {shop.ns}.orders WHERE id = ANY($1) AND day > $2 ORDER BY id LIMIT $3"
        )
        rows = await pool.fetch(query, [1, 2], date(2000, 1, 1), 5)
        async with pool.acquire() as connection, connection.transaction():
            assert await connection.fetchval("SELECT range FROM range(100000000)") == 0
            some = connection.cursor(
                "SELECT range FROM range($1::int) ORDER BY 1", 1000, prefetch=300
            )
            assert [row[0] async for row in some] == list(range(1000))
        assert await pool.fetchval("SELECT range FROM range(10000000000)") == 0
        await pool.close()
        return [tuple(row) for row in rows]

    assert asyncio.run(read()) == shop.rows


def test_asyncpg_writes(firn, sql):
    moment = datetime(2026, 1, 2, tzinfo=UTC)

    async def write():
        connection = await asyncpg.connect(
            firn.postgres_url(), server_settings={"search_path": sql.ns}
        )
        await connection.execute("CREATE TABLE t (id int, price numeric(9, 2), ts timestamptz)")
        await connection.executemany(
            "INSERT INTO t VALUES ($1, $2, $3)", [(1, Decimal("1.25"), moment), (2, None, None)]
        )
        await connection.copy_records_to_table("t", records=[(3, Decimal(3), moment)])
        assert (
            await connection.execute("UPDATE t SET price = $1 WHERE id = $2", Decimal("0.5"), 2)
            == "UPDATE 1"
        )
        query = "SELECT price * $1, id + $2 FROM t WHERE id > $3 - 1"
        assert tuple(await connection.fetchrow(query, Decimal("0.5"), 1, 3)) == (Decimal("1.5"), 4)
        assert len(await connection.fetchrow("SELECT * FROM t")) == 3
        await connection.execute("ALTER TABLE t ADD COLUMN v text")
        assert len(await connection.fetchrow("SELECT * FROM t")) == 4
        await connection.close()

    asyncio.run(write())
    assert sql.stored() == [
        (1, Decimal("1.25"), moment, None),
        (2, Decimal("0.5"), None, None),
        (3, 3, moment, None),
    ]


def test_sqlalchemy_reflects(shop):
    engine = engine_of(shop.user)
    inspector = sa.inspect(engine)
    assert shop.ns in inspector.get_schema_names()
    assert (inspector.get_table_names(shop.ns), inspector.get_view_names(shop.ns)) == (
        ["orders"],
        ["big"],
    )
    assert "orders" in inspector.get_view_definition("big", shop.ns)
    orders = sa.Table("orders", sa.MetaData(), schema=shop.ns, autoload_with=engine)
    assert [column.name for column in orders.columns] == shop.columns
    assert [column.name for column in orders.primary_key] == shop.key
    assert (str(orders.c.amount.type), orders.c.id.comment, orders.comment) == (
        "NUMERIC(9, 2)",
        "The key",
        "All orders",
    )
    with engine.connect() as connection:
        assert (
            connection.execute(orders.select().where(orders.c.id < 9).order_by("id")).all()
            == shop.rows
        )
    assert list(pd.read_sql_table("orders", engine, schema=shop.ns).columns) == shop.columns
    engine.dispose()


def test_pandas_writes_and_reads(firn, sql):
    engine = engine_of(firn)
    frame = pd.DataFrame(
        {"id": range(300), "Name": "it's", "x": 0.5, "ts": pd.Timestamp("2026-01-02 03:04")}
    )
    for mode in ("fail", "replace", "append"):
        frame.to_sql("t", engine, schema=sql.ns, if_exists=mode, index=mode == "fail")
    read = pd.read_sql(f"SELECT DISTINCT * FROM {sql.ns}.t ORDER BY id", engine)
    pd.testing.assert_frame_equal(read, frame, check_dtype=False)
    assert len(sql.stored()) == 600
    engine.dispose()


def test_adbc_reads(shop):
    with adbc.connect(shop.user.postgres_url()) as connection, connection.cursor() as cursor:
        cursor.execute(f"SELECT id, day FROM {shop.ns}.orders ORDER BY id")
        assert cursor.fetch_arrow_table().to_pylist() == [
            {"id": r[0], "day": r[2]} for r in shop.rows
        ]
        cursor.execute(f"SELECT day FROM {shop.ns}.orders WHERE id = $1", [1])
        assert cursor.fetchall() == [(shop.rows[0][2],)]
        assert (
            connection.adbc_get_table_schema("orders", db_schema_filter=shop.ns).names
            == shop.columns
        )
        objects = connection.adbc_get_objects(
            catalog_filter="default", db_schema_filter=shop.ns
        ).read_all()
        tables = objects.to_pylist()[0]["catalog_db_schemas"][0]["db_schema_tables"]
        assert sorted(each["table_name"] for each in tables) == ["big", "orders"]


def test_adbc_ingests(firn, sql):
    table = pa.table(
        {
            "id": pa.array([1, 2], pa.int16()),
            "v": ["a", None],
            "day": [date(2026, 1, 2), None],
            "b": [b"\0", b""],
        }
    )
    with adbc.connect(firn.postgres_url()) as connection, connection.cursor() as cursor:
        assert cursor.adbc_ingest("t", table, db_schema_name=sql.ns) == 2
        connection.commit()
    assert sql.stored() == [tuple(row.values()) for row in table.to_pylist()]
