"""PostgreSQL's protocol, with psycopg and with bare sockets."""

import socket
import struct
import threading
import time
from datetime import UTC, date, datetime, timedelta
from datetime import time as clock
from decimal import Decimal
from urllib.parse import urlsplit
from uuid import UUID

import psycopg
import pytest
from psycopg import errors

from governance import audit, new_user, user_with
from helpers import unique
from sql_clients import Sql, connect

VALUES = {
    "boolean": True,
    "integer": -(2**31),
    "bigint": 2**63 - 1,
    "real": 1.5,
    "double precision": 0.1 + 0.2,
    "numeric(38, 10)": Decimal("-1234567890123456789012345678.0000000001"),
    "date": date(1, 2, 3),
    "time": clock(23, 59, 59, 999999),
    "timestamp": datetime(1969, 12, 31, 23, 59, 59, 5),
    "timestamptz": datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC),
    "text": 'a\t"b",\\N\n\\. é',
    "uuid": UUID(int=2**127 + 5),
    "bytea": b"\x00\\x\xff'",
    "bigint[]": [1, None, -3],
    "text[]": ['a,"b"', None, "NULL", "", "\\"],
}


@pytest.fixture
def sql(firn):
    return Sql(firn)


@pytest.fixture
def pg(firn, sql):
    with connect(firn, sql.ns) as connection:
        yield connection


@pytest.fixture
def typed(pg):
    pg.execute(f"CREATE TABLE t ({', '.join(f'c{i} {name}' for i, name in enumerate(VALUES))})")
    return [tuple(VALUES.values()), (None,) * len(VALUES)]


@pytest.mark.parametrize("mark", ["%t", "%b", "%s"])
def test_each_type_goes_in_and_comes_out_whole(pg, sql, typed, mark):
    pg.cursor().executemany(f"INSERT INTO t VALUES ({', '.join([mark] * len(VALUES))})", typed)
    assert sql.stored() == typed
    for binary in (False, True):
        assert pg.execute("SELECT * FROM t ORDER BY c0", binary=binary).fetchall() == typed
    for index, value in enumerate(VALUES.values()):
        assert pg.execute(
            f"SELECT count(*) FROM t WHERE c{index} = {mark}", [value]
        ).fetchone() == (1,)


@pytest.mark.parametrize("options", ["", "(FORMAT csv, HEADER)", "(FORMAT binary)"])
def test_copy_takes_what_postgresql_gives_and_gives_the_same(pg, sql, typed, postgres, options):
    def copied(connection):
        with connection.cursor().copy(
            f"COPY (SELECT * FROM t ORDER BY c0) TO STDOUT {options}"
        ) as copy:
            return b"".join(bytes(piece) for piece in copy)

    with psycopg.connect(postgres.new_database(), options="-c timezone=GMT") as real:
        real.execute(
            f"CREATE TABLE t ({', '.join(f'c{i} {name}' for i, name in enumerate(VALUES))})"
        )
        real.cursor().executemany(
            f"INSERT INTO t VALUES ({', '.join(['%s'] * len(VALUES))})", typed
        )
        data = copied(real)
    with pg.cursor().copy(f"COPY t FROM STDIN {options}") as copy:
        copy.write(data)
    assert sql.stored() == typed
    assert copied(pg) == data


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"1,a\n2\n", errors.BadCopyFileFormat),
        (b'1,"a\n', errors.BadCopyFileFormat),
        (b"1,a\nx,b\n", errors.InvalidTextRepresentation),
        (b"1,\xe9\n", errors.CharacterNotInRepertoire),
        (b",a\n", errors.NotNullViolation),
    ],
)
def test_a_bad_copy_loads_nothing(pg, sql, data, error):
    pg.execute("CREATE TABLE t (id int NOT NULL, v text)")
    with pytest.raises(error), pg.cursor().copy("COPY t FROM STDIN CSV") as copy:
        copy.write(data)
    assert (pg.execute("SELECT 1").fetchone(), sql.stored()) == ((1,), [])


