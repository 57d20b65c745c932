"""Streams that follow a real PostgreSQL, with PyIceberg as the judge."""

import datetime as dt
import shutil
import subprocess
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.exceptions import RESTError

from following import followed
from governance import audit, files_holding, send, user_with
from growth import delete_sqlite, offline_json
from helpers import failure, stored_types
from tools.harness import Firn, wait_for
from tools.postgres import Postgres, logical_postgres

ITEMS = "CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items VALUES (1, 'a'), (2, 'b')"
NOTES = "CREATE TABLE notes (id int PRIMARY KEY, text text); INSERT INTO notes VALUES (1, 'x')"
LONG = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 500) n)"


@pytest.fixture
def db(auto, logical):
    with followed(auto, logical) as database:
        yield database


@pytest.mark.parametrize("version", ["2", "3"])
def test_inserts_updates_deletes_and_truncates(db, version):
    db.sql(ITEMS, NOTES)
    db.follow("--format-version", version)
    db.assert_same("items", "notes")
    db.sql(
        "INSERT INTO items VALUES (3, E'tab\\there \\\\ \\n ü'), (4, NULL), (5, '')",
        "UPDATE items SET name = 'z' WHERE id = 1",
        "UPDATE items SET id = 20 WHERE id = 2",
        "DELETE FROM items WHERE id = 4",
        "INSERT INTO notes VALUES (2, 'y'); TRUNCATE notes; INSERT INTO notes VALUES (3, 'z')",
        "BEGIN; DELETE FROM items; ROLLBACK",
    )
    db.assert_same("items", "notes")
    assert (db.copies("items"), db.copies("notes")) == (1, 1)
    assert "the database 127.0.0.1" in db.server.run("table", "lineage", db.table("items")).stdout


def test_types_are_exact_in_the_copy_and_in_the_log(db):
    utc = dt.UTC
    cases = {
        "bool": ("true", "boolean", True),
        "int2": ("-32768", "int", -32768),
        "int8": ("9223372036854775807", "long", 2**63 - 1),
        "float4": ("0.5", "float", 0.5),
        "float8": ("0.1", "double", 0.1),
        "numeric(38, 9)": (
            "-12345678901234567890123456789.123456789",
            "decimal(38, 9)",
            Decimal("-12345678901234567890123456789.123456789"),
        ),
        "numeric": ("1.25", "decimal(38, 18)", Decimal("1.25")),
        "char(3)": ("'a'", "string", "a  "),
        "bytea": ("'\\x00ff'", "binary", b"\x00\xff"),
        "uuid": (f"'{uuid.UUID(int=7)}'", "uuid", uuid.UUID(int=7)),
        "date": ("'infinity'", "date", dt.date.max),
        "time": ("'23:59:59.999999'", "time", dt.time.max),
        "timestamp": ("'-infinity'", "timestamp", dt.datetime.min),
        "timestamptz": (
            "'1969-12-31 23:00:00.5+02'",
            "timestamptz",
            dt.datetime(1969, 12, 31, 21, 0, 0, 500000, utc),
        ),
        "interval": ("'1 mon 2 days 3 s'", "string", "1 mon 2 days 00:00:03"),
        "jsonb": ("""'{"a": [1.10]}'""", "string", '{"a": [1.10]}'),
        "mood": ("'glad'", "string", "glad"),
        "price": ("9.5", "decimal(6, 2)", Decimal("9.50")),
        "int[]": ("'{1,NULL}'", "list<int>", [1, None]),
        "text[]": (
            """ARRAY['a,"b', 'NULL', '', NULL]""",
            "list<string>",
            ['a,"b', "NULL", "", None],
        ),
        "mood[]": ("'{sad}'", "list<string>", ["sad"]),
    }
    columns = ", ".join(f"c{i} {kind}" for i, kind in enumerate(cases))
    values = ", ".join(value for value, _, _ in cases.values())
    db.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(6, 2)",
        f"CREATE TABLE t (id int PRIMARY KEY, {columns}); INSERT INTO t VALUES (1, {values})",
    )
    db.follow()
    db.sql(f"INSERT INTO t VALUES (2, {values})", "INSERT INTO t VALUES (3)")
    db.settle()
    types = list(stored_types(db.server, db.table("t")).values())
    assert types[1:] == [kind for _, kind, _ in cases.values()]
    row = tuple(value for _, _, value in cases.values())
    assert db.rows("t") == [(1, *row), (2, *row), (3, *[None] * len(cases))]


