"""A project on dbt-postgres as it is published."""

import json
import shutil
import subprocess

import pytest

from engines.clients import add_catalog, spark_settings
from governance import user_with
from sql_clients import Sql
from tools.setup_env import ENGINES, dbt_folder

RAW = """CREATE SCHEMA raw;
    CREATE TABLE raw.orders (id BIGINT, email TEXT, country TEXT, amount DECIMAL(9, 2), updated_at TIMESTAMP);
    INSERT INTO raw.orders VALUES (1, 'Ann@x.org', 'no', 5, '2026-01-01'), (2, 'bob@x.org', 'pe', 7, '2026-01-01')"""
CHANGES = """UPDATE raw.orders SET amount = 6, updated_at = '2026-01-02' WHERE id = 1;
    INSERT INTO raw.orders VALUES (3, 'ann@x.org', 'no', 1, '2026-01-02')"""


@pytest.mark.xdist_group("spark")
def test_a_project_runs_twice_under_masks_and_spark_reads_it(start, spark, tmp_path):
    project = shutil.copytree(ENGINES / "dbt_project", tmp_path / "project")

    def dbt(*args):
        result = subprocess.run(
            [dbt_folder() / "bin/dbt", *args], cwd=project, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout

    with start() as server:
        sql = Sql(server, "marts")
        server.json("sql", "CREATE SCHEMA marts")
        sql(RAW)
        server.json("table", "annotate", "raw.orders", "--column-tag", "email:pii")
        analyst = Sql(user_with(server, "read", "--all", "--mask", "tag:pii=null"), "marts")
        (project / "profiles.yml").write_text(server.run("connect", "dbt").stdout)
        for changes in (CHANGES, "SELECT 1"):
            dbt("build")
            for model in ("orders", "customers", "by_merge", "by_delete_insert", "history"):
                assert analyst.rows(f"SELECT count(*) > 0, count(email) FROM {model}") == [
                    (True, 0)
                ]
            sql(changes)
        dbt("docs", "generate")
        described = json.loads((project / "target/catalog.json").read_text())["nodes"][
            "model.shop.customers"
        ]
        assert described["metadata"]["comment"] == "What each has spent"
        assert described["columns"]["email"]["comment"] == "In lower case"

        add_catalog(spark, "dbt", spark_settings(server))

        def in_spark(columns, table):
            return sorted(
                tuple(row)
                for row in spark.sql(f"SELECT {columns} FROM dbt.marts.{table}").collect()
            )

        assert in_spark("*", "customers") == [
            ("ann@x.org", "Norway", 7, 1),
            ("bob@x.org", "Perú, Lima", 7, 0),
        ]
        for table in ("by_merge", "by_delete_insert"):
            assert in_spark("id, amount", table) == [(1, 6), (2, 7), (3, 1)]
        versions = in_spark("id, amount, dbt_valid_to IS NULL", "history")
        assert versions == [(1, 5, False), (1, 6, True), (2, 7, True), (3, 1, True)]
