"""An acknowledged commit is never lost or applied twice."""

import itertools
import random
import resource
import signal
import socket
import threading
import time
from collections import Counter
from urllib.parse import urlsplit

import pytest

from helpers import Rest, append_each, ids, new_table, pending_append, read_ids, refusal, split
from tools.harness import wait_for


def test_four_writers_and_twenty_kills(start):
    properties = {"firn.compaction.quiet-period": "50ms", "firn.compaction.max-delay": "300ms"}
    with start() as server:
        name = new_table(server, properties=properties).name()
        acknowledged, attempted = [], []
        stop = threading.Event()

        def write(first):
            for value in itertools.count(first, 4):
                if stop.is_set():
                    return
                attempted.append(value)
                try:
                    server.catalog().load_table(name).append(ids(value))
                    acknowledged.append(value)
                except Exception:  # The server is down, or the outcome is unknown.
                    time.sleep(0.05)

        writers = [threading.Thread(target=write, args=(i,)) for i in range(4)]
        for writer in writers:
            writer.start()
        pauses = random.Random(7)
        try:
            for _ in range(20):
                goal = len(acknowledged) + 3
                wait_for(
                    lambda goal=goal: len(acknowledged) >= goal, "the writers to make progress"
                )
                time.sleep(pauses.uniform(0, 0.4))
                server.kill()
                server.start()
        finally:
            stop.set()
            for writer in writers:
                writer.join()

        table = server.catalog().load_table(name)
        found = Counter(read_ids(table))
        assert set(found.values()) == {1}
        assert set(acknowledged) <= set(found) <= set(attempted)
        compactions = [s for s in table.snapshots() if s.summary.operation.value == "replace"]
        assert compactions
        for snapshot in compactions[:5]:
            before = read_ids(table, snapshot_id=snapshot.parent_snapshot_id)
            assert read_ids(table, snapshot_id=snapshot.snapshot_id) == before


def test_a_resent_commit_succeeds_once_even_after_a_crash(start):
    with start("folder", "--no-auto-maintenance") as server:
        table, rest = new_table(server), Rest(server)
        body = pending_append(table, ids(1))
        assert rest.send("POST", rest.path_of(table), body).status_code == 200
        table.refresh().append(ids(2))
        server.kill()
        server.start()
        assert Rest(server).send("POST", rest.path_of(table), body).status_code == 200
        assert read_ids(table) == [1, 2]
        assert len(table.snapshots()) == 2


@pytest.mark.own_database
def test_a_disk_that_takes_no_more_loses_nothing(start):
    with start("folder", "--no-auto-maintenance") as server:
        table, rest = new_table(server), Rest(server)
        append_each(table, range(3))
        body = pending_append(table, ids(3))
        unlimited = resource.RLIM_INFINITY
        # First the metadata file cannot be written; then it can, but the database's log cannot.
        for limit, expected in ((100, 503), (20_000, 500)):
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (limit, unlimited))
            assert refusal(rest.send("POST", rest.path_of(table), body))[0] == expected
            assert read_ids(table) == [0, 1, 2]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert rest.send("POST", rest.path_of(table), body).status_code == 200
        server.kill()
        server.start()
        assert read_ids(table) == [0, 1, 2, 3]


def begin_slow_put(server, where):
    """Sends half of a 10-byte upload, once the server is reading its body."""
    url = urlsplit(server.s3(signature_version="s3v4").generate_presigned_url("put_object", where))
    connection = socket.create_connection((url.hostname, url.port))
    head = f"PUT {url.path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: 10\r\n"
    connection.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    connection.sendall(b"01234")
    return connection


def is_refusing(server):
    url = urlsplit(server.url)
    with socket.socket() as probe:
        return probe.connect_ex((url.hostname, url.port)) != 0


def test_sigterm_lets_an_upload_finish(start):
    with start() as server:
        where = split(new_table(server).location() + "/data/slow")
        with begin_slow_put(server, where) as connection:
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: is_refusing(server), "the server to stop listening")
            connection.sendall(b"56789")
            assert connection.recv(1000).startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0
        server.start()
        assert server.s3().get_object(**where)["Body"].read() == b"0123456789"


@pytest.mark.parametrize("how", ["the client leaves", "the server dies"])
def test_half_an_upload_leaves_nothing(start, how):
    with start() as server:
        where = split(new_table(server).location() + "/data/half")
        with begin_slow_put(server, where):
            if how == "the server dies":
                server.kill()
                server.start()
        wait_for(
            lambda: not any((server.data / "objects/.work/drafts").iterdir()), "the draft to go"
        )
        assert (
            server.s3().list_objects_v2(Bucket=where["Bucket"], Prefix=where["Key"])["KeyCount"]
            == 0
        )
