"""Streams that follow a real PostgreSQL, with PyIceberg as the judge."""

import datetime as dt
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.exceptions import RESTError

from following import followed
from governance import audit, files_holding, send, user_with
from helpers import failure, stored_types
from tools.harness import wait_for
from tools.postgres import logical_postgres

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


def test_types_are_exact_in_the_copy_and_in_the_log(db):
    utc = dt.UTC
    cases = {
        "bool": ("true", "boolean", True),
        "int2": ("-32768", "int", -32768),
        "int8": ("9223372036854775807", "long", 2**63 - 1),
        "float4": ("0.5", "float", 0.5),
        "float8": ("0.1", "double", 0.1),
        "numeric(38, 9)": ("-12345678901234567890123456789.123456789", "decimal(38, 9)", Decimal("-12345678901234567890123456789.123456789")),
        "numeric": ("1.25", "decimal(38, 18)", Decimal("1.25")),
        "char(3)": ("'a'", "string", "a  "),
        "bytea": ("'\\x00ff'", "binary", b"\x00\xff"),
        "uuid": (f"'{uuid.UUID(int=7)}'", "uuid", uuid.UUID(int=7)),
        "date": ("'infinity'", "date", dt.date.max),
        "time": ("'23:59:59.999999'", "time", dt.time.max),
        "timestamp": ("'-infinity'", "timestamp", dt.datetime.min),
        "timestamptz": ("'1969-12-31 23:00:00.5+02'", "timestamptz", dt.datetime(1969, 12, 31, 21, 0, 0, 500000, utc)),
        "interval": ("'1 mon 2 days 3 s'", "string", "1 mon 2 days 00:00:03"),
        "jsonb": ("""'{"a": [1.10]}'""", "string", '{"a": [1.10]}'),
        "mood": ("'glad'", "string", "glad"),
        "price": ("9.5", "decimal(6, 2)", Decimal("9.50")),
        "int[]": ("'{1,NULL}'", "list<int>", [1, None]),
        "text[]": ("""ARRAY['a,"b', 'NULL', '', NULL]""", "list<string>", ['a,"b', "NULL", "", None]),
        "mood[]": ("'{sad}'", "list<string>", ["sad"]),
    }  # fmt: skip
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
        "CREATE TABLE t2 (note text, part int NOT NULL, id int NOT NULL); ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)",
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
    assert stored_types(db.server, name) == {"id": "int", "title": "string", "n": "long", "kind": "string"}  # fmt: skip
    (found,) = [
        each
        for each in db.server.json("search", "--tag", "pii")["tables"]
        if db.name in each["namespace"]
    ]
    assert [each["name"] for each in found["columns"]] == ["title"]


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
    passed = f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"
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
    plain = db.url.replace("//firn@", f"//{db.name}@")
    for url, flags, words in (
        (postgres.new_database(), (), "wal_level"),
        (plain, (), "REPLICATION"),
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
    assert "stream resume" in db.server.json("table", "rollback", name, "--to", str(first))["notices"][-1]  # fmt: skip
    db.sql("INSERT INTO items VALUES (3, 'c'); INSERT INTO notes VALUES (2, 'y')")
    db.assert_same("notes")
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
    db.sql("DELETE FROM items WHERE id = 1")
    db.assert_same("items")
    # The log has no word of what is changed while the table is not published.
    ((publication,),) = db.sql("SELECT pubname FROM pg_publication")
    db.sql(f"ALTER PUBLICATION {publication} DROP TABLE items", "UPDATE items SET name = 'z'")
    wait_for(lambda: db.states()["items"] == "stopped" or db.copies("items") > 1, "it to notice")


def test_a_lost_slot_is_noticed(db):
    db.sql(ITEMS)
    db.follow()
    db.server.json("stream", "pause", db.name)
    drop = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database() AND NOT active AND NOT temporary"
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
    assert f'firn_table_source_retained_bytes{{bucket="default",table="{db.table("items")}"}}' in metrics  # fmt: skip


def test_a_transaction_larger_than_memory_and_a_copy_that_is_interrupted(start, logical):
    with start("folder", "--memory", "64MB") as server, followed(server, logical) as db:
        db.sql(
            "CREATE TABLE t (id int PRIMARY KEY, body text)",
            "INSERT INTO t SELECT n, repeat(md5(n::text), 12) FROM generate_series(1, 400000) n",
        )
        server.json(*db.command())
        wait_for(lambda: (db.shown()["tables"][0]["copied"] or {}).get("parts_done") or db.states()["t"] == "following", "a part")  # fmt: skip
        server.kill()
        db.sql("DELETE FROM t WHERE id % 1000 = 0")
        server.start()
        db.settle()
        db.sql("UPDATE t SET body = upper(body)")
        db.settle()
        sums = "SELECT count(*), sum(id), sum(ascii(body)) FROM {}"
        assert [tuple(map(int, server.rows(sums.format(db.table("t")))[0]))] == db.sql(sums.format("t"))  # fmt: skip
        assert server.peak_memory() < 300 << 20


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
