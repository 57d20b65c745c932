"""Seeing and ending SQL's sessions."""

import psycopg
import pytest
from psycopg import errors

from governance import send
from sql_clients import Sql, SqlError, connect


def sessions(server):
    return {
        each["number"]: each for each in send(server, "GET", "/api/v1/sessions").json()["sessions"]
    }


def test_an_admin_sees_a_session_and_ends_it(firn):
    sql = Sql(firn)
    sql("CREATE TABLE t (a INT)")
    with connect(firn, sql.ns) as pg:
        (number,) = pg.execute("SELECT pg_backend_pid()").fetchone()
        assert number == pg.info.backend_pid
        assert sessions(firn)[number]["transaction_since"] is None
        pg.execute("BEGIN; INSERT INTO t VALUES (1)")
        shown = sessions(firn)[number]
        assert (shown["user"], shown["state"]) == ("root", "idle in a transaction")
        assert send(firn, "DELETE", f"/api/v1/sessions/{number}").ok
        with pytest.raises(errors.AdminShutdown, match="an admin"):
            pg.execute("COMMIT")
    assert sql.stored() == []


def test_an_erasure_ends_just_the_sessions_that_have_copies(firn):
    sql = Sql(firn)
    sql("CREATE TABLE t AS FROM range(5) r(id)")
    over_http = sql.in_session()
    over_http("CREATE TEMP TABLE copy AS FROM t")
    with connect(firn, sql.ns) as fetching, connect(firn, sql.ns) as innocent:
        fetching.execute("DECLARE c CURSOR WITH HOLD FOR SELECT * FROM t")
        innocent.execute("CREATE TEMP TABLE copy AS FROM t; DROP TABLE copy")
        innocent.execute("BEGIN; SELECT * FROM t")
        firn.json("erase", f"{sql.ns}.t", "--where", "id = 3", "--yes")
        with pytest.raises(SqlError, match="has ended"):
            over_http("FROM copy")
        with pytest.raises(psycopg.OperationalError, match="rows were erased"):
            fetching.execute("FETCH ALL FROM c")
        assert innocent.execute("SELECT count(*) FROM t").fetchone() == (4,)
