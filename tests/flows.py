"""What the tests of rows, streams, change events and contracts share."""

import contextlib
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa

from governance import send
from helpers import name_of, new_table, python
from tools.harness import wait_for

ORDERS = pa.schema([("id", pa.int64()), ("status", pa.string()), ("amount", pa.float64())])
# What Debezium sends in place of a large value that an update left as it was.
UNCHANGED = "__debezium_unavailable_value"


# In a process of its own, since sqlite3 and PyArrow want different C++ libraries.
IN_SQLITE = """
import json, sqlite3, sys
source = sqlite3.connect(":memory:")
source.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, status TEXT, amount REAL)")
for sql, row in json.load(sys.stdin):
    source.execute(sql, row)
print(json.dumps(source.execute("SELECT * FROM t ORDER BY id").fetchall()))
"""


def new_orders(server, **options):
    return name_of(new_table(server, ORDERS, **options))


def route(name, end):
    space, table = name.split(".")
    return f"/api/v1/buckets/default/namespaces/{space}/tables/{table}/{end}"


def lines(rows):
    return "".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows)


def post(server, name, rows, once=None, kind="application/x-ndjson", **query):
    headers = {"Content-Type": kind} | ({"Idempotency-Key": once} if once else {})
    body = rows if isinstance(rows, bytes) else lines(rows).encode()
    return send(server, "POST", route(name, "rows"), data=body, headers=headers, params=query)


def posted(*args, **options):
    reply = post(*args, **options)
    assert reply.ok, reply.text
    return reply.json()


@contextlib.contextmanager
def posting(server, name, first, **query):
    """One client posts rows one at a time, from the id `first` on. Gives the acknowledged ids."""
    acknowledged, done = [], threading.Event()

    def client():
        while not done.is_set():
            posted(server, name, [{"id": first + len(acknowledged)}], **query)
            acknowledged.append(first + len(acknowledged))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(client)
        try:
            wait_for(lambda: acknowledged or running.done(), "the first row")
            yield acknowledged
        finally:
            done.set()
        running.result()


def more_rows(acknowledged, count=3):
    goal = len(acknowledged) + count
    wait_for(lambda: len(acknowledged) >= goal, "the stream to go on")


def set_contract(server, name, text):
    return server.json("contract", "set", name, "-", stdin=text)


def quality(server, name):
    """Once the head has been checked."""

    def judged():
        found = send(server, "GET", route(name, "contract")).json()["quality"]
        is_behind = (
            found["status"] == "passed" and found["trusted_snapshot_id"] != found["snapshot_id"]
        )
        return found["status"] != "pending" and not is_behind and found

    return wait_for(judged, "a verdict")


def event(op, lsn, row, **source):
    side = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
    return {"op": op, **side, "source": {"lsn": lsn, **source}, "ts_ms": 1}


def change_log(seed, count=1500, keys=120):
    """Events with duplicates and out of order, and the rows that SQLite has after them."""
    rng, live, events, script = random.Random(seed), set(), [], []
    for lsn in range(1, count):
        row = {"id": rng.randrange(keys), "status": rng.choice(["a", "b", None]), "amount": lsn / 4}
        if row["id"] not in live:
            op, sql = "c", "INSERT INTO t VALUES (:id, :status, :amount)"
        elif rng.random() < 0.35:
            op, sql, row = "d", "DELETE FROM t WHERE id = :id", {"id": row["id"]}
        else:
            op, sql = "u", "UPDATE t SET status = :status, amount = :amount WHERE id = :id"
        (live.remove if op == "d" else live.add)(row["id"])
        script.append((sql, row))
        events.append(event(op, lsn, row))
    events += rng.sample(events, count // 4)
    events.sort(key=lambda each: each["source"]["lsn"] + rng.expovariate(5 / count))
    return events, [tuple(row) for row in json.loads(python(IN_SQLITE, json.dumps(script)))]


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        self.calls, self.status = [], 200
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, body = hook.status, self.rfile.read(int(self.headers["Content-Length"]))
                if status == 200:
                    hook.calls.append(json.loads(body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hook-secret"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait(self, event):
        return wait_for(lambda: next((c for c in self.calls if c["event"] == event), None), event)
