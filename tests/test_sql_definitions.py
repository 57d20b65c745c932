"""CREATE, ALTER, COMMENT and DROP."""

import pytest

from governance import user_with
from helpers import failure, stored_types, unique
from sql_clients import Sql, SqlError

DEFINITION = """CREATE TABLE t (id BIGINT NOT NULL, "Odd name" DECIMAL(9, 2), ts TIMESTAMPTZ,
    xs TEXT[], m MAP(TEXT, INT), s STRUCT(a DOUBLE, b UUID))
    PARTITIONED BY (day(ts), bucket(4, id)) SORTED BY (id DESC) WITH ("write.x" = 'it''s')"""


@pytest.fixture
def sql(firn):
    return Sql(firn)


def shape(table):
    return str(table.schema()), str(table.spec()), str(table.sort_order()), table.properties


def test_show_create_table_makes_the_table_again(firn, sql):
    sql(DEFINITION + "; COMMENT ON TABLE t IS 'Orders'; COMMENT ON COLUMN t.id IS 'The key'")
    first = sql.table()
    assert [str(field.transform) for field in first.spec().fields] == ["day", "bucket[4]"]
    assert (first.properties["write.x"], first.properties["comment"]) == ("it's", "Orders")
    assert first.schema().find_field("id").doc == "The key"
    assert stored_types(firn, f"{sql.ns}.t")["Odd name"] == "decimal(9, 2)"
    [(statement,)] = sql.rows("SHOW CREATE TABLE t")
    sql("ALTER TABLE t RENAME TO old")
    sql(statement)
    assert shape(sql.table()) == shape(first)


def test_columns_change_under_the_rows(firn, sql):
    sql("CREATE TABLE t (id INT, a TEXT, b TEXT); INSERT INTO t VALUES (1, '10', 'x')")
    sql("ALTER TABLE t ADD COLUMN c INT, DROP COLUMN b")
    sql("ALTER TABLE t RENAME COLUMN a TO n")
    sql("ALTER TABLE t ALTER id TYPE BIGINT; ALTER TABLE t ALTER id SET NOT NULL")
    sql("ALTER TABLE t SET PARTITIONED BY (id); ALTER TABLE t SET SORTED BY (n)")
    sql("INSERT INTO t VALUES (2, '20', 5)")
    assert stored_types(firn, f"{sql.ns}.t") == {"id": "long", "n": "string", "c": "int"}
    assert sql.stored() == [(1, "10", None), (2, "20", 5)]
    with pytest.raises(SqlError, match="null"):
        sql("ALTER TABLE t ALTER c SET NOT NULL")


def test_replacing_a_table_keeps_its_history(firn, sql):
    sql("CREATE TABLE t AS SELECT 1 AS id")
    first = sql.table()
    sql("CREATE OR REPLACE TABLE t AS SELECT id + 1 AS id, 'x' AS v FROM t")
    assert (sql.stored(), sql.table().metadata.table_uuid) == (
        [(2, "x")],
        first.metadata.table_uuid,
    )
    assert sql.rows(f"FROM t AT (VERSION => {first.current_snapshot().snapshot_id})") == [(1,)]
    with pytest.raises(SqlError, match="already exists"):
        sql("CREATE TABLE t (a INT)")
    sql("CREATE TABLE IF NOT EXISTS t (a INT); DROP TABLE t; DROP TABLE IF EXISTS t")
    firn.json("table", "undrop", f"{sql.ns}.t")
    assert sql.stored() == [(2, "x")]


def test_a_view_is_an_iceberg_view(firn, sql):
    sql("CREATE TABLE t AS SELECT 7 AS id; CREATE VIEW v AS SELECT id / 2 AS half FROM t")
    assert firn.catalog().list_views(sql.ns) == [(sql.ns, "v")]
    assert firn.rows(f"FROM {sql.ns}.v") == [(3.5,)]
    sql("CREATE OR REPLACE VIEW v (twice) AS SELECT id * 2 FROM t; ALTER VIEW v RENAME TO w")
    assert sql("FROM w")["rows"] == [{"twice": 14}]
    for statement, message in (("DROP TABLE w", "view"), ("DELETE FROM w", "view")):
        with pytest.raises(SqlError, match=message):
            sql(statement)
    with pytest.raises(SqlError, match="not empty"):
        sql(f"DROP SCHEMA {sql.ns}")
    sql(f"DROP SCHEMA {sql.ns} CASCADE")
    assert (sql.ns,) not in firn.catalog().list_namespaces()


def test_a_tag_follows_its_column_into_a_new_table(firn, sql):
    sql("CREATE TABLE s AS SELECT 1 AS id, 'ann@x.org' AS email")
    firn.json("table", "annotate", f"{sql.ns}.s", "--column-tag", "email:pii")
    sql(
        "CREATE TABLE t AS WITH w AS (SELECT id, upper(email) AS e FROM s) SELECT id, e || '!' AS loud FROM w"
    )
    reader = user_with(firn, "read", "--namespace", sql.ns, "--mask", "tag:pii=null")
    assert Sql(reader, sql.ns).rows("FROM t") == [(1, None)]


def test_the_command_line_creates_and_renames(firn):
    name, other = f"{unique()}.t", unique()
    columns = ("--column", "id long not null", "--column", '"unit price" decimal(9,2)')
    firn.json("table", "create", name, *columns, "--partition-by", "bucket(4, id)")
    assert "already exists" in failure(firn, "table", "create", name, *columns)
    firn.catalog().create_namespace(other)
    firn.json("table", "rename", name, f"{other}.u")
    table = firn.catalog().load_table(f"{other}.u")
    assert [(f.name, f.required) for f in table.schema().fields] == [
        ("id", True),
        ("unit price", False),
    ]
    assert str(table.spec().fields[0].transform) == "bucket[4]"


def test_several_tables_go_together_or_not_at_all(firn, sql):
    sql("CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 1 AS n")
    with pytest.raises(SqlError, match="nowhere"):
        sql("DROP TABLE a, nowhere")
    sql("TRUNCATE a, b")
    assert (sql.stored("a"), sql.stored("b")) == ([], [])
    sql("DROP TABLE IF EXISTS a, nowhere, b")
    assert firn.catalog().list_tables(sql.ns) == []


@pytest.mark.parametrize(
    "statement",
    [
        "DROP SCHEMA IF EXISTS {ns}{end}",
        "DROP TABLE IF EXISTS {ns}.t{end}",
        "ALTER TABLE {ns}.t{end} ADD a INT",
    ],
)
def test_a_stranger_is_not_told_what_exists(firn, sql, statement):
    sql("CREATE TABLE t (id INT)")
    stranger = user_with(firn, "write", "--namespace", Sql(firn).ns)
    there, missing = (
        failure(stranger, "sql", statement.format(ns=sql.ns, end=end)) for end in ("", "_no")
    )
    assert there == missing.replace("_no", "")
