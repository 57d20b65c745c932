"""Files of many blocks: their values, their packing, and their hand-over to a local server."""

import contextlib
import fcntl
import gzip
import hashlib
import json
import os
import socket
import threading
import uuid
import zlib
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from governance import send
from helpers import data_files, failure, fresh_name

pytestmark = pytest.mark.files_only

FLAT = r"""
SELECT
    i AS id,
    CASE WHEN i % 7 > 0 THEN (hash(i) >> (1 + i % 63))::BIGINT * (1 - i % 2 * 2) END AS whole,
    CASE WHEN i % 5 > 0 THEN (hash(i, 1) / 2 ** 64 - 0.5) * 10 ** (i % 16 - 4) END AS real,
    make_timestamp((hash(i, 2) % 10 ** 16)::BIGINT // (10 ** (i % 7))::BIGINT) AS at,
    DATE '1600-01-01' + (hash(i, 3) % 200000)::INT AS day,
    CASE WHEN i % 3 > 0 THEN i % 4 = 0 END AS flag,
    [NULL, '', 'a "b", c', '/* {[ back\slash\', 'é😀', e'two\nlines', repeat('word ', 200)][1 + i % 7]
        AS note
FROM range(40000) AS rows(i)
"""
NESTED = f"""
SELECT id, {{'at': "at", 'note': note}} AS part, [whole, id][:id % 3] AS wholes,
    CASE WHEN id % 4 > 0 THEN [{{'real': real, 'flags': [flag]}}] END AS parts, note
FROM ({FLAT})
"""
WIDE = f"SELECT *, {', '.join(f'id % {n} AS c{n}' for n in range(1, 80))} FROM ({FLAT})"
TEXT = b"id,word\n" + b"".join(b"%d,word %d\n" % (i, i * i) for i in range(100_000))


def table_of(firn, name):
    files = data_files(firn.catalog().load_table(name))
    return pq.read_table([firn.local_path(file.file_path) for file in files])


def holds_text(firn, name):
    return pc.sum(table_of(firn, name)["id"]).as_py() == sum(range(100_000))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "rows.csv").write_bytes(TEXT)
    return tmp_path / "rows.csv"


@pytest.mark.parametrize(
    ("query", "file"),
    [
        (FLAT, "a.csv"),
        (FLAT, "a.csv.gz"),
        (WIDE, "a.csv"),
        (FLAT, "a.jsonl"),
        (NESTED, "a.jsonl"),
        (NESTED, "a.json"),
    ],
    ids=["csv", "gzip", "wide", "json", "nested", "array"],
)
def test_the_table_has_the_rows_that_duckdb_wrote(firn, tmp_path, query, file):
    name, db = fresh_name(), duckdb.connect()
    options = "(ARRAY true)" if file == "a.json" else ""
    db.execute(f"COPY ({query}) TO '{tmp_path / file}' {options}")
    firn.json("load", name, tmp_path / file)
    db.register("loaded", table_of(firn, name))
    assert db.sql("SELECT count(*) FROM loaded").fetchall() == [(40000,)]
    assert db.sql("FROM loaded").types == db.sql(query).types
    assert db.sql(f"({query}) EXCEPT ALL FROM loaded").fetchall() == []


def gzip_member(data, extra):
    """With an extra field and a name in its header, as bgzip and gzip write them."""
    head = b"\x1f\x8b\x08\x0c" + bytes(6) + len(extra).to_bytes(2, "little") + extra + b"name\0"
    sizes = zlib.crc32(data).to_bytes(4, "little") + len(data).to_bytes(4, "little")
    return head + zlib.compress(data, wbits=-15) + sizes


def test_gzip_members_are_joined_wherever_a_read_ends(firn, tmp_path):
    name, path = fresh_name(), tmp_path / "rows.csv.gz"
    pieces = [TEXT[at : at + 20_000] for at in range(0, len(TEXT), 20_000)]
    path.write_bytes(b"".join(gzip_member(piece, b"x" * 30_000) for piece in [b"", *pieces, b""]))
    firn.json("load", name, path)
    assert holds_text(firn, name)


@pytest.mark.parametrize("at", [2, 10, -6, -2])
def test_a_damaged_gzip_file_is_refused(firn, tmp_path, at):
    name, path, packed = fresh_name(), tmp_path / "rows.csv.gz", bytearray(gzip.compress(TEXT, 1))
    packed[at] ^= 2
    path.write_bytes(packed)
    assert "it is damaged" in failure(firn, "load", name, path)
    assert not firn.catalog().table_exists(name)


