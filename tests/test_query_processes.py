"""A query's process keeps its engine warm, and leaves nothing of one caller for the next."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from governance import load, user_with
from helpers import failure
from tools.harness import BINARY, wait_for

pytestmark = pytest.mark.files_only

SPILLS = "SELECT count(*) FROM (SELECT DISTINCT md5(range::TEXT) FROM range(2000000))"


def children(server):
    pids = set()
    for path in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # The thread may have ended meanwhile.
            pids.update(map(int, path.read_text().split()))
    return pids


def threads_of(pid):
    return {int(path.name) for path in Path(f"/proc/{pid}/task").iterdir()}


@pytest.fixture
def server(start):
    with start("folder", "--no-auto-maintenance", "--query-memory", "96MB") as server:
        yield server


def test_callers_share_an_engine_and_nothing_else(server):
    name, secret = load(server), load(server)
    ann = user_with(server, "read", name, "--rows", "region = 'eu'", "--mask", "ssn=last4")
    # DuckDB numbers the connections to one database.
    number = "SELECT current_connection_id()"
    ((first,),) = server.rows(number)
    process = children(server)

    sql = f"SELECT current_user(), user, count(*), min(ssn) FROM {name}"
    for _ in range(2):
        assert server.rows(sql) == [("root", "root", 4, "111-22-3333")]
        assert ann.rows(sql) == [(ann.name, ann.name, 2, "****3333")]
        assert len(server.rows(f"WITH kept AS MATERIALIZED (FROM {secret}) FROM kept")) == 4
        assert "denied" in failure(ann, "sql", f"FROM {secret}")
        assert "does not exist" in failure(ann, "sql", "FROM kept")

    for leaves, finds in [
        (f"CREATE TEMP TABLE kept AS FROM {secret}", "FROM kept"),
        (f"CREATE TEMP VIEW kept AS FROM {secret}", "FROM kept"),
        ("CREATE MACRO kept() AS 1", "SELECT kept()"),
        ("PREPARE kept AS SELECT 1", "EXECUTE kept"),
        ("SET VARIABLE kept = 1", "SELECT if(getvariable('kept') IS NULL, error('unset'), 1)"),
    ]:
        assert (server.run("sql", leaves).returncode == 0) == ("TABLE" in leaves)
        assert ann.run("sql", finds).returncode == 1, finds
    assert server.run("sql", "SET TimeZone = 'Asia/Tokyo'; SELECT now()").returncode == 0
    assert ann.rows("SELECT hour(TIMESTAMPTZ '2026-01-01 05:00:00+00')") == [(5,)]

    draws = set()
    for _ in range(2):
        server.rows("SELECT setseed(0.5)")
        draws.update(ann.rows("SELECT random()"))
    assert len(draws) == 2

    server.json("revoke", ann.name, "read", name)
    assert "denied" in failure(ann, "sql", sql)
    assert server.rows(number)[0][0] > first + 20
    assert children(server) == process


def test_a_query_that_spills_or_fails_leaves_the_next_a_sound_engine(server):
    for _ in range(2):
        assert server.rows(SPILLS) == [(2_000_000,)]
        assert not list((server.data / "scratch").iterdir())
    late = "SELECT if(range < 300000, range, error('too far')) AS n FROM range(400000)"
    for form in ("csv", "parquet"):
        command = [BINARY, "sql", late, "--format", form]
        env = server.env | {"FIRN_URL": server.url}
        ran = subprocess.run(command, env=env, capture_output=True, check=False)
        assert (ran.returncode, b"too far" in ran.stderr) == (1, True)
        assert b"too far" not in ran.stdout
        assert form != "csv" or ran.stdout.endswith(b"\n")
        assert server.rows("SELECT 1") == [(1,)]


def test_a_long_query_gives_way_and_the_next_does_not(server):
    server.rows("SELECT 1")
    (pid,) = children(server)

    usual = os.getpriority(os.PRIO_PROCESS, pid)
    if usual >= 10:
        pytest.skip("the tests run at a low priority")

    def niceness(threads):
        return {os.getpriority(os.PRIO_PROCESS, thread) for thread in threads}

    old = threads_of(pid)
    env = server.env | {"FIRN_URL": server.url}
    with subprocess.Popen([BINARY, "sql", "SELECT sleep_ms(2000)"], env=env):
        wait_for(lambda: niceness(old - {pid}) == {10}, "the query to give way")
    server.rows("SELECT 1")
    assert niceness(threads_of(pid) - old) == {usual}


def test_an_erasure_ends_the_processes_that_have_cached_its_rows(server):
    name = load(server)
    sql = f"SELECT max(ssn), count(*), sum(salary) FROM {name}"
    assert server.rows(sql) == [("777-88-9999", 4, 27000)]
    cached = children(server)
    assert cached
    server.json("erase", name, "--where", "id = 3", "--yes")
    assert not cached & children(server)
    assert server.rows(sql) == [("444-55-6666", 3, 20000)]