def test_a_value_that_does_not_fit_stops_its_table_until_it_is_copied_as_text(db):
    db.sql(NOTES, "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 1.5)")
    db.follow()
    db.sql("INSERT INTO t VALUES (2, 'NaN')", "INSERT INTO notes VALUES (2, 'y')")
    assert "'n'" in db.await_state("t", "stopped")
    db.assert_same("notes")
    assert "stream" in db.problems("t")
    db.server.json("stream", "resume", db.name)
    db.settle()
    assert db.rows("t") == [(1, "1.5"), (2, "NaN")]


def test_large_values_that_an_update_leaves_alone(db):
    db.sql(
        "CREATE TABLE t (id int PRIMARY KEY, n int, body text)",
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        f"INSERT INTO t SELECT id, 0, id || {LONG} FROM generate_series(1, 4) id",
    )
    db.follow()
    db.sql(
        "UPDATE t SET n = 1 WHERE id = 1",
        "UPDATE t SET id = 12 WHERE id = 2; UPDATE t SET id = 2 WHERE id = 3; UPDATE t SET id = 3 WHERE id = 12",
        f"INSERT INTO t VALUES (5, 0, {LONG}); UPDATE t SET id = 6, n = 2 WHERE id = 5",
    )
    db.assert_same("t")
    assert db.copies("t") == 1


def test_partitions_and_other_keys(db):
    db.sql(
        "CREATE TABLE t (id int, part int, note text, PRIMARY KEY (id, part)) PARTITION BY LIST (part)",
        "CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1)",
        (
            "CREATE TABLE t2 (note text, part int NOT NULL, id int NOT NULL); "
            "ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)"
        ),
        "INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')",
        "CREATE TABLE u (code text NOT NULL, n int); CREATE UNIQUE INDEX by_code ON u (code)",
        "ALTER TABLE u REPLICA IDENTITY USING INDEX by_code; INSERT INTO u VALUES ('a', 1)",
    )
    db.follow()
    assert db.states() == {"t": "following", "u": "following"}
    db.sql("UPDATE t SET part = 2 WHERE id = 1", "UPDATE u SET code = 'b'")
    db.sql("CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3); INSERT INTO t VALUES (3, 3, 'c')")
    db.assert_same("t", "u")
    db.sql("DROP TABLE t2")
    db.assert_same("t")


def test_columns_are_added_renamed_widened_and_dropped(db):
    db.sql(ITEMS)
    db.follow()
    name = db.table("items")
    db.server.json("table", "annotate", name, "--column-tag", "name:pii")
    for change in (
        "ALTER TABLE items ADD n int; INSERT INTO items VALUES (3, 'c', 7)",
        "ALTER TABLE items RENAME name TO title",
        "ALTER TABLE items ADD gone int",
        "ALTER TABLE items DROP gone; UPDATE items SET n = 1 WHERE id = 1",
    ):
        db.sql(change)
        db.await_columns("items")
        db.assert_same("items")
    assert db.copies("items") == 1
    for change in (
        "ALTER TABLE items ADD kind text DEFAULT 'plain'",
        "ALTER TABLE items ALTER n TYPE bigint; UPDATE items SET n = 1e12 WHERE id = 2",
        "ALTER TABLE items ALTER n TYPE bigint USING n * 2",
    ):
        db.sql(change)
        db.assert_same("items")
    assert stored_types(db.server, name) == {
        "id": "int",
        "title": "string",
        "n": "long",
        "kind": "string",
    }
    (found,) = [
        each
        for each in db.server.json("search", "--tag", "pii")["tables"]
        if db.name in each["namespace"]
    ]
    assert [each["name"] for each in found["columns"]] == ["title"]


PARTED = (
    "CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);"
    "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 'a')"
)
NEW_PART = (
    "CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO t VALUES (11, 'b')"
)
MOODS = (
    "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, mood mood, more mood[])"
)
MOOD_STEPS = ("ALTER TYPE mood ADD VALUE 'typo'", "ALTER TYPE mood RENAME VALUE 'typo' TO 'glad'")