@contextlib.contextmanager
def relayed(firn, change=lambda piece: piece):
    """Gives the server as seen through a tunnel, and the sizes of what went through to it."""
    sizes = []

    def pump(source, target, to_server):
        with contextlib.suppress(OSError):
            while piece := source.recv(1 << 20):
                sizes.append(len(piece) if to_server else 0)
                target.sendall(change(piece) if to_server else piece)
            target.shutdown(socket.SHUT_WR)

    def serve():
        with contextlib.suppress(OSError), contextlib.ExitStack() as sockets:
            while client := sockets.enter_context(listener.accept()[0]):
                address = ("127.0.0.1", int(firn.url.rpartition(":")[2]))
                server = sockets.enter_context(socket.create_connection(address))
                for ends in [(client, server, True), (server, client, False)]:
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        far = firn.with_keys(*firn.keys.values())
        far.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield far, sizes
        listener.shutdown(socket.SHUT_RDWR)


def test_a_local_file_is_not_uploaded_and_is_loaded_once(firn, path, tmp_path):
    name, small, twin = fresh_name(), tmp_path / "small.csv", tmp_path / "twin.csv"
    small.write_text("id,word\n0,none\n")
    twin.write_bytes(TEXT)
    with relayed(firn) as (far, sizes):
        (source,) = far.json("load", name, path)["sources"]
        assert (source["sha256"], source["bytes"]) == (hashlib.sha256(TEXT).hexdigest(), len(TEXT))
        assert far.json("load", name, twin)["sources"][0]["skipped"]
        sources = far.json("load", name, path, small, twin)["sources"]
        assert [each["skipped"] for each in sources] == [True, False, True]
    assert sum(sizes) < 20_000
    assert holds_text(firn, name)


@pytest.mark.parametrize("field", [b'"socket":"', b'"secret":"', b'"proof":"'])
def test_a_file_is_uploaded_if_the_server_cannot_take_it(firn, path, field):
    def spoil(piece):
        before, found, after = piece.partition(field)
        return before + found + b"0" * 8 + after[8:] if found else piece

    name = fresh_name()
    with relayed(firn, spoil) as (far, sizes):
        far.json("load", name, path)
    assert sum(sizes) > len(TEXT)
    assert holds_text(firn, name)


def test_a_file_with_a_lock_is_uploaded(firn, path):
    with path.open() as file, relayed(firn) as (far, sizes):
        fcntl.lockf(file, fcntl.LOCK_SH)
        far.json("load", fresh_name(), path)
    assert sum(sizes) > len(TEXT)


def load_shared(firn, name, descriptor, position=0, taken=lambda: None):
    """Plays the command, and gives the server's answer."""
    ticket = {"socket": str(uuid.uuid4()), "secret": "word", "proof": "mine"}
    ticket |= {"positions": [position]}
    route = "/api/v1/buckets/default/namespaces/{}/tables/{}/load".format(*name.split("."))
    form = {"data": {"options": json.dumps({"shared_files": ticket})}, "files": {"file": b""}}
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as own, ThreadPoolExecutor() as pool:
        own.bind(f"\0firn-load-{ticket['socket']}")
        own.listen()
        own.settimeout(30)
        reply = pool.submit(send, firn, "POST", route, **form)
        with own.accept()[0] as server:
            assert server.recv(100) == b"word"
            socket.send_fds(server, [b"mine"], [descriptor])
            server.recv(1)
        while not reply.done():
            taken()
        return reply.result().text


def test_the_server_takes_only_regular_files_in_the_places_of_uploads(firn, path):
    with path.open() as file, socket.socket(socket.AF_UNIX) as other:
        assert "upload them" in load_shared(firn, fresh_name(), other.fileno())
        assert "upload them" in load_shared(firn, fresh_name(), file.fileno(), position=1)
        assert '"rows_added":100000' in load_shared(firn, fresh_name(), file.fileno())


@pytest.mark.parametrize(
    ("flags", "says"), [(os.O_PATH, "upload them"), (os.O_WRONLY, "it cannot be read")]
)
def test_the_server_reads_no_file_that_was_not_opened_for_reading(firn, path, flags, says):
    name, descriptor = fresh_name(), os.open(path, flags)
    answer = load_shared(firn, name, descriptor)
    os.close(descriptor)
    assert says in answer
    assert hashlib.sha256(TEXT).hexdigest() not in answer
    assert not firn.catalog().table_exists(name)


def test_a_file_that_changes_during_its_load_is_refused(firn, path):
    name = fresh_name()
    path.write_bytes(TEXT + TEXT[8:] * 20)
    with path.open("ab") as file, path.open() as shared:
        answer = load_shared(
            firn, name, shared.fileno(), taken=lambda: os.write(file.fileno(), b"1,more\n")
        )
    assert "still being written" in answer
    assert not firn.catalog().table_exists(name)
