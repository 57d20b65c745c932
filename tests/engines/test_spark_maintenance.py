"""Maintenance of what Spark and others wrote, with Spark as the judge."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crafted import commit_equality_delete
from engines.clients import add_catalog, clickhouse_csv, polars_rows, spark_settings, start_duckdb
from engines.test_spark import modes
from flows import more_rows, posting
from helpers import Rest, append_each, name_of, new_table, stored, unique, write_bytes
from proxy import Gate
from tools.harness import Firn, wait_for

pytestmark = pytest.mark.xdist_group("spark")

STRATEGIES = ["binpack", "sort", "z-order", "auto"]
EXPIRE_ALL = ("--set", "history.expire.max-snapshot-age-ms=1")


def files_of(sql, t):
    """The numbers of data files and of delete files."""
    return sql(f"SELECT count_if(content = 0), count_if(content > 0) FROM {t}.files")[0]


def write_with_spark(sql, t, version):
    rows = "SELECT id, concat('v', id % 7) v FROM range({}, {})"
    sql(f"CREATE TABLE {t} {modes(version, 'merge-on-read')} AS {rows.format(0, 40)}")
    sql(f"INSERT INTO {t} {rows.format(40, 60)}")
    sql(f"DELETE FROM {t} WHERE id % 9 = 0")
    sql(f"UPDATE {t} SET v = 'new' WHERE id % 10 = 1")


@pytest.mark.parametrize("writer", ["spark 2", "spark 3", "duckdb", "pyiceberg"])
def test_each_strategy_keeps_rows_and_row_ids_and_every_engine_reads_them(
    firn, sql, duck, ns, writer
):
    t = f"{ns}.t"
    if writer == "duckdb":
        duck(f"CREATE TABLE firn.{t} AS SELECT range id, 'v' || range % 7 v FROM range(40)")
        duck(f"INSERT INTO firn.{t} SELECT range, 'w' FROM range(40, 60)")
        duck(f"DELETE FROM firn.{t} WHERE id % 9 = 0")
        duck(f"UPDATE firn.{t} SET v = 'new' WHERE id % 10 = 1")
    elif writer == "pyiceberg":
        rows = pa.table({"id": range(60), "v": [f"v{i % 7}" for i in range(60)]})
        table = firn.catalog().create_table(t, rows.schema)
        table.append(rows[:40])
        table.append(rows[40:])
        table.delete("id in (0, 9, 18, 27, 36, 45, 54)")
    else:
        write_with_spark(sql, t, writer[-1])
    expected = sql(f"SELECT id, v FROM {t} ORDER BY id")
    assert len(expected) == 53

    def check_other_engines():
        assert duck(f"FROM firn.{t} ORDER BY id") == expected
        assert polars_rows(firn, t) == str(expected)
        csv = clickhouse_csv(firn, f"SELECT id, v FROM firn.`{t}` ORDER BY id")
        assert csv == "".join(f'{i},"{v}"\n' for i, v in expected)

    check_other_engines()
    lineage = ", _row_id, _last_updated_sequence_number" if writer == "spark 3" else ""
    query = f"SELECT id, v{lineage} FROM {t} ORDER BY id"
    before = sql(query)
    firn.json("table", "alter", t, "--sort-by", "v desc, id")
    firn.json("table", "tag", t, "written")
    for strategy in STRATEGIES:
        firn.json("table", "rollback", t, "written")
        firn.json("table", "alter", t, "--set", f"firn.compaction.strategy={strategy}")
        assert firn.maintain(t)["compact"]["state"] == "succeeded"
        assert (sql(query), files_of(sql, t)) == (before, (1, 0)), strategy
        if strategy in ("sort", "auto"):
            in_order = sorted(expected, key=lambda row: row[1], reverse=True)
            assert sql(f"SELECT id, v FROM {t} ORDER BY _pos") == in_order
    firn.json("table", "tag", t, "written", "--drop")
    firn.json("table", "alter", t, *EXPIRE_ALL)
    firn.maintain(t, "--grace", "0s")
    assert len(stored(firn, firn.catalog().load_table(t), "data/")) == 1
    check_other_engines()


EVERY_TYPE = """id, id % 2 = 0 flag, int(id) i, float(id / 3) f, double(id / 7) d, cast(id / 3 AS decimal(9, 2)) small,
    cast(-id * 1e20 AS decimal(38, 5)) large, date '1969-12-29' + int(id) day,
    timestamp '1969-12-31 23:59:58.123456' + make_interval(0, 0, 0, 0, 0, 0, id) ts,
    timestamp_ntz '2024-02-29 01:02:03' local, nullif(concat('é', id), 'é1') s, unhex(hex(id)) b,
    array(id, NULL) list, map(string(id), array(id)) m,
    if(id = 2, NULL, named_struct('x', id, 'y', named_struct('z', string(id)))) nested"""


@pytest.mark.parametrize("kind", ["parquet", "orc", "avro"])
def test_every_type_of_every_file_format_survives_schema_and_spec_changes(firn, sql, ns, kind):
    t = f"{ns}.t"
    rows = f"SELECT {EVERY_TYPE} FROM range({{}}, {{}})"
    properties = modes(2, "merge-on-read").replace("(", f"('write.format.default'='{kind}', ", 1)
    sql(f"CREATE TABLE {t} {properties} AS {rows.format(0, 6)}")
    sql(f"ALTER TABLE {t} ADD PARTITION FIELD flag")
    sql(f"INSERT INTO {t} {rows.format(6, 10)}")
    sql(f"INSERT INTO {t} {rows.format(10, 14)}")
    sql(f"DELETE FROM {t} WHERE id IN (4, 7)")
    for change in (
        "ALTER COLUMN i TYPE bigint",
        "ALTER COLUMN f TYPE double",
        "RENAME COLUMN s TO text",
        "DROP COLUMN d",
        "ADD COLUMN nested.w int",
    ):
        sql(f"ALTER TABLE {t} {change}")
    before = sql(f"SELECT * FROM {t} ORDER BY id")
    assert firn.maintain(t)["compact"]["state"] == "succeeded"
    assert sql(f"SELECT * FROM {t} ORDER BY id") == before
    assert sql(f"SELECT file_format, count(*) FROM {t}.files GROUP BY 1")[0][0] == "PARQUET"
    assert files_of(sql, t)[1] == 0


@pytest.mark.parametrize("shred", ["false", "true"])
def test_variants_defaults_and_lineage_of_an_upgraded_table(spark, firn, sql, ns, shred):
    t = f"{ns}.t"
    sql(f"CREATE TABLE {t} AS SELECT id FROM range(3)")
    sql(
        f"ALTER TABLE {t} SET TBLPROPERTIES ('format-version'='3', 'write.parquet.shred-variants'='{shred}')"
    )
    sql(f"ALTER TABLE {t} ADD COLUMN doc variant")
    iceberg = spark._jvm.org.apache.iceberg
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, f"firn.{t}")
    text = iceberg.types.Types.StringType.get()
    table.updateSchema().addColumn(
        "city", text, iceberg.expressions.Expressions.lit("Oslo")
    ).commit()
    docs = ['{"a": 1, "b": {"c": [1, 2.5, "x"]}}', '{"a": 2, "z": null}', '{"a": "text"}', "7"]
    for first in (3, 7):
        values = ", ".join(
            f"({first + i}, parse_json('{doc}'), 'Rome')" for i, doc in enumerate(docs)
        )
        sql(f"INSERT INTO {t} SELECT /*+ COALESCE(1) */ * FROM VALUES {values}")
    query = f"SELECT id, to_json(doc), city, _row_id, _last_updated_sequence_number FROM {t} ORDER BY id"
    before = sql(query)
    assert (before[0][2], len({row[3] for row in before})) == ("Oslo", 11)
    assert firn.maintain(t)["compact"]["files_out"] == 1
    assert sql(query) == before
    assert (
        firn.json("delete", t, "--where", "city = 'Oslo' AND id > 0")["details"]["rows_deleted"]
        == 2
    )
    assert sql(query) == [before[0], *before[3:]]


def test_an_equality_delete_during_a_compaction_stays_deleted(spark, sql, minio, tmp_path):
    flags = ("--storage", f"s3://lake/{unique()}", "--no-auto-maintenance")
    with (
        Gate(minio.url, b"/data/firn-") as gate,
        Firn(tmp_path, *flags, env=minio.env | {"AWS_ENDPOINT_URL": gate.url}) as server,
        start_duckdb(server, tmp_path) as duck,
        ThreadPoolExecutor() as pool,
    ):
        table = new_table(server)
        t, name = name_of(table), unique()
        add_catalog(spark, name, spark_settings(server))
        append_each(table, [1, 2, 3])
        compaction = pool.submit(server.maintain, t)
        assert gate.reached.wait(60)
        commit_equality_delete(Rest(server), table, [2, 4]).raise_for_status()
        append_each(table.refresh(), [4])
        gate.opened.set()
        assert compaction.result()["compact"]["files_in"] == 3

        for files in ((2, 1), (1, 0)):
            assert files_of(sql, f"{name}.{t}") == files
            assert sql(f"SELECT id FROM {name}.{t} ORDER BY id") == [(1,), (3,), (4,)]
            assert duck.execute(f"FROM firn.{t} ORDER BY id").fetchall() == [(1,), (3,), (4,)]
            server.maintain(t)


def test_one_puffin_file_serves_a_file_that_is_rewritten_and_one_that_is_not(firn, sql, ns):
    t = f"{ns}.t"
    sql(
        f"CREATE TABLE {t} {modes(3, 'merge-on-read')} AS SELECT /*+ COALESCE(1) */ id FROM range(10)"
    )
    sql(f"INSERT INTO {t} SELECT /*+ COALESCE(1) */ id FROM range(10, 20)")
    sql(f"DELETE FROM {t} WHERE id IN (1, 11)")
    assert sql(f"SELECT count(*), count(DISTINCT file_path) FROM {t}.delete_files") == [(2, 1)]
    firn.json("table", "alter", t, "--set", "write.delete.mode=copy-on-write")
    firn.json("delete", t, "--where", "id = 2")
    sql(f"CALL firn.system.compute_table_stats('{t}')")
    table = firn.catalog().load_table(t)
    firn.json("table", "alter", t, *EXPIRE_ALL)
    firn.maintain(t, "--only", "expire")
    firn.maintain(t, "--only", "sweep", "--grace", "0s")
    assert files_of(sql, t) == (2, 1)
    assert sql(f"SELECT id FROM {t} ORDER BY id") == [
        (i,) for i in range(20) if i not in (1, 2, 11)
    ]
    assert table.refresh().metadata.statistics[0].statistics_path in stored(firn, table)


def test_a_sweep_takes_only_the_stray_object(firn, sql, ns):
    t = f"{ns}.t"
    sql(
        f"CREATE TABLE {t} PARTITIONED BY (p) {modes(3, 'merge-on-read')} AS SELECT id, id % 2 p FROM range(10)"
    )
    sql(f"DELETE FROM {t} WHERE id = 4")
    sql(f"CALL firn.system.compute_table_stats('{t}')")
    sql(f"CALL firn.system.compute_partition_stats('{t}')")
    table = firn.catalog().load_table(t)
    before = stored(firn, table)
    write_bytes(table, f"{table.location()}/data/stray", b"x")
    assert firn.maintain(t, "--only", "sweep", "--grace", "0s")["sweep"]["files_in"] == 1
    assert stored(firn, table) == before


def test_a_lapsed_tag_takes_no_live_file_with_it(firn, sql, ns):
    t = f"{ns}.t"
    sql(f"CREATE TABLE {t} PARTITIONED BY (v) AS SELECT 'A' v")
    firn.json("table", "tag", t, "brief", "--keep-for", "1ms")
    sql(f"INSERT INTO {t} VALUES ('B'), ('C')")
    sql(f"DELETE FROM {t} WHERE v = 'B'")
    firn.json("table", "alter", t, *EXPIRE_ALL)
    assert firn.maintain(t, "--grace", "0s")["expire"]["details"]["refs_removed"] == ["brief"]
    assert sql(f"SELECT v FROM {t} ORDER BY v") == [("A",), ("C",)]
    assert len(stored(firn, firn.catalog().load_table(t), "data/")) == 2


def test_deletes_every_second_do_not_starve_compaction(spark, auto, sql):
    name = unique()
    add_catalog(spark, name, spark_settings(auto))
    sql(f"CREATE NAMESPACE {name}.{name}")
    t = f"{name}.{name}.t"
    sql(f"CREATE TABLE {t} {modes(2, 'merge-on-read')} AS SELECT id FROM range(0, 2000, 1, 200)")
    settings = ("writer-pause=1s", "max-delay=2s")
    auto.json(
        "table", "alter", f"{name}.t", *(f"--set=firn.compaction.{each}" for each in settings)
    )
    deleted = set()

    def delete_one_more():
        row = len(deleted) * 37 % 2000
        try:
            sql(f"DELETE FROM {t} WHERE id = {row}")
            deleted.add(row)
        except Exception as error:
            # Java refuses, in the client, a delete whose file has just been replaced.
            if "missing data files" not in str(error):
                raise
        return len(deleted) > 5 and auto.json("status", f"{name}.t")["data_files"] < 50

    wait_for(delete_one_more, "compaction", 120)
    assert {row for (row,) in sql(f"SELECT id FROM {t}")} == set(range(2000)) - deleted


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_spark_changes_rows_beside_a_stream_with_its_default_isolation(firn, sql, ns, mode):
    t = f"{ns}.t"
    sql(f"CREATE TABLE {t} {modes(2, mode)} AS SELECT id, 'old' v FROM range(5)")
    merge = (
        f"MERGE INTO {t} t USING (SELECT id, 'new' v FROM range({{}}, {{}})) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    )
    sql(merge.format(4, 6))  # A cold JVM may take longer to plan than a stream waits.
    with posting(firn, t, 1000) as acknowledged:
        for statement in (
            f"INSERT INTO {t} VALUES (9, 'old')",
            f"DELETE FROM {t} WHERE id = 0",
            merge.format(3, 7),
        ):
            more_rows(acknowledged)
            sql(statement)
        more_rows(acknowledged)
    changed = [(1, "old"), (2, "old"), *((i, "new") for i in range(3, 7)), (9, "old")]
    assert sql(f"SELECT * FROM {t} ORDER BY id") == changed + [(i, None) for i in acknowledged]


@pytest.mark.parametrize("version", [2, 3])
def test_java_reads_firns_statistics_and_firn_builds_on_javas(firn, spark, sql, ns, version):
    t, jvm = f"{ns}.t", spark._jvm
    rows = "SELECT id, concat('v', id % 70) v, id % 3 p FROM range({}, {})"
    options = f"PARTITIONED BY (p) {modes(version, 'merge-on-read')}"
    sql(f"CREATE TABLE {t} {options} AS {rows.format(0, 1000)}")
    sql(f"CALL firn.system.compute_table_stats('{t}')")
    sql(f"INSERT INTO {t} {rows.format(900, 1200)}")
    assert firn.maintain(t, "--only", "statistics")["statistics"]["records"] == 300
    sql(f"INSERT INTO {t} {rows.format(0, 1)}")
    sql(f"DELETE FROM {t} WHERE id = 4")

    # A value that the two had hashed differently would count twice.
    sql("SET spark.sql.cbo.enabled=true")
    try:
        sql(f"REFRESH TABLE {t}")
        plan = spark.table(t)._jdf.queryExecution().optimizedPlan()
        columns = [plan.stats().attributeStats().apply(plan.output().apply(i)) for i in range(3)]
        assert [each.distinctCount().get() for each in columns] == [1200, 70, 3]
    finally:
        sql("RESET spark.sql.cbo.enabled")

    firn.maintain(t, "--only", "statistics")
    table = jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, t)
    table.refresh()
    (path,) = (each.path() for each in table.statisticsFiles() if "firn-stats" in each.path())
    file = table.io().newInputFile(path)
    reader = jvm.org.apache.iceberg.puffin.Puffin.read(file).build()
    blob = reader.readAll(reader.fileMetadata().blobs()).iterator().next().second()
    shaded = jvm.org.apache.iceberg.shaded.org.apache.datasketches
    memory = shaded.memory.Memory.wrap(jvm.org.apache.iceberg.util.ByteBuffers.toByteArray(blob))
    assert shaded.theta.CompactSketch.wrap(memory).getEstimate() == 1200

    # Java adds the new commit to the figures in firn's file.
    sql(f"INSERT INTO {t} {rows.format(3, 4)}")
    ((uri,),) = sql(f"CALL firn.system.compute_partition_stats('{t}')")
    figures = pq.read_table(firn.local_path(uri), columns=["data_record_count"])
    assert sorted(figures[0].to_pylist()) == [433, 433, 436]