@pytest.mark.parametrize(
    ("first", "steps", "copies"),
    [
        (
            PARTED,
            [
                "ALTER TABLE t DETACH PARTITION t1; UPDATE t1 SET note = 'z'; ALTER TABLE t ATTACH PARTITION t1 DEFAULT"
            ],
            2,
        ),
        (PARTED, [NEW_PART], 1),
        (PARTED, [NEW_PART, "DROP TABLE t2"], 2),
        (PARTED, [NEW_PART, "ALTER TABLE t DETACH PARTITION t2"], 2),
        (PARTED, [NEW_PART, "TRUNCATE t2"], 2),
        (MOODS, [MOOD_STEPS[0], "INSERT INTO t VALUES (1, 'typo', '{typo,NULL}')"], 1),
        (MOODS, [MOOD_STEPS[0], "INSERT INTO t VALUES (1, 'typo')", MOOD_STEPS[1]], 2),
        (MOODS, [MOOD_STEPS[0], "INSERT INTO t VALUES (1, NULL, '{typo}')", MOOD_STEPS[1]], 2),
        (
            "CREATE TYPE pair AS (a int); CREATE TABLE t (id int PRIMARY KEY, p pair); INSERT INTO t VALUES (1, '(1)')",
            ["ALTER TYPE pair ADD ATTRIBUTE b int"],
            2,
        ),
        (
            "CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)",
            [
                "ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 2);"
                "DELETE FROM t WHERE n = 2; ALTER TABLE t ADD PRIMARY KEY (id)"
            ],
            2,
        ),
    ],
)
def test_what_the_log_does_not_tell_is_noticed(db, first, steps, copies):
    db.sql(first)
    db.follow()
    db.server.json("stream", "pause", db.name)
    db.sql(*steps)
    db.server.json("stream", "resume", db.name)
    db.settle()
    assert (db.states()["t"], db.copies("t")) == ("following", copies)


def test_infinite_keys_and_generated_columns(db):
    db.sql(
        "CREATE TABLE t (day date PRIMARY KEY, n int DEFAULT 1, kept int GENERATED ALWAYS AS (n * 2) STORED,"
        " shown int GENERATED ALWAYS AS (n * 3) VIRTUAL)",
        "INSERT INTO t VALUES ('9999-12-31'), ('infinity')",
    )
    db.follow()
    assert db.rows("t") == [("9999-12-31", 1, 2), ("infinity", 1, 2)]
    assert wait_for(lambda: db.shown()["left_out"], "the column")[0]["source"] == "public.t.shown"


def test_a_change_that_cannot_follow_stops_one_table_which_holds_no_log(db):
    db.sql(ITEMS, NOTES)
    db.follow()
    db.sql("ALTER TABLE items ALTER name TYPE int USING length(name)")
    assert "'name'" in db.await_state("items", "stopped")
    db.sql("UPDATE items SET name = 9", "INSERT INTO notes VALUES (2, 'y')")
    await_slot(db)
    assert db.rows("items") == [(1, "a"), (2, "b")]
    assert "firn stream resume" in db.server.run("status", db.table("items")).stdout
    db.server.json("stream", "resume", db.name)
    db.assert_same("items", "notes")


def await_slot(db):
    ((position,),) = db.sql("SELECT pg_current_wal_lsn()::text")
    passed = (
        f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots "
        "WHERE database = current_database() AND NOT temporary"
    )
    wait_for(lambda: db.sql(passed) == [(True,)], "the slot to move")


def test_the_choice_of_tables_and_columns(db):
    db.sql(ITEMS, NOTES, "CREATE SCHEMA sales; CREATE TABLE sales.log (line text)")
    added = db.follow("--tables", "items(id), sales.*")
    assert [each["source"] for each in added["left_out"]] == ["sales.log"]
    assert "max_slot_wal_keep_size" in added["notices"][0]
    db.sql(
        "INSERT INTO sales.log VALUES ('a'); UPDATE sales.log SET line = 'b'",
        "CREATE TABLE sales.orders (id int PRIMARY KEY); INSERT INTO sales.orders VALUES (5)",
        "INSERT INTO items VALUES (3, 'c')",
    )
    db.await_state("sales_orders", "following")
    db.settle()
    assert (db.rows("items"), db.rows("sales_orders")) == ([(1,), (2,), (3,)], [(5,)])
    assert list(db.states()) == ["items", "sales_orders"]
    assert db.sql("SELECT puballtables FROM pg_publication") == [(False,)]
    db.sql("CREATE TABLE other (n int); INSERT INTO other SELECT generate_series(1, 1000)")
    await_slot(db)


