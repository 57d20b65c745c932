"""Replicas, relocated tables and direct access, with Spark as the judge; and Spark's own cluster."""

import pytest

from engines.clients import SparkCluster, add_catalog, spark_settings
from engines.test_spark import modes
from engines.test_spark_maintenance import files_of
from governance import audit
from growth import MANUAL, add_peer, catch_up, offline_json, replication_of, storage_flags
from helpers import append_each, data_files, name_of, new_table, read_ids, unique
from proxy import Gate, StrictStore
from tools.harness import Firn, wait_for
from tools.setup_env import jars_folder

pytestmark = pytest.mark.xdist_group("spark")


def attach(spark, server):
    name = unique()
    add_catalog(spark, name, spark_settings(server))
    return name


def write_history(sql, t, version):
    rows = "SELECT id, concat('v', id % 7) v FROM range({}, {})"
    sql(
        f"CREATE TABLE {t} PARTITIONED BY (bucket(2, id)) {modes(version, 'merge-on-read')} AS {rows.format(0, 40)}"
    )
    sql(f"DELETE FROM {t} WHERE id % 9 = 0")
    sql(f"ALTER TABLE {t} CREATE TAG first")
    sql(f"ALTER TABLE {t} CREATE BRANCH side")
    sql(f"INSERT INTO {t}.branch_side {rows.format(40, 50)}")
    sql(f"UPDATE {t} SET v = 'new' WHERE id % 10 = 1")


def history(sql, t, version):
    columns = "id, v, _row_id, _last_updated_sequence_number" if version == 3 else "id, v"
    snapshots = [each for (each,) in sql(f"SELECT snapshot_id FROM {t}.snapshots")]
    return {
        at: sql(f"SELECT {columns} FROM {t} VERSION AS OF {at!r} ORDER BY id")
        for at in (*snapshots, "first", "side", "main")
    }


@pytest.mark.parametrize("version", [2, 3])
def test_a_replica_on_a_second_server(start, spark, sql, version):
    with (
        start("folder", MANUAL) as source,
        start("minio", MANUAL) as second,
        Gate(second.url, b"-deletes.") as gate,
    ):
        here, there = attach(spark, source), attach(spark, second)
        sql(f"CREATE NAMESPACE {here}.n")
        write_history(sql, f"{here}.n.t", version)
        source.json(
            "replica", "add", "n.t", "--to", f"{add_peer(source, second, gate.url)}/default"
        )
        assert gate.reached.wait(60)
        assert sql(f"SHOW TABLES IN {there}.n") == []
        source.kill()
        second.kill()
        gate.opened.set()
        source.start()
        replication_of(source, "n.t", "failed")
        second.start()
        catch_up(source, "n.t")

        sql(f"DELETE FROM {here}.n.t WHERE id % 5 = 0")
        source.maintain("n.t")
        sql(f"DELETE FROM {here}.n.t WHERE id = 2")
        catch_up(source, "n.t")
        expected = history(sql, f"{here}.n.t", version)
        assert len(expected) >= 10
        source.kill()
        assert history(sql, f"{there}.n.t", version) == expected
        assert second.run("verify", "n.t").returncode == 0

        second.json("replica", "promote", "n.t")
        sql(f"DELETE FROM {there}.n.t WHERE id = 3")
        second.maintain("n.t", "--grace", "0s")
        rows = [row[:2] for row in expected["main"] if row[0] != 3]
        assert sql(f"SELECT id, v FROM {there}.n.t ORDER BY id") == rows


def test_relocated_tables(minio, tmp_path, spark, sql):
    with Firn(tmp_path, MANUAL, env=minio.env) as server:
        tables = {version: f"{attach(spark, server)}.n.t{version}" for version in (2, 3)}
        server.catalog().create_namespace("n")
        for version, t in tables.items():
            write_history(sql, t, version)
        before = [history(sql, t, version) for version, t in tables.items()]
        server.stop()
        offline_json(server, "relocate", *storage_flags())
        server.start()
        assert [history(sql, t, version) for version, t in tables.items()] == before


@pytest.mark.parametrize(
    "way", [("--direct-s3",), ("--sts-role", "arn:aws:iam::0:role/r")], ids=["signed", "keys"]
)
def test_files_go_straight_to_the_store(minio, tmp_path, spark, sql, way):
    with StrictStore(minio.url) as store:
        env = minio.env | {"AWS_ENDPOINT_URL": store.url}
        with Firn(
            tmp_path, *storage_flags(), *way, MANUAL, "--log-level", "debug", env=env
        ) as server:
            t = f"{attach(spark, server)}.n.t"
            server.catalog().create_namespace("n")
            sql(f"CREATE TABLE {t} PARTITIONED BY (p) AS SELECT id, 'a b+%/é' p FROM range(3)")
            sql(f"INSERT INTO {t} VALUES (3, 'a b+%/é')")
            assert sql(f"SELECT sum(id) FROM {t}") == [(6,)]
            log = server.log.read_text()
            assert ("/iceberg/v1/config" in log, ".parquet" in log) == (True, False)
            server.maintain("n.t")
            assert (sql(f"SELECT sum(id) FROM {t}"), files_of(sql, t)) == ([(6,)], (1, 0))


def test_a_large_compaction_runs_on_a_standalone_cluster(tmp_path):
    with SparkCluster(tmp_path / "spark") as cluster:
        settings = {
            **cluster.settings,
            "spark.jars": ",".join(map(str, jars_folder("spark").glob("iceberg-*.jar"))),
        }
        flags = [
            "--spark-master",
            cluster.url,
            "--spark-home",
            cluster.home,
            "--spark-above",
            "2KB",
        ]
        flags += [word for each in settings.items() for word in ("--spark-conf", "=".join(each))]
        with Firn(tmp_path, MANUAL, *flags, env=cluster.env) as server:
            small, table = new_table(server), new_table(server)
            append_each(small, range(2))
            assert "spark" not in server.maintain(name_of(small))["compact"]["details"]

            append_each(table, range(8))
            wait_for(lambda: cluster.state().get("aliveworkers"), "the worker", 120)
            name = name_of(table)
            server.json("table", "alter", name, "--sort-by", "id desc")
            job = server.maintain(name, "--only", "compact")["compact"]
            assert (job["state"], job["files_in"], job["files_out"]) == ("succeeded", 8, 1)
            (application,) = wait_for(cluster.completed, "the application to end")
            assert job["details"]["spark"]["application_id"] == application["id"]
            assert table.refresh().current_snapshot().summary["engine-name"] == "spark"
            assert table.scan().to_arrow()["id"].to_pylist() == list(range(7, -1, -1))
            assert (len(data_files(table)), read_ids(small)) == (1, [0, 1])
            assert server.maintain(name, "--only", "compact")["compact"]["state"] == "skipped"

            used = audit(server, "principal LIKE 'firn:spark:%' AND table_id IS NOT NULL")
            assert len({each["table_id"] for each in used}) == 1
            assert [each["name"] for each in server.json("user", "list")["users"]] == ["root"]