SAME_AS_POSTGRESQL = [
    r"SELECT '\xdeadbeef'::bytea AS a, bytea 'a\001' AS b, t::bytea AS c FROM (SELECT '\xbeef'::text) v(t)",
    r"SELECT b = '\xdead', b IN ('\xdead'), coalesce(b, '\xbeef') AS c, b || '\xbeef', t = '\xdead' AS d "
    r"FROM (VALUES ('\xdead'::bytea, '\xdead'::text), (NULL, NULL)) v(b, t)",
    "SELECT a = '{1,2}', t = '{1,2}', a || NULL::int[] AS b FROM (SELECT ARRAY[1, 2], '{1,2}'::text) v(a, t)",
    "SELECT '2020-01-01 03:04+01'::timestamptz = '2020-01-01 02:04Z', '2020-01-01 00:00:00-0'::timestamptz(0) AS a",
    "SELECT substr('hello', -2) AS a, substr('hello', -1, 4) AS b, substr('hello', 2, 2) AS c",
    "SELECT format('%s and %s: %I %L 5%%', 'a', NULL, 'B c', 'it''s')",
    "SELECT 7 / 2, -7 / 2, 7 % -2, 7 / 2.0::float8, 2 ^ 3",
    "SELECT sum(n), count(*), min(n) / 2 FROM (VALUES (1), (2)) v(n)",
    "SELECT n FROM (VALUES (1), (NULL), (2)) v(n) ORDER BY n DESC",
    "SELECT 'abc' ~ 'b', 'abc' !~ '^b', 'ABC' ~* 'b', 'a_c' LIKE 'a\\_c', 'abc' LIKE 'a\\_c'",
    "SELECT 1 AS Upper, 1, 'x'::text, upper('x'), CASE WHEN true THEN 1 END",
    "SELECT DATE '2026-03-04' - DATE '2026-03-01', DATE '2026-03-04' + 1, INTERVAL '1 day 2 hours'",
    "SELECT 1.5::float, 2.5::int, 1.23456::numeric, 1::int::text",
    "SELECT concat('a', NULL), 'a' || NULL, greatest(1, NULL), substring('abc' from 2), length('é')",
    "SELECT ARRAY[1, 2], 2 = ANY('{1,2}'), (ARRAY['a', 'b'])[1], array_length(ARRAY[1, 2], 1)",
    "SELECT 0.3 / 0.1, round(2.01 / 2, 2), 7 / 2.0, NULL / 2.0",
    "SELECT 12345678901234567890.12 / 4, round(-2 / 3.0, 15), 1 / n FROM (VALUES (8.0), (NULL)) v(n)",
    "SELECT round(avg(d), 2), avg(i), avg(f), sum(i::bigint) / count(*), avg(i) FILTER (WHERE i > 2) "
    "FROM (VALUES (1.00, 1, 1.5::float8), (1.01, 2, 2)) v(d, i, f)",
    "SELECT avg(n) OVER (ORDER BY n), sum(n::smallint) OVER () FROM (VALUES (1), (2)) v(n)",
    "SELECT (a, b) = (1, b), (a, b) <> (2, 2), (a, b) < (1, 2), (a, b) >= (1, 1), (a, b) IS NULL, "
    "(a, b) IS NOT NULL, (a, b) IN ((1, 2), (3, 4)), (a, b) NOT IN ((1, 2)), "
    "(a, b) IS DISTINCT FROM (1, NULL::int) FROM (VALUES (1, NULL), (NULL, NULL), (1, 2), (0, NULL)) v(a, b)",
    "SELECT n FROM generate_series(1, 3) n",
    "SELECT to_char(TIMESTAMP '2026-03-04 05:06:07', 'YYYY-MM-DD HH24:MI:SS')",
    "SELECT date_trunc('month', TIMESTAMP '2026-03-04')",
    "SELECT '{\"a\": {\"b\": 1}}'::json -> 'a' ->> 'b', E'a\\tb', $$it's$$",
]


@pytest.mark.parametrize("query", SAME_AS_POSTGRESQL)
def test_the_same_text_gives_what_postgresql_gives(pg, postgres, query):
    def answer(connection):
        cursor = connection.execute(query)
        return [column.name for column in cursor.description], cursor.fetchall()

    with psycopg.connect(postgres.url("postgres")) as real:
        assert answer(pg) == answer(real)


def test_values_that_a_driver_writes_into_the_text_stay_whole(pg, sql, typed):
    cursor = psycopg.ClientCursor(pg)
    cursor.executemany(f"INSERT INTO t SELECT {', '.join(['%s'] * len(VALUES))}", typed)
    assert sql.stored() == typed


@pytest.mark.parametrize("number", ["1.23456789012345678901234E-7", "1E-30", "1E+5", "-0.5"])
def test_a_decimal_parameter_keeps_its_digits(pg, number):
    assert pg.execute("SELECT %t, %b", [Decimal(number)] * 2).fetchone() == (Decimal(number),) * 2
    both = [Decimal(number), None, Decimal(12)]
    assert pg.execute("SELECT %t, %b", [both] * 2).fetchone() == (both,) * 2


@pytest.mark.parametrize(
    "value", [Decimal(1) / 3**90, Decimal("1E+200"), [Decimal("1E+30"), Decimal("1E-30")]]
)
def test_a_decimal_parameter_that_would_be_rounded_is_refused(pg, value):
    with pytest.raises(errors.NumericValueOutOfRange, match="38 digits"):
        pg.execute("SELECT %s", [value])


