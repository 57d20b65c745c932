"""The key index: it changes no result, spares the data files, and goes with them."""

import io
import itertools
import random
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flows import event, posted, quality, set_contract
from governance import files_holding, flip_byte, send
from helpers import data_files, failure, fresh_name, name_of, new_table, stored_rows
from tools.harness import BINARY, Firn, wait_for

BY_ID = ("--mode", "upsert", "--key", "id")


def searches(server):
    """How many data files have been searched, by how."""
    page = send(server, "GET", "/metrics").text
    lines = (each.split('"') for each in page.splitlines() if each.startswith("firn_key_searches"))
    return {by: int(count.split()[-1]) for _, by, count in lines}


def indexes(server):
    return sorted(server.data.glob("indexes/*/*/*"))


def load(server, name, rows, *flags):
    path = server.data.parent / "rows.parquet"
    pq.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), path)
    return server.json("load", name, path, *flags)


def numbered(ids, text):
    return [{"id": each, "text": text} for each in ids]


@contextmanager
def without_data_files(server, name):
    """So that whatever reads one of them fails."""
    paths = [server.local_path(f.file_path) for f in data_files(server.catalog().load_table(name))]
    for path in paths:
        path.rename(f"{path}.away")
    yield
    for path in paths:
        path.with_name(f"{path.name}.away").rename(path)


# Texts that start one another, and that differ only past the length of a file's bounds.
TEXTS = [
    "",
    "a",
    "a\0",
    "a\0b",
    "ab",
    "é",
    "\U0010ffff" * 20,
    *(f"{'x' * 40}{i}" for i in range(9)),
]
KEYS = {
    "long": [("k", pa.int64(), lambda pick: pick.randrange(-150, 150) * 2**40)],
    "text and int": [
        ("k", pa.string(), lambda pick: pick.choice(TEXTS)),
        ("n", pa.int32(), lambda pick: pick.randrange(-10, 10)),
    ],
    "decimal and date": [
        ("k", pa.decimal128(20, 2), lambda pick: Decimal(pick.randrange(-9, 9)) / 4),
        ("n", pa.date32(), lambda pick: date(1969, 12, 25) + timedelta(pick.randrange(15))),
    ],
}


@pytest.mark.files_only
@pytest.mark.parametrize(
    ("seed", "key", "version", "store"),
    [
        (1, "long", 2, "folder"),
        (2, "text and int", 3, "folder"),
        (3, "text and int", 2, "minio"),
        (4, "decimal and date", 3, "minio"),
    ],
)
def test_indexed_and_unindexed_upserts_leave_the_same_rows(start, seed, key, version, store):
    pick, columns = random.Random(seed), KEYS[key]
    names = [name for name, *_ in columns]
    schema = pa.schema([*((name, kind) for name, kind, _ in columns), ("v", pa.int64())])
    quiet = "--no-auto-maintenance"
    with start(store, quiet) as indexed, start(store, quiet, "--index-cache", "0") as plain:
        tables = {server: new_table(server, schema) for server in (indexed, plain)}
        model, by_key = [], ("--mode", "upsert", "--key", ",".join(names))
        for step in range(24):
            count = pick.choice([1, 30, 250])
            rows = [(*(make(pick) for *_, make in columns), step * 1000 + i) for i in range(count)]
            batch = pa.Table.from_pylist(
                [dict(zip(schema.names, r, strict=True)) for r in rows], schema
            )
            action = pick.choice(["upsert"] * 4 + ["append", "delete", "compact", "damage"])
            action = "append" if step < 2 else action
            if action == "upsert":
                last = {row[:-1]: row for row in rows}
                model = [row for row in model if row[:-1] not in last] + list(last.values())
            elif action == "append":
                model += rows
            elif action == "delete":
                cut = pick.choice(model)[-1]
                model = [row for row in model if not cut <= row[-1] < cut + 20]
            for server, table in tables.items():
                name = name_of(table)
                if step == 2 and version == 3:
                    server.json("table", "alter", name, "--format-version", "3")
                if action == "upsert":
                    load(server, name, batch, *by_key)
                elif action == "append" and step < 2:
                    table.append(batch)  # Another engine's file.
                elif action == "append":
                    load(server, name, batch)
                elif action == "delete":
                    server.json("delete", name, "--where", f"v >= {cut} AND v < {cut + 20}")
                elif action == "compact":
                    server.maintain(name, "--only", "compact")
            for path in indexes(indexed) if action == "damage" else []:
                pick.choice([flip_byte, lambda p: p.write_bytes(b"cut"), lambda p: p.unlink()])(
                    path
                )
        for server, table in tables.items():
            assert sorted(stored_rows(server, name_of(table))) == sorted(model)
        assert searches(indexed)["index"] > 0 == searches(indexed)["scan"]
        assert searches(plain)["scan"] > 0 == searches(plain)["index"]
        assert indexes(plain) == []


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_warm_upsert_reads_no_data_file_after_a_compaction_or_a_restart(start, version):
    with start("folder", "--no-auto-maintenance") as server:
        name = fresh_name()
        load(server, name, numbered(range(0, 3000, 2), "old"), "--format-version", version)
        load(server, name, numbered([2, 3], "first"), *BY_ID)
        load(server, name, numbered(range(3000, 3010), "old"))
        assert searches(server)["new_index"] == 1
        with without_data_files(server, name):
            assert load(server, name, numbered([3, 4, 3001], "second"), *BY_ID)["rows_removed"] == 3
        server.stop()
        server.start()
        assert server.maintain(name, "--only", "compact")["compact"]["files_out"] >= 1
        with without_data_files(server, name):
            assert load(server, name, numbered([2, 6, 7], "third"), *BY_ID)["rows_removed"] == 2
        assert searches(server)["new_index"] == 0
        expected = dict.fromkeys([*range(0, 3000, 2), *range(3000, 3010)], "old")
        expected |= dict.fromkeys([3, 4, 3001], "second") | dict.fromkeys([2, 6, 7], "third")
        assert stored_rows(server, name) == sorted(expected.items())
        if version == "3":
            ids = server.rows(f"SELECT _row_id FROM {name} WHERE id IN (2, 4, 6) ORDER BY id")
            assert ids == [(1,), (2,), (3,)]


