"""INSERT, UPDATE, DELETE and MERGE, and what they are sent with."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from flows import set_contract
from governance import audit, call_tool, user_with
from helpers import failure
from sql_clients import Sql, SqlError


@pytest.fixture
def sql(firn):
    return Sql(firn)


@pytest.fixture(params=[1, 2, 3])
def abc(request, sql):
    sql(f"""CREATE TABLE t (id BIGINT PRIMARY KEY, v TEXT DEFAULT NULL)
            WITH ("format-version" = {request.param})""")
    assert sql.changed("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')") == 3
    return sql


def test_each_statement_changes_the_rows_that_it_names(abc):
    assert abc.changed("UPDATE t SET v = upper(v) || id WHERE id > 1") == 2
    assert abc.changed("DELETE FROM t WHERE lower(v) = 'c3'") == 1
    assert abc.changed("INSERT INTO t (id) SELECT 7") == 1
    assert abc.changed("INSERT INTO t BY NAME SELECT 'h' AS v, 8 AS id") == 1
    assert abc.changed("UPDATE t SET v = s.v FROM (VALUES (7, 'g')) s(k, v) WHERE id = k") == 1
    assert abc.changed("DELETE FROM t USING (VALUES (8), (8)) s(k) WHERE id = k") == 1
    assert abc.changed("DELETE FROM t WHERE false") == 0
    assert abc.stored() == [(1, "a"), (2, "B2"), (7, "g")]
    abc("INSERT OVERWRITE t SELECT id * 10, v FROM t WHERE id < 7")
    assert abc.stored() == [(10, "a"), (20, "B2")]
    abc("TRUNCATE t")
    assert abc.stored() == []


def test_merge_takes_the_first_clause_that_holds(abc):
    merge = """MERGE INTO t USING (VALUES (1, 'x'), (2, NULL), (4, 'd'), (5, 'no')) s(id, v)
        ON t.id = s.id
        WHEN MATCHED AND s.v IS NULL THEN DELETE
        WHEN MATCHED THEN UPDATE SET v = t.v || s.v
        WHEN NOT MATCHED AND s.v = 'no' THEN DO NOTHING
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v)
        WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = 'lone'"""
    assert abc.changed(merge) == 4
    assert abc.stored() == [(1, "ax"), (3, "lone"), (4, "d")]


def test_on_conflict_updates_or_skips(abc):
    abc("INSERT INTO t VALUES (1, 'x'), (4, 'd') ON CONFLICT DO NOTHING")
    abc(
        "INSERT INTO t VALUES (2, 'y'), (5, 'e') ON CONFLICT (id) DO UPDATE SET v = v || excluded.v"
    )
    abc("INSERT OR REPLACE INTO t VALUES (3, 'z')")
    assert abc.stored() == [(1, "a"), (2, "by"), (3, "z"), (4, "d"), (5, "e")]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            "MERGE INTO t USING (VALUES (1), (1)) s(id) USING (id) WHEN MATCHED THEN UPDATE SET v = ''",
            "a second time",
        ),
        (
            "UPDATE t SET v = w FROM (VALUES (1, 'x'), (1, 'y')) s(k, w) WHERE id = k",
            "a second time",
        ),
        ("INSERT INTO t VALUES (4, 'd'), (1, 'again')", "key"),
        ("UPDATE t SET id = 1", "key"),
        ("INSERT INTO t VALUES (NULL, 'x')", "null"),
        ("INSERT INTO t VALUES ('x', 'x')", "convert"),
        ("INSERT INTO t VALUES (9)", "2 columns"),
        ("UPDATE t SET nothing = 1", "nothing"),
        ("DELETE FROM t RETURNING id", "RETURNING"),
        ("DELETE FROM t; SELECT 1 / 'x'", "statement 2"),
        ("BEGIN; DELETE FROM t", "no COMMIT"),
    ],
)
def test_a_refused_statement_changes_nothing(sql, statement, message):
    sql("CREATE TABLE t (id BIGINT PRIMARY KEY, v TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    with pytest.raises(SqlError, match=message):
        sql(statement)
    assert sql.stored() == [(1, "a"), (2, "b")]


def test_a_branch_changes_apart_from_main(abc):
    abc("""UPDATE "t@audit" SET v = 'x' WHERE id = 1; INSERT INTO "t@audit" VALUES (4, 'd')""")
    assert abc.stored(branch="audit") == [(1, "x"), (2, "b"), (3, "c"), (4, "d")]
    assert abc.stored() == [(1, "a"), (2, "b"), (3, "c")]


def test_an_updated_row_keeps_its_id_and_moves_to_its_partition(sql):
    sql("""CREATE TABLE t (id INT, day DATE) PARTITIONED BY (month(day)) WITH ("format-version" = 3);
           INSERT INTO t VALUES (1, '2026-01-05'), (2, '2026-02-05')""")
    before = sql.rows("SELECT id, _row_id FROM t ORDER BY id")
    sql("UPDATE t SET day = day + 60 WHERE id = 1")
    assert sql.rows("SELECT id, _row_id FROM t ORDER BY id") == before
    march = sql.table().scan(row_filter="day >= '2026-03-01'").to_arrow().to_pylist()
    assert march == [{"id": 1, "day": date(2026, 3, 6)}]


def test_parameters_are_values_and_never_sql(sql):
    sql("CREATE TABLE t (v TEXT, n DECIMAL(20, 2), at_ TIMESTAMPTZ, xs INT[])")
    text = "'); DROP TABLE t; --"
    sql(
        "INSERT INTO t VALUES (?, ?, ?, ?)",
        [text, "123456789012345678.25", "2026-01-02 03:04:00+01", [1]],
    )
    moment = datetime(2026, 1, 2, 2, 4, tzinfo=UTC)
    assert sql.stored() == [(text, Decimal("123456789012345678.25"), moment, [1])]
    assert sql.rows("SELECT count(*) FROM t WHERE v = $v", {"v": text}) == [(1,)]
    with pytest.raises(SqlError, match=r"\$v has no value"):
        sql("DELETE FROM t WHERE v = $v")
    done = sql.server.json("sql", f"DELETE FROM {sql.ns}.t WHERE v = $v", "--param", f"v={text}")
    assert done == {"command": "DELETE", "rows_changed": 1}


def test_lone_statements_that_race_all_count(sql):
    sql("CREATE TABLE t AS SELECT 0 AS n")
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: sql.changed("UPDATE t SET n = n + 1"), range(30))) == {1}
    assert sql.stored() == [(30,)]


def test_a_contract_holds(firn, sql):
    sql("CREATE TABLE t (id BIGINT, amount INT); INSERT INTO t VALUES (1, 5)")
    set_contract(firn, f"{sql.ns}.t", "key: id\nchecks:\n  - range: {column: amount, min: 0}\n")
    for statement in (
        "UPDATE t SET amount = -1",
        "INSERT INTO t VALUES (1, 6)",
        "ALTER TABLE t DROP amount",
    ):
        with pytest.raises(SqlError, match=r"contract|key"):
            sql(statement)
    assert sql.stored() == [(1, 5)]


def test_a_change_has_its_audit_record_and_lineage_and_can_be_undone(firn, sql):
    sql("CREATE TABLE s AS SELECT 'secret' AS v; CREATE TABLE t AS SELECT 'old' AS v")
    before = sql.table().current_snapshot().snapshot_id
    writer = user_with(firn, "write", "--namespace", sql.ns)
    Sql(writer, sql.ns)("INSERT OVERWRITE t FROM s WHERE v = 'secret'")
    records = audit(firn, f"principal = '{writer.name}'")
    after = sql.table().current_snapshot().snapshot_id
    assert after in [each["snapshot_id"] for each in records]
    assert "INSERT OVERWRITE t FROM s WHERE v = ?" in str(records)
    assert "secret" not in str(records)
    assert f"{sql.ns}.s" in firn.run("table", "lineage", f"{sql.ns}.t").stdout
    firn.json("table", "rollback", f"{sql.ns}.t", str(before))
    assert sql.stored() == [("old",)]


def test_what_is_to_read_only_does(firn, sql):
    sql("CREATE TABLE t AS SELECT 1 AS id")
    delete = f"DELETE FROM {sql.ns}.t"
    assert "only reads" in failure(firn, "sql", "--read-only", delete)
    assert "only reads" in failure(firn, "load", f"{sql.ns}.other", "--query", delete)
    assert "only reads" in call_tool(firn, "query", sql=delete)[1]
    with pytest.raises(SqlError, match="only reads"):
        sql(f"BEGIN READ WRITE; {delete}; COMMIT", read_only=True)
    assert sql.stored() == [(1,)]
    has_failed, text = call_tool(firn, "execute", sql=delete + " WHERE id = ?", parameters=[1])
    assert (has_failed, json.loads(text)["rows_changed"], sql.stored()) == (False, 1, [])


def test_the_command_line_keeps_a_transaction_between_statements(firn, sql):
    start = f"USE {sql.ns}; CREATE TABLE IF NOT EXISTS t (id INT); BEGIN; INSERT INTO t VALUES (1), (2);"
    result = firn.run("sql", stdin=start)
    assert (result.returncode, sql.stored()) == (1, [])
    assert "no COMMIT" in result.stderr
    result = firn.run("sql", stdin=start + "SELECT count(*) AS n FROM t; COMMIT;")
    assert result.stdout.split("\n") == [
        "SET",
        "CREATE TABLE",
        "BEGIN",
        "INSERT 2",
        "n",
        "-",
        "2",
        "COMMIT",
        "",
    ]
    assert sql.stored() == [(1,), (2,)]