def test_discarding_temporary_tables_leaves_prepared_statements(pg):
    pg.pgconn.prepare(b"kept", b"SELECT 1")
    pg.execute("CREATE TEMP TABLE t AS SELECT 1 AS a")
    assert pg.execute("DISCARD TEMP").statusmessage == "DISCARD TEMP"
    assert pg.pgconn.exec_prepared(b"kept", []).get_value(0, 0) == b"1"
    with pytest.raises(errors.UndefinedTable):
        pg.execute("FROM t")


def test_a_view_means_the_same_on_every_route(pg, sql):
    pg.execute("CREATE TABLE t AS SELECT 7 AS n; CREATE VIEW theirs AS SELECT n / 2 AS h FROM t")
    sql("CREATE VIEW ours AS SELECT n / 2 AS h FROM t")
    query = "SELECT a.h AS a, b.h AS b FROM theirs a, ours b"
    assert pg.execute(query).fetchall() == sql.rows(query) == [(3, 3.5)]


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("SELEC 1", errors.SyntaxError),
        ("SELECT * FROM nowhere", errors.UndefinedTable),
        ("SELECT nothing FROM t", errors.UndefinedColumn),
        ("SELECT nothing()", errors.UndefinedFunction),
        ("SELECT id / 0 FROM t", errors.DivisionByZero),
        ("SELECT 'x'::int", errors.InvalidTextRepresentation),
        ("INSERT INTO t VALUES (1)", errors.UniqueViolation),
        ("INSERT INTO t VALUES (NULL)", errors.NotNullViolation),
        ("CREATE TABLE t (a int)", errors.DuplicateTable),
        ("CREATE TABLE nowhere.t (a int)", errors.InvalidSchemaName),
        ("BEGIN READ ONLY; DELETE FROM t", errors.ReadOnlySqlTransaction),
        ("SET nothing = 1", errors.UndefinedObject),
        ("SELECT time '10:00:00 PM'", errors.InvalidTextRepresentation),
        ("SELECT timestamptz '2020-07-01 10:00:00 BST'", errors.InvalidTextRepresentation),
        ("SELECT now() > '01/02/03'", errors.DataError),
        ("INSERT INTO t VALUES ('20.5')", errors.InvalidTextRepresentation),
        ("SELECT '{}'::jsonb || '{}'::jsonb", errors.FeatureNotSupported),
        ("LISTEN x", errors.FeatureNotSupported),
        ("COPY t TO '/tmp/t.csv'", errors.FeatureNotSupported),
        (
            "SET statement_timeout = 50; SELECT sum(range) FROM range(100000000000)",
            errors.QueryCanceled,
        ),
    ],
)
def test_errors_have_their_sqlstate(pg, statement, error):
    pg.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    with pytest.raises(error):
        pg.execute(statement)


def test_transactions_are_those_of_the_driver(firn, pg, sql):
    pg.execute("CREATE TABLE t AS SELECT 0 AS n")
    with connect(firn, sql.ns, autocommit=False) as other:
        assert other.execute("UPDATE t SET n = n + 1").rowcount == 1
        with pytest.raises(errors.UndefinedTable), other.transaction():
            other.execute("SELECT * FROM nowhere")
        pg.execute("UPDATE t SET n = n + 10")
        with pytest.raises(errors.SerializationFailure):
            other.commit()
    with pytest.raises(errors.InvalidTextRepresentation):
        pg.cursor().executemany("INSERT INTO t VALUES (%s)", [["1"], ["x"]])
    assert sql.stored() == [(10,)]


@pytest.mark.parametrize("binary", [False, True])
def test_a_cursor_gives_its_rows_in_parts(pg, binary):
    with pg.transaction(), pg.cursor("c", binary=binary) as cursor:
        cursor.execute("SELECT range AS n FROM range(%s) ORDER BY n", [300_000])
        assert cursor.fetchmany(2) == [(0,), (1,)]
        cursor.scroll(99_998)
        assert pg.execute("SELECT 5").fetchone() == (5,)
        assert cursor.fetchall() == [(n,) for n in range(100_000, 300_000)]
    with pytest.raises(errors.InvalidCursorName):
        pg.execute("FETCH 1 FROM c")


def test_a_statement_can_be_cancelled(pg):
    timer = threading.Timer(0.5, pg.cancel_safe)
    timer.start()
    with pytest.raises(errors.QueryCanceled):
        pg.execute("SELECT sum(range) FROM range(1000000000000)")
    timer.join()
    assert pg.execute("SELECT 1").fetchone() == (1,)