def test_new_files_are_indexed_after_the_source_position_is_dropped(start):
    with start("folder", "--no-auto-maintenance") as server:
        name = fresh_name()
        load(server, name, numbered([1], "oldest"))
        posted(server, name, [event("u", 1, {"id": 1, "text": "old"})], mode="cdc", key="id")
        server.json("table", "alter", name, "--drop-column", "_source_position")
        load(server, name, numbered([1, 2], "first"), *BY_ID)
        with without_data_files(server, name):
            assert load(server, name, numbered([2], "second"), *BY_ID)["rows_removed"] == 1
        assert stored_rows(server, name) == [(1, "first"), (2, "second")]


def test_an_index_that_is_damaged_past_its_first_keys_gives_each_row_once(firn):
    name = fresh_name()
    load(firn, name, numbered(range(5000), "old"), "--format-version", "3")
    load(firn, name, numbered([0], "old"), *BY_ID)
    table_id = firn.catalog().load_table(name).location().rpartition("/")[2]
    flip_byte(max(firn.data.glob(f"indexes/{table_id}/*/*"), key=lambda p: p.stat().st_size))
    assert load(firn, name, numbered(range(0, 5000, 7), "new"), *BY_ID)["rows_removed"] == 715
    assert stored_rows(firn, name) == [(i, "old" if i % 7 else "new") for i in range(5000)]
    assert firn.rows(f"SELECT count(*) FROM {name} WHERE _row_id != id") == [(0,)]
    assert "a key index is built again" in firn.log.read_text()


def test_a_path_that_another_engine_uses_again_gets_a_new_index(firn):
    table = new_table(firn, pa.schema([("id", pa.int64()), ("text", pa.string())]))
    name, uri = name_of(table), f"{table.location()}/data/export.parquet"
    for ids in ([1, 2], [2, 1]):
        file = io.BytesIO()
        pq.write_table(pa.Table.from_pylist(numbered(ids, "old")), file)
        with table.io.new_output(uri).create(overwrite=True) as stream:
            stream.write(file.getvalue())
        table.refresh().add_files([uri])
        load(firn, name, numbered([1], "new"), *BY_ID)
        assert stored_rows(firn, name) == [(1, "new"), (2, "old")]
        load(firn, name, numbered([9], "other"), "--mode", "overwrite")
        firn.json("delete", name, "--where", "id = 9")
        table.refresh()
        old = [each.snapshot_id for each in table.snapshots()[:-1]]
        table.maintenance.expire_snapshots().by_ids(old).commit()