def test_it_names_what_to_change_and_leaves_nothing_behind(db, postgres):
    db.sql(ITEMS, "CREATE TABLE log (line text)", f"CREATE ROLE {db.name} LOGIN")
    db.sql(f"CREATE DATABASE {db.name} TEMPLATE template0 ENCODING 'SQL_ASCII'")
    plain = db.url.replace("//firn@", f"//{db.name}@")
    for url, flags, words in (
        (postgres.new_database(), (), "wal_level"),
        (plain, (), "REPLICATION"),
        (db.postgres.url(db.name), (), "SQL_ASCII"),
        (db.url, ("--tables", "log"), "primary key"),
        (db.url, ("--tables", "nope"), "no table public.nope"),
        (db.url, ("--tables", "items(name)"), "key"),
        ("postgresql://a:secret@127.0.0.1:1/x", (), "cannot reach"),
        ("secret", (), "postgresql://"),
    ):
        said = failure(db.server, "stream", "add", db.name, db.name, "--postgres", url, *flags)
        assert (words in said, "secret" in said) == (True, False), said
    db.sql(f"ALTER ROLE {db.name} REPLICATION")
    assert "GRANT CREATE" in failure(db.server, *db.command()[:-1], plain)
    assert (db.slots(), db.sql("SELECT pubname FROM pg_publication")) == ([], [])
    assert (db.name,) not in db.server.catalog().list_namespaces()


def test_other_writers_are_refused_until_the_stream_is_removed(db):
    db.sql(ITEMS)
    db.follow()
    name = db.table("items")
    assert "follows" in failure(db.server, "sql", f"DELETE FROM {name}")
    assert "follows" in failure(db.server, "table", "alter", name, "--drop-column", "name")
    table = db.server.catalog().load_table(name)
    with pytest.raises(RESTError, match="follows"):
        table.append(pa.Table.from_pylist([{"id": 9}], table.schema().as_arrow()))
    expiry = ("--set", "firn.record-expiry.max-age=1d")
    assert "follows" in failure(db.server, "table", "alter", name, *expiry)
    assert len(db.slots()) == 1
    db.server.json("stream", "remove", db.name)
    assert (db.slots(), db.sql("SELECT pubname FROM pg_publication")) == ([], [])
    db.server.json("sql", f"DELETE FROM {name} WHERE id = 1")
    assert db.rows("items") == [(2, "b")]


def test_a_rollback_stops_the_table_and_resuming_copies_it(db):
    db.sql(ITEMS, NOTES)
    db.follow()
    name = db.table("items")
    first = db.server.catalog().load_table(name).current_snapshot().snapshot_id
    db.sql("DELETE FROM items")
    db.settle()
    assert (
        "stream resume"
        in db.server.json("table", "rollback", name, "--to", str(first))["notices"][-1]
    )
    db.sql("INSERT INTO items VALUES (3, 'c'); INSERT INTO notes VALUES (2, 'y')")
    db.assert_same("notes")
    db.server.json("stream", "pause", db.name)
    db.server.json("stream", "resume", db.name)
    assert (db.states()["items"], db.rows("items")) == ("stopped", [(1, "a"), (2, "b")])
    db.server.json("stream", "resume", db.name)
    db.assert_same("items")
    db.server.json("stream", "resume", db.name, "--tables", "notes")
    db.assert_same("notes")
    assert (db.copies("items"), db.copies("notes")) == (2, 2)


def test_erase_works_and_verify_sees_what_differs(db):
    mark = uuid.uuid4().hex
    db.sql(ITEMS, f"UPDATE items SET name = '{mark}' WHERE id = 1")
    db.follow()
    db.server.json("erase", db.table("items"), "--where", "id = 1", "--yes")
    assert files_holding(db.server.data, mark) == []
    db.sql("INSERT INTO items VALUES (3, 'c')")
    result = db.server.run("stream", "verify", db.name)
    assert (result.returncode, "differs" in result.stdout) == (1, True)
    db.sql("ALTER TABLE items ADD n int DEFAULT 1")
    assert "erased" in db.await_state("items", "stopped")
    assert db.server.json("stream", "resume", db.name)["tables"][0]["state"] == "stopped"
    db.sql("DELETE FROM items WHERE id = 1")
    db.server.json("stream", "resume", db.name, "--tables", "items")
    db.assert_same("items")
    # The log has no word of what is changed while the table is not published.
    ((publication,),) = db.sql("SELECT pubname FROM pg_publication")
    db.sql(f"ALTER PUBLICATION {publication} DROP TABLE items", "UPDATE items SET name = 'z'")
    wait_for(lambda: db.states()["items"] == "stopped" or db.copies("items") > 2, "it to notice")


