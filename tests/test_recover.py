"""The bucket is the truth: the catalog is rebuilt from it."""

import json
import os
import select
import shutil

import pytest
from pyiceberg.table import StaticTable

from governance import audit, load, new_user, send, user_with
from growth import (
    MANUAL,
    MASTER_KEY,
    delete_sqlite,
    offline,
    offline_json,
    rows_by_snapshot,
    storage_flags,
)
from helpers import (
    Rest,
    append_each,
    failure,
    ids,
    name_of,
    new_table,
    pending_append,
    read_ids,
    refusal,
    stored,
    unique,
)
from proxy import Gate
from test_access_matrix import VIEW_BODY
from tools.harness import Firn, wait_for
from tools.postgres import psql

pytestmark = pytest.mark.own_database

DENY = {"Effect": "Deny", "Principal": "*", "Action": "s3tables:DeleteTable", "Resource": "*"}


def furnish(server):
    """One of each thing that the catalog holds."""
    api, catalog = server.s3tables(), server.catalog()
    arn = api.create_table_bucket(name="other", tags={"team": 'é"\n'})["arn"]
    api.put_table_bucket_policy(tableBucketARN=arn, resourcePolicy=json.dumps({"Statement": DENY}))
    load(server, "far.t", "id\n1\n", "--bucket", "other")
    catalog.create_namespace(("ledgers", "below"), {"a": "b"})
    for name in ("people", "old_name", "dropped", "purged"):
        load(server, f"ledgers.{name}")
    catalog.rename_table("ledgers.old_name", ("ledgers", "below", "new name"))
    catalog.drop_table("ledgers.dropped")
    catalog.purge_table("ledgers.purged")
    server.json("erase", "ledgers.purged", "--dropped", "--yes")
    view = VIEW_BODY | {"name": "summary"}
    assert Rest(server).send("POST", "namespaces/ledgers/views", view).ok
    server.json("defaults", "--set", "firn.sweep.noncurrent-for=20d")
    server.json("table", "annotate", "ledgers.people", "--tag", "a=b", "--column-tag", "ssn:pii")
    server.json("table", "lock", "ledgers.people", "--until", "2100-01-01")
    server.json("group", "add", "staff")
    new_user(server, "--group", "staff", name="ann")
    server.json("grant", "staff", "read", "ledgers.people", "--rows", "owner = current_user()")
    where = {"namespace": "far", "name": "t", "tableBucketARN": arn}
    api.put_table_maintenance_configuration(
        **where, type="icebergCompaction", value={"status": "disabled"}
    )
    return where


def inventory(server, where):
    api, catalog = server.s3tables(), server.catalog()
    arn = where["tableBucketARN"]
    replies = [
        api.list_table_buckets(),
        api.list_tags_for_resource(resourceArn=arn),
        api.get_table_bucket_policy(tableBucketARN=arn),
        api.get_table_maintenance_configuration(**where),
    ]
    return [
        *(reply | {"ResponseMetadata": None} for reply in replies),
        catalog.load_namespace_properties(("ledgers", "below")),
        catalog.list_tables(("ledgers", "below")),
        Rest(server).send("GET", "namespaces/ledgers/views/summary").json(),
        server.json("table", "describe", "ledgers.people"),
        server.json("table", "list", "--dropped"),
        server.json("search", "salary"),
        server.json("defaults"),
        server.json("access", "list"),
        server.json("group", "list"),
        server.rows("FROM far.t", "--bucket", "other"),
    ]