def test_times_are_in_the_sessions_zone(pg):
    pg.execute(
        "SET TIME ZONE 'Europe/Oslo'; CREATE TABLE t AS SELECT '2026-07-01 00:30'::timestamptz AS ts"
    )
    moment, day = pg.execute("SELECT ts, ts::date FROM t WHERE ts::date = '2026-07-01'").fetchone()
    assert (moment.utcoffset(), day) == (timedelta(hours=2), date(2026, 7, 1))
    assert moment == datetime(2026, 6, 30, 22, 30, tzinfo=UTC)


def test_signing_in_takes_a_name_or_a_key_until_it_is_revoked(firn):
    user = new_user(firn)
    with connect(firn, user=user.name, password=user.keys["FIRN_SECRET_KEY"]) as connection:
        assert connection.execute("SELECT current_user").fetchone() == (user.name,)
        for name in (user.name, "nobody"):
            with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
                connect(firn, user=name, password="wrong")
        with pytest.raises(psycopg.OperationalError, match="table bucket"):
            connect(user, dbname="nowhere")
        firn.json("user", "remove", user.name)
        with pytest.raises(psycopg.OperationalError, match="revoked"):
            connection.execute("SELECT 1")
    assert (
        audit(firn, f"principal = '{user.name}' AND action = 'firn:Query'")[0]["door"] == "postgres"
    )


def test_over_tls_a_token_is_a_password(secure, authority, issuer):
    name = unique()
    tls = {"sslmode": "verify-ca", "sslrootcert": str(authority.file)}
    with connect(secure, user=name, password=issuer.token(name), **tls) as connection:
        assert connection.execute("SELECT current_user").fetchone() == (name,)
    with connect(secure, **tls) as connection:
        assert connection.pgconn.ssl_in_use
    with pytest.raises(psycopg.OperationalError, match="expired"):
        connect(secure, user=name, password=issuer.token(name, exp=int(time.time()) - 600), **tls)
    with pytest.raises(psycopg.OperationalError, match="only TLS"):
        connect(secure, sslmode="disable")


def test_a_limited_reader_sees_no_more_than_over_http(firn, sql):
    sql(
        "CREATE TABLE t AS FROM (VALUES (1, 'a', 'x'), (2, 'b', 'y')) v(id, pay, hidden); CREATE TABLE other (a INT)"
    )
    reader = user_with(
        firn, "read", f"{sql.ns}.t", "--rows", "id = 1", "--columns", "id,pay", "--mask", "pay=null"
    )
    with connect(reader, sql.ns) as pg:
        with pg.cursor().copy("COPY t TO STDOUT") as copy:
            assert list(copy.rows()) == [("1", None)]
        columns = "SELECT relname, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid ORDER BY attnum"
        assert pg.execute(columns).fetchall() == [("t", "id"), ("t", "pay")]
        sql("CREATE VIEW v AS SELECT * FROM t")
        firn.json("grant", reader.name, "read", f"{sql.ns}.v")
        assert pg.execute("SELECT * FROM v").fetchall() == [(1, None)]


def answer_to(server, data):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), timeout=20) as link:
        link.sendall(data)
        return link.recv(1000)


def packet(body):
    return struct.pack("!I", len(body) + 4) + body


@pytest.mark.parametrize(
    ("data", "state"),
    [
        (b"\0\0\0\1", b"08P01"),
        (b"\0\xff\xff\xff", b"54000"),
        (packet(b"\0\2\0\0"), b"0A000"),
        (packet(b"\0\3\0\0user\0ann"), b"08P01"),
        (packet(struct.pack("!I", 80877103)) + b"early", b"08P01"),
    ],
)
def test_a_malformed_start_gets_an_error_at_once(firn, data, state):
    assert b"SFATAL\0VFATAL\0C" + state in answer_to(firn, data)


def test_limits_are_refused_by_name(firn, pg):
    with pytest.raises(errors.ProgramLimitExceeded, match="100 cursors"):
        pg.execute(";".join(f"DECLARE c{i} CURSOR FOR SELECT 1" for i in range(101)))
    with pytest.raises(errors.ProgramLimitExceeded, match="16 MB"):
        pg.execute("SELECT %s", ["x" * 17_000_000])
    with connect(firn, options="-c idle_in_transaction_session_timeout=100") as idle:
        idle.execute("BEGIN")
        time.sleep(0.5)
        with pytest.raises(errors.IdleInTransactionSessionTimeout):
            idle.execute("SELECT 1")


def test_a_connection_that_ends_commits_nothing_and_a_stop_does_not_wait_for_it(start):
    with start() as server:
        sql = Sql(server)
        sql("CREATE TABLE t (id INT)")
        pg = connect(server, sql.ns, autocommit=False)
        pg.execute("INSERT INTO t VALUES (1)")
        server.stop()
        with pytest.raises(errors.AdminShutdown):
            pg.commit()
        server.start()
        assert sql.stored() == []