def test_a_lost_slot_is_noticed(db):
    db.sql(ITEMS)
    db.follow()
    db.server.json("stream", "pause", db.name)
    drop = (
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
        "WHERE database = current_database() AND NOT active AND NOT temporary"
    )
    wait_for(lambda: db.sql(drop), "the slot to be free")
    db.sql("INSERT INTO items VALUES (3, 'c')")
    db.server.json("stream", "resume", db.name)
    assert "slot" in db.await_state("items", "stopped")
    assert len(db.rows("items")) == 2
    db.server.json("stream", "resume", db.name)
    db.assert_same("items")


def test_the_password_and_other_tables_stay_hidden(db):
    db.sql(ITEMS, NOTES)
    secret = uuid.uuid4().hex
    db.follow("--set", f"password={secret}")
    assert files_holding(db.server.data, secret) == []
    reader = user_with(db.server, "read", db.table("items"))
    (shown,) = reader.json("stream", "list")["streams"]
    assert [each["source"] for each in shown["tables"]] == ["public.items"]
    assert "is denied" in failure(reader, "stream", "pause", db.name)
    assert audit(db.server, f"detail LIKE '%{db.name}%' AND action = 'firn:ManageStreams'")
    metrics = send(db.server, "GET", "/metrics").text
    assert (
        f'firn_table_source_retained_bytes{{bucket="default",table="{db.table("items")}"}}'
        in metrics
    )


def test_a_transaction_larger_than_memory_and_a_copy_that_is_interrupted(start, logical):
    with start("folder", "--memory", "64MB") as server, followed(server, logical) as db:
        db.sql(
            "CREATE TABLE t (id int PRIMARY KEY, body text)",
            "INSERT INTO t SELECT n, repeat(md5(n::text), 12) FROM generate_series(1, 400000) n",
        )
        server.json(*db.command())
        wait_for(
            lambda: (
                (db.shown()["tables"][0]["copied"] or {}).get("parts_done")
                or db.states()["t"] == "following"
            ),
            "a part",
        )
        server.kill()
        db.sql("DELETE FROM t WHERE id % 1000 = 0")
        server.start()
        db.settle()
        db.sql("UPDATE t SET body = upper(body)")
        db.settle()
        sums = "SELECT count(*), sum(id), sum(ascii(body)) FROM {}"
        assert [tuple(map(int, server.rows(sums.format(db.table("t")))[0]))] == db.sql(
            sums.format("t")
        )
        assert server.peak_memory() < 300 << 20


def test_it_will_not_be_a_synchronous_standby(auto):
    settings = {"synchronous_standby_names": "*", "synchronous_commit": "local"}
    with Postgres(wal_level="logical", **settings) as postgres, followed(auto, postgres) as db:
        assert "synchronous_standby_names" in failure(auto, *db.command())


def test_the_source_is_away_for_a_while(auto):
    with logical_postgres() as postgres, followed(auto, postgres) as db:
        db.sql(ITEMS)
        db.follow()
        postgres.crash()
        wait_for(lambda: db.shown()["state"] == "failing", "the failure")
        assert "--force" in failure(auto, "stream", "remove", db.name)
        postgres.start()
        db.sql("DELETE FROM items WHERE id = 1")
        db.assert_same("items")
        wait_for(lambda: db.shown()["state"] == "running", "it to run")
        assert db.copies("items") == 1


def test_a_source_that_is_restored_to_an_earlier_state_is_noticed(auto):
    with logical_postgres() as postgres, followed(auto, postgres) as db:
        db.sql(ITEMS)
        db.follow()
        postgres.crash()
        subprocess.run(["cp", "-a", "data", "backup"], cwd=postgres.folder, check=True)
        postgres.start()
        db.sql("INSERT INTO items SELECT generate_series(3, 20000)")
        db.settle()
        postgres.crash()
        shutil.rmtree(postgres.folder / "data")
        (postgres.folder / "backup").rename(postgres.folder / "data")
        postgres.start()
        assert "restored" in db.await_state("items", "stopped")
        assert len(db.rows("items")) == 20000
        db.server.json("stream", "resume", db.name)
        db.assert_same("items")


@pytest.mark.own_database
def test_it_goes_on_after_the_catalog_is_recovered(tmp_path, logical):
    with Firn(tmp_path) as server, followed(server, logical) as db:
        db.sql(ITEMS)
        db.follow()
        db.sql("INSERT INTO items VALUES (3, 'c')")
        await_slot(db)
        db.sql("UPDATE items SET id = id + 10")
        db.settle()
        server.kill()
        delete_sqlite(server)
        db.sql("DELETE FROM items WHERE id = 11")
        offline_json(server, "recover")
        server.start()
        db.assert_same("items")
        assert db.copies("items") == 1