@pytest.mark.parametrize("loss", ["SQLite", "the machine", "PostgreSQL"])
def test_the_database_is_deleted_right_after_a_commit(request, tmp_path, loss):
    flags, env, again = [MANUAL], {}, []
    if loss != "SQLite":
        again = list(storage_flags())
        flags, env = flags + again, request.getfixturevalue("minio").env
    if loss == "PostgreSQL":
        database = request.getfixturevalue("postgres").new_database()
        flags += ["--db", database]
    with Firn(tmp_path, *flags, env=env) as server:
        where = furnish(server)
        tables, rest = [new_table(server) for _ in range(3)], Rest(server)
        for table in tables:
            append_each(table, range(3))
        histories = [rows_by_snapshot(table) for table in tables]
        before = inventory(server, where)
        for table, body in [(each, pending_append(each, ids(3))) for each in tables]:
            assert rest.send("POST", rest.path_of(table), body).ok
        server.kill()
        if loss == "PostgreSQL":
            psql(database, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        elif loss == "SQLite":
            delete_sqlite(server)
        else:
            # The killed server's query processes may still be removing their own files.
            wait_for(
                lambda: shutil.rmtree(server.data, True) or not server.data.exists(), "the loss"
            )

        with pytest.raises(RuntimeError, match="run `firn recover --data"):
            server.start()
        if loss == "the machine":
            shutil.rmtree(server.data)
        report = offline_json(server, "recover", *again)
        assert (report["tables"], report["views"], report["problems"]) == (6, 1, [])
        server.start()

        assert inventory(server, where) == before
        for old, history in zip(tables, histories, strict=True):
            table = server.catalog().load_table(old.name())
            assert history.items() < rows_by_snapshot(table).items()
            table.append(ids(4))
            server.maintain(name_of(table), "--grace", "0s")
            assert read_ids(table) == [0, 1, 2, 3, 4]
            assert server.run("verify", name_of(table)).returncode == 0
        keys = server.json("user", "rotate", "ann")
        ann = server.with_keys(keys["access_key"], keys["secret_key"])
        assert ann.rows("SELECT id FROM ledgers.people ORDER BY id") == [(1,), (3,)]
        server.json("table", "undrop", "ledgers.dropped")
        assert server.rows("SELECT count(*) FROM ledgers.dropped") == [(4,)]
        assert audit(server, "true")


def test_a_rerun_after_a_recovery_skips_what_was_loaded(tmp_path):
    night = tmp_path / "night"
    night.mkdir()
    for i in range(60):
        (night / f"zebulon-{i}.csv").write_text(f"id\n{i}\n")
    with Firn(tmp_path) as server:
        load(server, "a.t", "id\n100\n")
        load(server, "a.t", "id\n101\n", "--mode", "overwrite")
        server.json("load", "a.t", night)
        load(server, "a.t", "id\n102\n")
        server.json("table", "alter", "a.t", "--set", "history.expire.max-snapshot-age-ms=1")
        server.maintain("a.t", "--only", "expire")
        load(server, "a.t", "id\n103\n")
        server.kill()
        delete_sqlite(server)
        offline_json(server, "recover")
        server.start()

        assert server.json("load", "a.t", night)["rows_added"] == 0
        for replaced_or_kept in (100, 102, 103):
            server.json("load", "a.t", "-", stdin=f"id\n{replaced_or_kept}\n")
        assert read_ids(server.catalog().load_table("a.t")) == [*range(60), *range(100, 104)]
        records = server.data.glob("objects/*/catalog/*")
        assert not any("zebulon" in path.read_text() for path in records)


@pytest.mark.parametrize("is_encrypted", [False, True])
def test_uploads_that_only_the_lost_database_knew_are_removed(tmp_path, is_encrypted):
    flags = [f"--encryption-key={tmp_path}/tables.key"] if is_encrypted else []
    with Firn(tmp_path, *flags) as server:
        bucket, _, folder = new_table(server).location().removeprefix("s3://").partition("/")
        s3, place = server.s3(), {"Bucket": bucket, "Key": f"{folder}/data/cut-off.parquet"}
        upload = s3.create_multipart_upload(**place)["UploadId"]
        s3.upload_part(**place, UploadId=upload, PartNumber=1, Body=b"personal data")
        server.stop()

        def parts():
            return [path for path in server.data.glob("objects/.work/**/*") if path.is_file()]

        offline_json(server, "recover")
        assert parts()
        delete_sqlite(server)
        offline_json(server, "recover")
        assert parts() == []


def test_the_records_hold_no_secret(tmp_path):
    with Firn(tmp_path) as server:
        user = new_user(server)
        text = "".join(path.read_text() for path in server.data.glob("objects/*/catalog/*"))
        assert user.name in text
        assert not any(key in text for key in (*user.keys.values(), *server.keys.values()))


def test_a_database_that_is_older_than_the_bucket_changes_nothing(tmp_path):
    with Firn(tmp_path) as server:
        table = new_table(server)
        table.append(ids(0))
        reader = user_with(server, "read", name_of(table))
        server.stop()
        backup = (server.data / "firn.db").read_bytes()
        server.start()
        append_each(table, (1, 2))
        later = load(server)
        server.json("revoke", reader.name, "read", name_of(table))
        server.stop()
        (server.data / "firn.db").write_bytes(backup)
        server.start()

        files, rest, name = stored(server, table), Rest(server), name_of(table)
        remedy = f"run `firn recover --data {server.data}`"
        assert remedy in server.log.read_text()
        assert (
            remedy
            in refusal(rest.commit(table, {"action": "set-properties", "updates": {"a": "b"}}))[1]
        )
        assert remedy in refusal(rest.send("DELETE", rest.path_of(table)))[1]
        assert remedy in failure(server, "maintain", name, "--grace", "0s")
        assert remedy in failure(server, "load", name, "-", stdin="id\n9\n")
        assert stored(server, table) == files
        assert read_ids(server.catalog().load_table(name)) == [0]
        assert remedy in failure(reader, "sql", f"FROM {name}")
        assert "firn_writable 0" in send(reader, "GET", "/metrics").text
        assert "stop it first" in offline(server, "recover").stderr

        server.stop()
        assert "Recovered 2 tables" in offline(server, "recover").stdout
        server.start()
        assert read_ids(server.catalog().load_table(name)) == [0, 1, 2]
        assert server.rows(f"SELECT count(*) FROM {later}") == [(4,)]
        assert server.json("access", "list")["grants"] == []
        assert send(reader, "GET", "/api/v1/whoami").status_code == 401


def test_postgres_is_restored_under_a_running_server(minio, postgres, tmp_path):
    database = postgres.new_database()
    with Firn(tmp_path, *storage_flags(), "--db", database, env=minio.env | MASTER_KEY) as server:
        name = load(server)
        psql(database, "UPDATE records SET issued = 1")
        wait_for(lambda: "firn recover" in server.log.read_text(), "the server to notice")
        assert "firn recover" in failure(server, "delete", name, "--where", "id = 1")


def test_where_two_commits_could_be_the_last_it_asks(minio, tmp_path):
    """Each of two commits stores its metadata file, and the server dies before it publishes."""
    with (
        Gate(minio.url, None) as gate,
        Firn(
            tmp_path, *storage_flags(), MANUAL, env=minio.env | {"AWS_ENDPOINT_URL": gate.url}
        ) as server,
    ):
        table = new_table(server)
        table.append(ids(0))
        bodies = [pending_append(table, ids(value)) for value in (1, 2)]
        folder = table.location().removeprefix("s3://lake/") + "/metadata/00002-"

        found = []

        def candidates():
            listing = minio.s3.list_objects_v2(Bucket="lake", Prefix=folder)
            return {f"s3://lake/{each['Key']}" for each in listing.get("Contents", [])}

        for body in bodies:
            rest = Rest(server)
            gate.marker = f"PUT /lake/{folder}".encode()
            gate.opened.clear()
            with pytest.raises(OSError, match="timed out"):
                rest.send("POST", rest.path_of(table), body, timeout=0.5)
            assert gate.reached.wait(60)
            server.kill()
            gate.opened.set()
            found.extend(wait_for(lambda: candidates() - set(found), "the metadata file"))
            gate.reached.clear()
            server.start()
        server.stop()
        delete_sqlite(server)

        asked = offline(server, "recover")
        assert asked.returncode == 1
        assert all(word in asked.stderr for word in ("--choose", name_of(table), *found))
        with pytest.raises(RuntimeError, match="firn recover"):
            server.start()
        assert offline_json(server, "recover", "--choose", found[1])["rolled_forward"] == [
            name_of(table)
        ]
        server.start()
        assert read_ids(server.catalog().load_table(table.name())) == [0, 2]


@pytest.mark.parametrize(("harm", "says"), [("cut", "is damaged"), ("removed", "is missing")])
def test_a_damaged_record_is_named(tmp_path, harm, says):
    with Firn(tmp_path) as server:
        for _ in range(3):
            server.catalog().create_namespace(unique())
    delete_sqlite(server)
    path = sorted(server.data.glob("objects/*/catalog/*"))[-2]
    whole = path.read_bytes()
    path.write_bytes(whole[:-9]) if harm == "cut" else path.unlink()
    result = offline(server, "recover")
    assert (result.returncode, path.name in result.stderr, says in result.stderr) == (1, True, True)
    path.write_bytes(whole)
    assert offline_json(server, "recover")["namespaces"] == 3


def test_old_records_are_condensed(tmp_path):
    with Firn(tmp_path) as server:
        rest = Rest(server)
        for i in range(700):
            assert rest.send("POST", "namespaces", {"namespace": [f"n{i}"]}).ok
            if i % 2:
                assert rest.send("DELETE", f"namespaces/n{i}").ok
        wait_for(lambda: len(list(server.data.glob("objects/*/catalog/*"))) < 900, "condensing")
        server.kill()
    delete_sqlite(server)
    assert offline_json(server, "recover")["namespaces"] == 350


def test_a_wrong_place_is_refused_and_not_remembered(minio, tmp_path):
    flags = storage_flags()
    with Firn(tmp_path, *flags, env=minio.env) as server:
        load(server)
    delete_sqlite(server)
    assert "holds no tables" in offline(server, "recover", data=tmp_path / "none").stderr
    assert "check --data and --storage" in offline(server, "recover", *storage_flags()).stderr
    assert offline_json(server, "recover", *flags)["tables"] == 1


def test_with_firn_stopped_pyiceberg_reads_from_minio(minio, tmp_path):
    flags = storage_flags()
    with Firn(tmp_path, *flags, MANUAL, env=minio.env) as server:
        table = new_table(server)
        append_each(table, range(4))
        server.json("delete", name_of(table), "--where", "id = 1")
        server.maintain(name_of(table))
        table.refresh().append(ids(4))

    # As docs/recovery.md says to find a table's metadata file.
    root = flags[1].removeprefix("s3://lake/")
    resources = {}
    for each in minio.s3.list_objects_v2(Bucket="lake", Prefix=f"{root}/catalog/")["Contents"]:
        _, *lines = minio.s3.get_object(Bucket="lake", Key=each["Key"])["Body"].iter_lines()
        resources |= {line["id"]: line for line in map(json.loads, lines)}
    (row,) = (row for each in resources.values() for row in each.get("tables", []))
    names = ("s3.endpoint", "s3.access-key-id", "s3.secret-access-key")
    alone = StaticTable.from_metadata(
        f"{flags[1]}/tables/{row['id']}/{row['metadata_path']}",
        dict(zip(names, minio.env.values(), strict=True)),
    )
    assert sorted(alone.scan().to_arrow()["id"].to_pylist()) == [0, 2, 3, 4]


def test_a_failover_that_loses_only_the_last_commit_stops_every_server(minio, postgres, tmp_path):
    database = postgres.new_database()
    flags, env = (*storage_flags(), "--db", database), minio.env | MASTER_KEY
    with (
        Firn(tmp_path / "a", *flags, env=env) as first,
        Firn(tmp_path / "b", *flags, env=env) as second,
    ):
        table = new_table(first)
        table.append(ids(1))
        path = table.metadata_location.removeprefix(table.location() + "/")
        table.append(ids(2))
        psql(database, f"UPDATE tables SET version = version - 1, metadata_path = '{path}'")
        assert "firn recover" in first.run("delete", name_of(table), "--where", "id = 1").stderr
        wait_for(lambda: "firn recover" in second.log.read_text(), "the other server to stop")
    offline_json(first, "recover")
    with first:
        first.start()
        assert read_ids(table) == [1, 2]


def test_a_missing_file_is_named_and_its_commit_comes_back_with_it(tmp_path):
    with Firn(tmp_path, MANUAL) as server:
        table = new_table(server)
        table.append(ids(1))
        server.stop()
        (records,) = server.data.glob("objects/*/catalog")
        shutil.copytree(records, tmp_path / "records")
        server.start()
        append_each(table, [2, 3])
        server.stop()
        shutil.rmtree(records)
        shutil.move(tmp_path / "records", records)
        delete_sqlite(server)
        files = sorted(server.data.rglob("*.parquet"), key=lambda path: path.stat().st_mtime)
        for path in (files[2], files[0]):
            path.rename(tmp_path / "away")
            result = offline(server, "recover")
            assert (result.returncode, path.name in result.stdout) == (1, True)
            (tmp_path / "away").rename(path)
            offline_json(server, "recover")
        server.start()
        assert read_ids(table) == [1, 2, 3]


def test_a_spark_job_and_its_keys_end_with_its_server(tmp_path):
    program = tmp_path / "spark/bin/spark-sql"
    program.parent.mkdir(parents=True)
    # As the JVM is, the process that holds this pipe open is a child of the script.
    os.mkfifo(pipe := tmp_path / "alive")
    program.write_text(f"#!/bin/sh\nsleep 60 > '{pipe}' &\nwait\n")
    program.chmod(0o700)
    with Firn(
        tmp_path,
        MANUAL,
        "--spark-master=local",
        f"--spark-home={tmp_path}/spark",
        "--spark-above=1",
    ) as server:
        table = new_table(server)
        append_each(table, range(4))
        space, name = table.name()
        send(server, "POST", f"/api/v1/buckets/default/namespaces/{space}/tables/{name}/maintain")
        wait_for(lambda: len(server.json("user", "list")["users"]) == 2, "the job's user")
        with pipe.open() as alive:
            server.kill()
            assert select.select([alive], [], [], 20)[0]
        server.start()
        assert len(server.json("user", "list")["users"]) == 1
