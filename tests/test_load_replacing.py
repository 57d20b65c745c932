"""Loads that replace rows: columns that they lack, bad rows, and trouble in the table."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from flows import new_orders, post, posted, set_contract
from governance import call_tool
from helpers import data_files, failure, fresh_name, name_of, new_table, stored_rows, unique
from proxy import Gate
from tools.harness import Firn

UPSERT = ("--mode", "upsert", "--key", "id")
KEEP = (*UPSERT, "--missing", "keep")
ARROW = "application/vnd.apache.arrow.stream"


def load(server, name, content, *flags):
    return server.json("load", name, "-", *flags, stdin=content)


@pytest.mark.parametrize("source", ["csv", "parquet", "query"])
def test_an_upsert_that_lacks_a_column_must_say_what_becomes_of_it(firn, tmp_path, source):
    name, path = fresh_name(), tmp_path / "rows"
    load(firn, name, "id,city,n\n1,Oslo,1\n2,Lima,2\n")
    path.write_text("id,n\n1,10\n3,30\n")
    if source == "parquet":
        pq.write_table(pa.table({"id": [1, 3], "n": [10, 30]}), path)
    rows = ["--query", "FROM (VALUES (1, 10), (3, 30)) t(id, n)"] if source == "query" else [path]
    message = failure(firn, "load", name, *rows, *UPSERT)
    assert "it lacks city" in message
    assert "--missing keep" in message
    for missing, city in (("keep", "Oslo"), ("null", None)):
        firn.json("load", name, *rows, *UPSERT, "--missing", missing)
        assert stored_rows(firn, name) == [(1, city, 10), (2, "Lima", 2), (3, None, 30)]


def test_a_struct_that_lacks_a_field_is_refused_too(firn):
    name = fresh_name()
    load(firn, name, '{"id": 1, "s": {"a": 1, "b": 2}}')
    query = ("--query", "SELECT 1 AS id, {'a': 5} AS s")
    assert "it lacks s.b" in failure(firn, "load", name, *query, *UPSERT)
    assert "only whole columns" in failure(firn, "load", name, *query, *KEEP)


def test_requests_and_tools_say_it_too(firn):
    name, options = new_orders(firn), {"mode": "upsert", "key": "id"}
    posted(firn, name, [{"id": 1, "status": "new", "amount": 1}])
    sink, rows = pa.BufferOutputStream(), pa.table({"id": [1], "amount": [2.0]})
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    body = sink.getvalue().to_pybytes()
    assert "it lacks status" in post(firn, name, body, kind=ARROW, **options).text
    posted(firn, name, body, kind=ARROW, missing="keep", **options)
    assert stored_rows(firn, name) == [(1, "new", 2)]
    tool = {"table": name, "mode": "upsert", "key": ["id"], "content": "id,status\n1,é\n"}
    assert "it lacks amount" in call_tool(firn, "load", **tool)[1]
    call_tool(firn, "load", **tool, missing="keep", encoding="windows-1252")
    assert stored_rows(firn, name) == [(1, "é", 2)]


@pytest.mark.parametrize("version", ["1", "2", "3"])
def test_kept_values_follow_a_dictionary(firn, version):
    pick, name, model = random.Random(version), fresh_name(), {}
    empty = dict.fromkeys(["id", "part", "text", "tags"])
    for step in range(5):
        rows = []
        for i in range(40):
            values = {"part": pick.randrange(3), "text": f"t{i}", "tags": [step, i]}
            given = {key: value for key, value in values.items() if pick.random() < 0.5}
            rows.append({"id": pick.randrange(25)} | (values if step == 0 else given))
            if step > 0 and pick.random() < 0.2:
                rows[-1]["text"] = None
            model[rows[-1]["id"]] = model.get(rows[-1]["id"], empty) | rows[-1]
        flags = ("--format-version", version, "--partition-by", "part")
        load(firn, name, "\n".join(map(json.dumps, rows)), *KEEP, *flags)
        assert stored_rows(firn, name) == [tuple(model[key].values()) for key in sorted(model)]


@pytest.mark.files_only
def test_more_kept_values_than_memory_holds(start):
    with start("folder", "--memory", "64MB", "--no-auto-maintenance") as small:
        rows = "SELECT range AS id, repeat('x', 500) || range AS text, 0 AS n FROM range(40000)"
        small.json("load", "a.t", "--query", rows, "--format-version", "3")
        rows = "SELECT range % 30000 AS id, range::INT AS n FROM range(60000) ORDER BY n"
        small.json("load", "a.t", "--query", rows, *KEEP)
        is_right = "text = repeat('x', 500) || id AND n = if(id < 30000, id + 30000, 0)"
        counts = f"SELECT count(*), count(*) FILTER ({is_right} AND _row_id = id) FROM a.t"
        assert small.rows(counts) == [(40000, 40000)]


def test_an_upsert_that_keeps_values_gets_past_busy_rivals(firn):
    name = fresh_name()
    firn.json("load", name, "--query", "SELECT range AS id, 0 AS x, 0 AS y FROM range(100000)")
    with ThreadPoolExecutor() as pool:
        rows = "SELECT range AS id, 1 AS x FROM range(100000)"
        slow, last = pool.submit(firn.json, "load", name, "--query", rows, *KEEP), 0
        while not slow.done():
            last += 1
            posted(firn, name, [{"id": 0, "y": last}], mode="upsert", key="id", missing="keep")
    assert slow.result()["rows_added"] == 100000
    assert firn.rows(f"SELECT count(*), sum(x), sum(y) FROM {name}") == [(100000, 100000, last)]


def test_a_kept_column_may_be_required_or_checked(firn):
    fields = [("id", pa.int64()), pa.field("city", pa.string(), False), ("n", pa.int64())]
    name = name_of(new_table(firn, pa.schema(fields)))
    load(firn, name, "id,city,n\n1,Oslo,1\n2,Lima,2\n")
    set_contract(firn, name, "checks: [{not_null: [city]}, {range: {column: n, max: 9}}]")
    assert "new key lacks column 'city'" in failure(firn, "load", name, "-", *KEEP, stdin="id\n3\n")
    assert load(firn, name, "id,n\n1,5\n2,20\n", *KEEP)["rows_quarantined"] == 1
    set_contract(firn, name, "checks: [{not_null: [city]}]")
    load(firn, name, "id,city,n\n1,Oslo,5\n", *UPSERT)
    firn.json("table", "alter", name, "--set", "history.expire.max-snapshot-age-ms=1")
    firn.maintain(name, "--only", "expire")
    assert "--missing keep" in failure(firn, "table", "replay", name, *UPSERT)
    firn.json("table", "replay", name, *KEEP)
    assert stored_rows(firn, name) == [(1, "Oslo", 5), (2, "Lima", 20)]


def test_a_load_of_mostly_bad_rows_replaces_nothing(firn):
    def rows(bad):
        return "id,n\n" + "".join(f"{i},{-1 if i < bad else 2}\n" for i in range(100))

    name = fresh_name()
    load(firn, name, rows(0))
    set_contract(firn, name, "checks: [{range: {column: n, min: 0}}]")
    overwrite = ("--mode", "overwrite", "--where", "id < 100")
    for flags, bad in ((overwrite, 99), (overwrite[:2], 11), (UPSERT, 51)):
        message = failure(firn, "load", name, "-", *flags, stdin=rows(bad))
        for part in (f"{bad} of 100", "stdin: line 2, column 'n'", "--max-bad-rows"):
            assert part in message
    assert len(stored_rows(firn, name)) == 100
    assert load(firn, name, rows(50), *UPSERT)["rows_added"] == 50
    assert load(firn, name, rows(10), *overwrite)["rows_added"] == 90
    assert load(firn, name, rows(99), *overwrite, "--max-bad-rows", "99%")["rows_added"] == 1


@pytest.mark.parametrize("damaged", ["data/*.parquet", "metadata/*-m0.avro"])
def test_good_rows_are_not_blamed_for_a_damaged_file(start, damaged):
    with start("folder", "--no-auto-maintenance") as server:
        name = new_orders(server)
        posted(server, name, [{"id": 1}])
        (path,) = server.local_path(server.catalog().load_table(name).location()).glob(damaged)
        whole = path.read_bytes()
        server.stop()
        path.write_bytes(whole[:50])
        server.start()
        change = {"rows": [{"id": 1, "status": "paid"}], "mode": "upsert", "key": "id"}
        reply = post(server, name, **change)
        assert (reply.status_code, path.name in reply.text) == (503, True)
        path.write_bytes(whole)
        posted(server, name, **change)
        assert stored_rows(server, name) == [(1, "paid", None)]


@pytest.fixture
def gated(minio, tmp_path):
    """A server, and a way to hold up a call at its first request to the store that has a marker."""
    with Gate(minio.url, None) as gate, ThreadPoolExecutor(1) as pool:

        @contextmanager
        def held(marker, call):
            gate.marker = marker.encode()
            result = pool.submit(call)
            assert gate.reached.wait(60)
            gate.marker = None
            try:
                yield
            finally:
                gate.opened.set()
            result.result()

        flags = ("--storage", f"s3://lake/{unique()}", "--no-auto-maintenance")
        with Firn(tmp_path, *flags, env=minio.env | {"AWS_ENDPOINT_URL": gate.url}) as server:
            yield server, held


def test_good_rows_get_in_beside_an_erasure(gated):
    server, held = gated
    name = new_orders(server)
    posted(server, name, [{"id": 1}, {"id": 2}])
    (file,) = data_files(server.catalog().load_table(name))
    change = {"rows": [{"id": 1, "status": "paid"}], "mode": "upsert", "key": "id"}
    with held(file.file_path.rpartition("/")[2], lambda: posted(server, name, **change)):
        server.json("erase", name, "--where", "id = 2", "--yes")
    assert stored_rows(server, name) == [(1, "paid", None)]


def test_a_value_that_changes_during_the_load_is_the_one_that_is_kept(gated):
    server, held = gated
    load(server, "a.t", "id,city,n\n1,Oslo,1\n2,Lima,2\n", *UPSERT)
    (file,) = data_files(server.catalog().load_table("a.t"))
    with held(file.file_path.rpartition("/")[2], lambda: load(server, "a.t", "id,n\n1,9\n", *KEEP)):
        load(server, "a.t", "id,city,n\n1,Rome,1\n", *UPSERT)
    assert stored_rows(server, "a.t") == [(1, "Rome", 9), (2, "Lima", 2)]
