"""From SQLite to PostgreSQL, and from a folder to S3."""

import shutil

import pytest

from governance import audit, flip_byte, load, user_with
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
    data_files,
    ids,
    name_of,
    new_table,
    pending_append,
    read_ids,
    s3_error,
    split,
)
from test_recover import furnish, inventory
from tools.harness import Firn

pytestmark = pytest.mark.own_database


def test_migrate_keeps_everything(postgres, tmp_path):
    database = postgres.new_database()
    with Firn(tmp_path, MANUAL) as server:
        where = furnish(server)
        table, rest = new_table(server), Rest(server)
        body = pending_append(table, ids(1))
        assert rest.send("POST", rest.path_of(table), body).ok
        reader = user_with(server, "read", name_of(table))
        before, records = inventory(server, where), audit(server, "true")
        assert "stop it first" in offline(server, "migrate", "--db", database).stderr
        server.stop()
        assert (
            "firn migrate"
            in offline(server, "serve", "--listen", "127.0.0.1:0", "--db", database).stderr
        )
        assert offline_json(server, "migrate", "--db", database)["rows"] > 50
        assert not (server.data / "firn.db").exists()
        assert "PostgreSQL already" in offline(server, "migrate", "--db", database).stderr

        server.start()
        assert inventory(server, where) == before
        assert audit(server, "true")[: len(records)] == records
        assert rest.send("POST", rest.path_of(table), body).ok
        table.refresh().append(ids(2))
        assert server.maintain(name_of(table))["compact"]["state"] == "succeeded"
        assert reader.rows(f"FROM {name_of(table)} ORDER BY id") == [(1,), (2,)]
        assert server.json("verify", name_of(table))["details"]["files_without_checksum"] == 0

    with Firn(tmp_path / "second") as second:
        name = load(second)
    assert "holds a catalog already" in offline(second, "migrate", "--db", database).stderr
    assert offline_json(second, "sql", f"SELECT count(*) n FROM {name}") == [{"n": 4}]


def test_a_laptop_grows_into_two_servers(minio, postgres, tmp_path):
    storage, database = storage_flags(), postgres.new_database()
    with Firn(tmp_path, MANUAL, env=minio.env | MASTER_KEY) as server:
        furnish(server)
        table = new_table(server)
        name = name_of(table)
        table.append(ids(0, 1, 2))
        server.json("table", "tag", name, "first")
        table.refresh().append(ids(3))
        server.json("load", name, "-", "--mode", "upsert", "--key", "id", stdin="id\n1\n7\n")
        server.maintain(name)
        history = rows_by_snapshot(table.refresh())
        records = audit(server, "true")

    assert offline_json(server, "relocate", *storage)["tables"] >= 5
    assert "on S3 already" in offline(server, "relocate", *storage_flags()).stderr
    shutil.rmtree(server.data / "objects.relocated")
    offline_json(server, "migrate", "--db", database)
    server.start()
    with server, Firn(tmp_path / "second", MANUAL, "--db", database, env=server.env) as second:
        moved = second.catalog().load_table(name)
        assert moved.location().startswith(storage[1])
        assert (rows_by_snapshot(moved), moved.refs()) == (history, table.refs())
        moved.append(ids(8))
        server.maintain(name, "--grace", "0s")
        assert read_ids(moved) == [0, 1, 2, 3, 7, 8]
        assert audit(second, "true")[: len(records)] == records
        for each in (name, "ledgers.people"):
            assert second.run("verify", each).returncode == 0
        assert second.json("table", "describe", "ledgers.people")["locks"]
        second.json("table", "undrop", "ledgers.dropped")
        assert server.rows("SELECT count(*) FROM ledgers.dropped") == [(4,)]


def test_a_relocation_that_fails_changes_nothing_and_resumes(minio, tmp_path):
    storage = storage_flags()
    with Firn(tmp_path, MANUAL, env=minio.env) as server:
        table = new_table(server)
        append_each(table, range(5))
        path = server.local_path(data_files(table)[0].file_path)
        server.stop()
        flip_byte(path)
        result = offline(server, "relocate", *storage)
        assert (result.returncode, path.name in result.stderr) == (1, True)
        flip_byte(path)
        server.start()
        table.append(ids(5))
        server.stop()
        left = split(f"{storage[1]}/tables/{table.metadata.table_uuid}/data/erased-since")
        minio.s3.put_object(**left)
        shutil.copy(server.data / "firn.db", tmp_path)
        offline_json(server, "relocate", *storage)
        assert s3_error(minio.s3.head_object, **left)[0] == "404"
        # As if it had been cut off just before its end.
        (server.data / "objects.relocated").rename(server.data / "objects")
        assert offline_json(server, "relocate", *storage)["old_files"].endswith(".relocated")
        delete_sqlite(server)
        shutil.copy(tmp_path / "firn.db", server.data)
        assert "from before that" in offline(server, "status").stderr
        delete_sqlite(server)
        assert offline_json(server, "recover")["storage"].startswith(storage[1])
        server.start()
        assert read_ids(server.catalog().load_table(table.name())) == list(range(6))

    with Firn(tmp_path / "other", env=minio.env) as other:
        load(other)
    assert "holds another catalog" in offline(other, "relocate", *storage).stderr