def test_the_cache_keeps_to_its_limit(start):
    with start("folder", "--no-auto-maintenance", "--index-cache", "100KB") as server:
        name = fresh_name()
        for first in range(6):
            load(server, name, numbered(range(first, 60_000, 6), "old"))
        assert (
            load(server, name, numbered(range(0, 60_000, 7), "new"), *BY_ID)["rows_removed"] == 8572
        )
        assert searches(server)["scan"] > 0
        assert "Raise --index-cache" in server.run("status").stdout
        assert 0 < sum(path.stat().st_size for path in indexes(server)) <= 100 * 1024
        assert stored_rows(server, name) == [(i, "old" if i % 7 else "new") for i in range(60_000)]


def test_indexes_go_with_erased_rows_replaced_files_and_dropped_tables(start):
    with start("folder", "--no-auto-maintenance") as server:
        name, by_text = fresh_name(), ("--mode", "upsert", "--key", "text")
        load(server, name, [{"text": "zelda@example.com", "id": 1}, {"text": "al", "id": 2}])
        for number in range(6):
            load(server, name, [{"text": "al", "id": 3}, {"text": f"n{number}", "id": 4}], *by_text)
        assert len(files_holding(server.data / "indexes", "zelda@example.com")) == 1
        server.json("erase", name, "--where", "id = 1", "--yes")
        assert files_holding(server.data / "indexes", "zelda@example.com") == []

        server.maintain(name, "--only", "compact")
        assert len(indexes(server)) > 1
        server.stop()
        server.start()
        wait_for(lambda: len(indexes(server)) == 1, "the replaced files' indexes to go")
        server.catalog().drop_table(name)
        wait_for(lambda: not any((server.data / "indexes").iterdir()), "the table's indexes to go")


@pytest.mark.own_database
def test_commands_without_a_server_leave_no_index_behind(tmp_path):
    def run(*args, stdin=""):
        command = [BINARY, *args, "--data", server.data]
        subprocess.run(command, input=stdin, text=True, capture_output=True, check=True)
        return indexes(server)

    with Firn(tmp_path) as server:
        pass
    for number in range(3):
        left = run("load", "a.t", "-", *BY_ID, stdin=f"id,n\nzelda,{number}\n")
    assert len(left) == 1
    server.start()
    with server:
        server.catalog().drop_table("a.t")
    assert run("erase", "a.t", "--dropped", "--yes") == []


def test_an_encrypted_table_s_index_shows_no_key(tmp_path):
    with Firn(tmp_path, "--no-auto-maintenance", "--encryption-key", tmp_path / "key") as server:
        name, by_text = fresh_name(), ("--mode", "upsert", "--key", "text")
        for number in (1, 2):
            load(
                server,
                name,
                numbered([number], "halitosis") + numbered([0], f"n{number}"),
                *by_text,
            )
        assert searches(server) == {"index": 1, "new_index": 0, "scan": 0}
        assert len(indexes(server)) == 2
        assert files_holding(server.data / "indexes", "halitosis") == []
        assert sorted(stored_rows(server, name)) == [(0, "n1"), (0, "n2"), (2, "halitosis")]


