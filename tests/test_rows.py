"""Rows over HTTP."""

import gzip
import io
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed

import pyarrow as pa
import pytest
import requests

from engines.clients import start_duckdb
from flows import lines, new_orders, post, posted
from governance import audit, load, user_with
from growth import MANUAL, storage_flags
from helpers import data_files, failure, refusal, stored_rows, stored_types
from proxy import Gate
from tools.harness import Firn, wait_for

ARROW = "application/vnd.apache.arrow.stream"
PATIENT = {"firn.ingest.linger": "1s"}


def together(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [each.result() for each in [pool.submit(call) for call in calls]]


def arrow_stream(table, **options):
    out = io.BytesIO()
    with pa.ipc.new_stream(out, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return out.getvalue()


def test_requests_share_a_commit_and_bad_ones_fail_alone(each_store):
    name = new_orders(each_store, properties=PATIENT)
    writer = user_with(each_store, "write", name)
    replies = together(
        lambda: post(each_store, name, [{"id": 1}, {"id": 2, "status": "=é"}]),
        lambda: post(writer, name, [{"id": 3, "amount": 1.5}]),
        lambda: post(
            writer, name, arrow_stream(pa.table({"id": [4, 5, 6]}), compression="zstd"), kind=ARROW
        ),
        lambda: post(writer, name, [{"id": 7}, {"id": "seven"}]),
        lambda: post(writer, name, [{"id": 8}, '{"id": ']),
        lambda: post(writer, name, [{"id": 9, "colour": "red"}]),
        lambda: post(
            writer, name, arrow_stream(pa.table({"id": [10], "colour": ["red"]})), kind=ARROW
        ),
        lambda: post(writer, name, arrow_stream(pa.table({"id": [11]}))[:-20], kind=ARROW),
    )
    table = each_store.catalog().load_table(name)
    (snapshot,) = table.snapshots()
    assert [(r.json()["snapshot_id"], r.json()["rows"]) for r in replies[:3]] == [
        (snapshot.snapshot_id, rows) for rows in (2, 1, 3)
    ]
    says = ["line 2, column 'id'", "line 2: the JSON is cut short", "'colour'", "colour", "Arrow"]
    for reply, text in zip(replies[3:], says, strict=True):
        assert refusal(reply)[0] == 400
        assert text in refusal(reply)[1]
    assert (len(data_files(table)), [row[0] for row in stored_rows(each_store, name)]) == (
        1,
        [1, 2, 3, 4, 5, 6],
    )
    senders = audit(each_store, f"snapshot_id = {snapshot.snapshot_id} AND request LIKE '%/rows'")
    assert sorted(each["principal"] for each in senders) == sorted(["root", writer.name])


def test_a_request_that_the_table_cannot_grow_for_fails_alone(firn):
    name = new_orders(firn, properties=PATIENT)
    good, bad = together(
        lambda: post(firn, name, [{"id": 1, "city": "Oslo"}], evolve="true"),
        lambda: post(firn, name, [{"id": 2, "": 1}], evolve="true"),
    )
    assert (good.status_code, bad.status_code) == (200, 400)
    assert (stored_rows(firn, name), stored_types(firn, name)["city"]) == (
        [(1, None, None, "Oslo")],
        "string",
    )


def test_a_refused_request_leaves_no_column(firn):
    name = new_orders(firn, properties=PATIENT)
    good, bad = together(
        lambda: post(firn, name, [{"id": 1}], evolve="true"),
        lambda: post(firn, name, [{"id": "x", "city": "Oslo"}], evolve="true"),
    )
    assert (good.status_code, bad.status_code) == (200, 400)
    assert stored_rows(firn, name) == [(1, None, None)]


CLEAN = lines([{"id": 1, "status": "Zoë"}, {"id": 2}]).replace("\\u00eb", "ë")
BODIES = {
    "crlf and a bom": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "blank lines, no last break": ("\n" + CLEAN.replace("\n", "\n\n").rstrip()).encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "an array": ("[\n" + CLEAN.replace("\n", ",", 1) + "]").encode(),
    "indented": CLEAN.replace("{", "{\n  ").encode(),
}


@pytest.mark.parametrize("variant", BODIES)
def test_json_as_people_send_it(firn, variant):
    name = new_orders(firn)
    posted(firn, name, BODIES[variant])
    assert stored_rows(firn, name) == [(1, "Zoë", None), (2, None, None)]


def test_an_encoding_is_named_and_never_guessed(firn):
    name, body = new_orders(firn), CLEAN.encode("cp1252")
    assert "line 1 is not UTF-8" in refusal(post(firn, name, body))[1]
    posted(firn, name, body, encoding="windows-1252")
    assert stored_rows(firn, name) == [(1, "Zoë", None), (2, None, None)]


def test_mistakes_are_named(firn):
    name = new_orders(firn)
    for reply, status, says in [
        (post(firn, name + "x", [{"id": 1}]), 404, "create it first"),
        (post(firn, name, [{"id": 1}], mode="overwrite"), 400, "append, upsert or cdc"),
        (post(firn, name, [{"id": 1}], mode="upsert"), 400, "needs --key"),
        (post(firn, name, [{"id": 1}], evolv="true"), 400, "not an option"),
        (post(firn, name, b"id\n1\n", kind="text/csv"), 400, "x-ndjson"),
        (post(firn, name, b'[{"id": 1},'), 400, "never closed"),
        (post(firn, name, gzip.compress(b" " * (130 << 20), 1)), 413, "fewer at a time"),
    ]:
        assert refusal(reply)[0] == status
        assert says in refusal(reply)[1]
    assert posted(firn, name, [])["snapshot_id"] is None
    assert firn.catalog().load_table(name).snapshots() == []


def test_bad_rows_can_be_set_aside_and_replayed(firn):
    name = new_orders(firn)
    rows = [{"id": 1}, {"id": 2, "city": "Oslo"}, "{"]
    reply = posted(firn, name, rows, on_error="quarantine")
    assert (reply["rows"], reply["rows_quarantined"]) == (1, 2)
    aside = f"SELECT source, line FROM {name}_quarantine ORDER BY line"
    assert firn.rows(aside) == [("http:root", 2), ("http:root", 3)]
    assert firn.json("table", "replay", name)["snapshot_id"] is None
    for expected in (1, 0):
        replayed = firn.json("table", "replay", name, "--evolve")
        assert (replayed["rows"], replayed["rows_left"]) == (expected, 1)
    assert stored_rows(firn, name) == [(1, None, None, None), (2, None, None, "Oslo")]
    assert [row[2] for row in stored_rows(firn, f"{name}_quarantine")] == [3]


def test_a_key_counts_once_across_a_restart(start):
    with start() as server:
        name = new_orders(server)
        replies = together(*[lambda: posted(server, name, [{"id": 1}], once="a")] * 4)
        server.kill()
        server.start()
        replies.append(posted(server, name, [{"id": 1}], once="a"))
        assert [each["repeated"] for each in replies].count(False) == 1
        assert len({(each["snapshot_id"], each["rows"]) for each in replies}) == 1
        assert refusal(post(server, name, [{"id": 2}], once="a"))[0] == 422
        assert post(server, name, [{"id": 1}], once="a", evolve="true").status_code == 422
        # A refusal does not use up its key, and another sender has keys of its own.
        assert post(server, name, ["{"], once="b").status_code == 400
        posted(server, name, [{"id": 3}], once="b")
        posted(user_with(server, "write", name), name, [{"id": 4}], once="a")
        assert [row[0] for row in stored_rows(server, name)] == [1, 3, 4]


def test_a_full_buffer_answers_429(start):
    with start("folder", "--ingest-buffer", "16KB") as server:
        name = new_orders(server, properties=PATIENT)
        replies = together(*(lambda i=i: post(server, name, [{"id": i}]) for i in range(8)))
        refused = [each for each in replies if not each.ok]
        assert {(each.status_code, each.headers["Retry-After"]) for each in refused} == {(429, "1")}
        taken = [i for i, each in enumerate(replies) if each.ok]
        assert [row[0] for row in stored_rows(server, name)] == taken


def test_work_that_waits_for_one_table_leaves_room_for_the_others(minio, tmp_path):
    flags = (*storage_flags(), MANUAL, "--ingest-buffer", "128KB")
    with (
        Gate(minio.url, b"") as gate,
        Firn(tmp_path, *flags, env=minio.env | {"AWS_ENDPOINT_URL": gate.url}) as server,
        ThreadPoolExecutor(50) as pool,
    ):
        busy, other = new_orders(server), new_orders(server)
        location = server.catalog().load_table(busy).location()
        gate.marker = f"PUT {location.removeprefix('s3:/')}/metadata/".encode()
        try:
            loads = [pool.submit(load, server, busy, f"id\n{100 + i}\n") for i in range(4)]
            assert gate.reached.wait(30)
            upserts = [
                pool.submit(
                    post, server, busy, [{"id": i}], mode="upsert", key="id", run_id=f"r{i}"
                )
                for i in range(40)
            ]
            assert next(as_completed(upserts, 30)).result().status_code == 429
            pool.submit(posted, server, other, [{"id": 1}]).result(20)
            pool.submit(load, server, other, "id\n2\n").result(20)
        finally:
            gate.opened.set()
        taken = {i: each.result().json() for i, each in enumerate(upserts) if each.result().ok}
        assert len(taken) > 16
        assert all(reply["run_id"] == f"r{i}" for i, reply in taken.items())
        for each in loads:
            each.result()
        assert [row[0] for row in stored_rows(server, busy)] == [*taken, *range(100, 104)]
        assert [row[0] for row in stored_rows(server, other)] == [1, 2]


def test_upserts(firn):
    name = new_orders(firn)
    for status in "ab":
        posted(firn, name, [{"id": 1, "status": status}], mode="upsert", key="id")
    assert stored_rows(firn, name) == [(1, "b", None)]
    posted(
        firn, name, [{"id": 1, "new": 1}, {"id": 2}], mode="upsert", key="id", on_error="quarantine"
    )
    assert "--mode upsert" in failure(firn, "table", "replay", name, "--evolve")
    firn.json("table", "replay", name, "--evolve", "--mode", "upsert", "--key", "id")
    assert stored_rows(firn, name) == [(1, None, None, 1), (2, None, None, None)]


@pytest.mark.parametrize("query", [{}, {"mode": "upsert", "key": "id"}])
def test_many_batches_keep_few_manifests(firn, query):
    name = new_orders(firn, properties={"firn.ingest.linger": "0s", "format-version": "3"})
    posted(firn, name, [{"id": i} for i in range(60)])
    first_row_ids = firn.rows(f"SELECT id, _row_id FROM {name} ORDER BY id")
    for i in range(60):
        posted(firn, name, [{"id": i if query else 60 + i}], **query)
    table = firn.catalog().load_table(name)
    assert max(len(each.manifests(table.io)) for each in table.snapshots()) < 20
    count = 60 if query else 120
    assert [row[0] for row in stored_rows(firn, name)] == list(range(count))
    row_ids = firn.rows(f"SELECT id, _row_id FROM {name} ORDER BY id")
    assert (row_ids[:60], len({row_id for _, row_id in row_ids})) == (first_row_ids, count)


def test_three_clients_ingest_through_maintenance_and_kills(start, tmp_path):
    hurried = {"firn.compaction.max-delay": "300ms", "history.expire.max-snapshot-age-ms": "1000"}
    with start() as server:
        name = new_orders(server, properties=hurried)
        numbers, acknowledged, done = itertools.count(), [], threading.Event()

        def is_taken(number):
            try:
                reply = post(server, name, [{"id": number}], once=str(number))
            except requests.RequestException:
                return False
            assert reply.ok or reply.status_code >= 500, reply.text
            return reply.ok

        def client():
            while not done.is_set():
                number = next(numbers)
                wait_for(lambda number=number: is_taken(number), "an answer")
                acknowledged.append(number)

        def disturb():
            try:
                for _ in range(4):
                    goal = len(acknowledged) + 120
                    assert server.maintain(name)["compact"]["state"] != "failed"
                    wait_for(lambda goal=goal: len(acknowledged) > goal, "more rows")
                    server.kill()
                    server.start()
            finally:
                done.set()

        together(client, client, client, disturb)
        server.maintain(name, "--grace", "0s")
        with start_duckdb(server, tmp_path) as duck:
            found = duck.execute(f"SELECT id FROM firn.{name} ORDER BY id").fetchall()
        assert found == [(each,) for each in sorted(acknowledged)]
        files = data_files(server.catalog().load_table(name))
        assert [server.local_path(each.file_path).exists() for each in files] == [True]
        assert server.run("verify", name).returncode == 0
