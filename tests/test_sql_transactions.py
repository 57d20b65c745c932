"""BEGIN to COMMIT: what others see, and what happens beside them."""

import pyarrow as pa
import pytest

from governance import files_holding, send, user_with
from sql_clients import ROUTE, Sql, SqlError
from tools.harness import wait_for


@pytest.fixture(params=[2, 3])
def sql(request, firn):
    sql = Sql(firn)
    sql(f'CREATE TABLE t (id BIGINT, n BIGINT) WITH ("format-version" = {request.param})')
    for first in (1, 3, 5):
        sql(f"INSERT INTO t VALUES ({first}, 0), ({first + 1}, 0)")
    return sql


def test_tables_and_their_definitions_change_in_one_commit(firn, sql):
    own = sql.in_session()
    own("BEGIN; CREATE TABLE new AS FROM t WHERE id < 3; UPDATE new SET n = 5 WHERE id = 1")
    own(
        "ALTER TABLE t ADD COLUMN v TEXT; INSERT INTO t VALUES (7, 7, 'x'); DELETE FROM t WHERE id < 6"
    )
    own("ALTER TABLE t RENAME TO old; ALTER TABLE new RENAME TO t; CREATE VIEW v AS FROM old")
    assert own.rows("FROM t ORDER BY id") == [(1, 5), (2, 0)]
    assert own.rows("FROM v ORDER BY id") == [(6, 0, None), (7, 7, "x")]
    assert (firn.catalog().list_tables(sql.ns), len(sql.stored())) == ([(sql.ns, "t")], 6)
    own("COMMIT")
    assert sql.stored() == [(1, 5), (2, 0)]
    assert sql.stored("old") == [(6, 0, None), (7, 7, "x")]
    assert len(sql.table().snapshots()) == 1


def test_of_two_that_change_a_row_the_second_fails_whole(sql):
    first, second = sql.in_session(), sql.in_session()
    first("BEGIN; UPDATE t SET n = n + 1 WHERE id = 1")
    second("BEGIN; CREATE TABLE other AS SELECT 1 AS a; UPDATE t SET n = n + 10 WHERE id = 1")
    first("COMMIT")
    with pytest.raises(SqlError, match="run the transaction again"):
        second("COMMIT")
    assert sql.stored()[0] == (1, 1)
    assert sql.server.catalog().list_tables(sql.ns) == [(sql.ns, "t")]


def test_a_compaction_and_an_append_fail_no_transaction(firn, sql):
    own = sql.in_session()
    own("BEGIN; UPDATE t SET n = 1 WHERE id IN (1, 4); DELETE FROM t WHERE id = 5")
    sql("DELETE FROM t WHERE id = 2")
    for id_ in (7, 8, 9):
        sql("INSERT INTO t VALUES (?, 0)", [id_])
    assert firn.maintain(f"{sql.ns}.t")["compact"]["state"] == "succeeded"
    own("COMMIT")
    assert sql.stored() == [(1, 1), (3, 0), (4, 1), (6, 0), (7, 0), (8, 0), (9, 0)]


def test_repeatable_read_sees_one_state_and_serializable_notices_another(sql):
    own = sql.in_session()
    own("BEGIN ISOLATION LEVEL SERIALIZABLE; CREATE TABLE total AS SELECT count(*) AS n FROM t")
    sql("DELETE FROM t WHERE id = 1")
    assert own.rows("SELECT count(*) FROM t") == [(6,)]
    with pytest.raises(SqlError, match="run the transaction again"):
        own("COMMIT")


def test_repeatable_read_sees_all_tables_at_one_moment(sql):
    sql("CREATE TABLE other AS SELECT 0::BIGINT AS n")
    own = sql.in_session()
    own("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t")
    sql("UPDATE t SET n = -10 WHERE id = 1; UPDATE other SET n = 10")
    assert own.rows("SELECT sum(n)::INT FROM (SELECT n FROM t UNION ALL FROM other)") == [(0,)]


def test_read_committed_sees_others_commits_but_never_half_of_one(sql):
    sql("CREATE TABLE a AS SELECT 50 AS n; CREATE TABLE b AS SELECT 50 AS n")
    total = "SELECT (SELECT sum(n) FROM a)::INT + (SELECT sum(n) FROM b)::INT"
    own = sql.in_session()
    own("BEGIN; INSERT INTO a VALUES (0)")
    sql("INSERT INTO b VALUES (1)")
    assert own.rows(total) == [(101,)]
    sql("UPDATE a SET n = n - 10; UPDATE b SET n = n + 10 WHERE n = 50")
    assert own.rows(total) == [(101,)]
    own("COMMIT")
    assert own.rows("SELECT n FROM a ORDER BY n") == [(0,), (40,)]


def test_a_failed_statement_fails_its_transaction_as_far_as_a_savepoint(sql):
    own = sql.in_session()
    own("BEGIN; DELETE FROM t WHERE id > 2; SAVEPOINT a; DELETE FROM t")
    with pytest.raises(SqlError, match="nowhere"):
        own("FROM nowhere")
    with pytest.raises(SqlError, match="ROLLBACK"):
        own("SELECT 1")
    own("ROLLBACK TO a; COMMIT")
    assert sql.stored() == [(1, 0), (2, 0)]


def test_what_is_rolled_back_or_temporary_leaves_no_file(firn):
    sql = Sql(firn)
    sql("""CREATE TABLE t (v TEXT) WITH ("write.parquet.compression-codec" = 'uncompressed')""")
    own = sql.in_session()
    own("CREATE TEMP TABLE scratch AS SELECT 'fleeting' AS v")
    own("BEGIN; INSERT INTO t FROM scratch")
    assert own.rows("FROM t") == [("fleeting",)]
    assert files_holding(firn.data / "objects", "fleeting")
    with pytest.raises(SqlError, match="scratch"):
        sql("FROM scratch")
    session = f"{ROUTE}/sessions/{own.options['session']}"
    assert send(user_with(firn, "admin", "--all"), "DELETE", session).status_code == 404
    assert send(firn, "DELETE", session).status_code == 204
    wait_for(lambda: not files_holding(firn.data / "objects", "fleeting"), "the files to go")


def test_a_grant_that_is_revoked_before_the_commit_stops_it(firn, sql):
    writer = user_with(firn, "write", "--namespace", sql.ns)
    own = Sql(writer, sql.ns).in_session()
    own("BEGIN; DELETE FROM t")
    firn.json("revoke", writer.name, "--namespace", sql.ns)
    with pytest.raises(SqlError, match="denied"):
        own("COMMIT")
    assert len(sql.stored()) == 6


def test_an_engine_that_rewrites_the_row_wins(firn):
    sql = Sql(firn)
    sql("CREATE TABLE t AS SELECT 1::BIGINT AS id")
    own = sql.in_session()
    own("BEGIN; UPDATE t SET id = 2")
    sql.table().overwrite(pa.table({"id": [9]}))
    with pytest.raises(SqlError, match="run the transaction again"):
        own("COMMIT")
    assert sql.stored() == [(9,)]