def test_a_delete_or_a_look_at_an_erasure_by_whole_keys_reads_no_data_file(firn):
    name = fresh_name()
    rows = [{"id": i // 2, "text": "ab"[i % 2], "n": i} for i in range(40)]
    load(firn, name, rows, "--mode", "upsert", "--key", "id,text")
    with without_data_files(firn, name):
        firn.json("delete", name, "--where", "text = 'a' AND id IN (3, 4, 99)")
        plan = firn.json("erase", name, "--where", "id = 5 AND text = 'b'", "--dry-run")
        assert [ref["rows"] for ref in plan["refs"]] == [1]
        for part in ("id = 7", "id = 7 AND text = 'a' AND n > 0"):
            assert "cannot be read" in failure(firn, "delete", name, "--where", part)
    firn.json("delete", name, "--where", "id IN (7, 8) AND text = 'a' AND n > 15")
    assert sorted(n for *_, n in stored_rows(firn, name)) == sorted(set(range(40)) - {6, 8, 16})


def test_a_delete_can_wait_for_its_job(firn):
    name = fresh_name()
    load(firn, name, numbered([1, 2], "old"))
    route = "/api/v1/buckets/default/namespaces/{}/tables/{}/delete".format(*name.split("."))
    assert send(firn, "POST", f"{route}?wait_ms=-1", {"where": "id = 2"}).status_code == 400
    job = send(firn, "POST", f"{route}?wait_ms=30000", {"where": "id = 1"}).json()
    assert (job["state"], stored_rows(firn, name)) == ("succeeded", [(2, "old")])


def test_a_key_that_names_a_column_twice_does_not_widen_a_delete(firn):
    name = fresh_name()
    load(firn, name, [{"a": 1, "b": 1}])
    set_contract(firn, name, "checks: [unique: [a, a]]")
    load(firn, name, [{"a": 9, "b": 1}])
    firn.json("delete", name, "--where", "a = 9 AND b = 9")
    assert stored_rows(firn, name) == [(1, 1), (9, 1)]


def test_a_format_3_upsert_gets_past_a_stream_that_deletes_its_rows(auto):
    def delete_rows():
        for number in itertools.count():
            if done.is_set():
                return
            posted(auto, name, [event("d", number + 1, {"id": number})], mode="cdc", key="id")

    name, done = fresh_name(), threading.Event()
    load(auto, name, numbered(range(200_000), "old"), "--format-version", "3")
    posted(auto, name, [event("d", 0, {"id": -1})], mode="cdc", key="id")
    with ThreadPoolExecutor(1) as pool:
        deleting = pool.submit(delete_rows)
        try:
            load(auto, name, numbered(range(200_000), "new"), *BY_ID, "--missing", "null")
        finally:
            done.set()
        deleting.result()
    assert {text for _, text, _ in stored_rows(auto, name)} == {"new"}


def test_a_contract_checks_keys_without_reading_the_earlier_files(start):
    with start("folder", "--no-auto-maintenance") as server:
        load(server, "a.users", numbered(range(100), "user"))
        load(server, "a.orders", [{"id": i, "user": i} for i in range(100)])
        reference = "reference: {column: user, table: a.users, to: id}"
        set_contract(server, "a.orders", f"key: [id]\nchecks:\n  - {reference}")
        load(server, "a.orders", [{"id": 50, "user": 1}, {"id": 100, "user": 1}], *BY_ID)
        assert quality(server, "a.orders")["status"] == "passed"
        orders = server.catalog().load_table("a.orders")
        with without_data_files(server, "a.users"), without_data_files(server, "a.orders"):
            load(server, "a.orders", [{"id": 7, "user": 9}, {"id": 101, "user": 2}], *BY_ID)
            assert quality(server, "a.orders")["status"] == "passed"
            bad = [{"id": 8, "user": 1}, {"id": 200, "user": 100}, {"id": 201, "user": 1}]
            assert posted(server, "a.orders", bad)["rows_quarantined"] == 2
            assert quality(server, "a.orders")["status"] == "passed"
        for row, check in (({"id": 9, "user": 1}, "unique"), ({"id": 300, "user": 100}, "refer")):
            orders.refresh().append(pa.Table.from_pylist([row], orders.schema().as_arrow()))
            (breach,) = quality(server, "a.orders")["failures"]
            assert check in breach["check"]
            server.json("table", "rollback", "a.orders", "trusted")


def test_changes_reads_only_the_rows_that_an_upsert_has_changed(firn):
    name = fresh_name()
    small_groups = ("--set", "write.parquet.row-group-limit=100")
    first = load(firn, name, numbered(range(1000), "old"), *small_groups)["snapshot_id"]
    load(firn, name, numbered([5, 7, 1000], "new") + numbered([6], "old"), *BY_ID)
    changes = f"SELECT _change_type, id, text FROM changes('{name}', '{first}') ORDER BY ALL"
    assert firn.rows(changes) == [
        *(("delete", each, "old") for each in (5, 7)),
        *(("insert", each, "new") for each in (5, 7, 1000)),
    ]
    plan = firn.run("sql", f"EXPLAIN ANALYZE {changes}").stdout
    assert re.search(r"Row groups pruned: 9\b", plan), plan
