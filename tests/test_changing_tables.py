"""Maintenance of tables whose rows keep changing, with DuckDB and PyIceberg as the judges."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from crafted import commit_equality_delete
from engines.clients import start_duckdb
from flows import posted
from governance import load
from helpers import Rest, data_files, ids, name_of, new_table, read_ids, unique
from mirrors import delta_rows, open_mirror
from proxy import Gate
from tools.harness import Firn, wait_for

ROWS = 30_000


def new_rows(server, *properties, files=1):
    """A table of ROWS rows, and a dict of them."""
    size = ROWS // files
    name = None
    for first in range(0, ROWS, size):
        text = "id,v\n" + "".join(f"{i},{i * 7919 % 1009}\n" for i in range(first, first + size))
        name = load(server, name, text)
        for each in properties if first == 0 else ():
            server.json("table", "alter", name, *each.split())
    return name, {i: i * 7919 % 1009 for i in range(ROWS)}


def upgrade(server, name, version):
    table = server.catalog().load_table(name)
    change = {"action": "upgrade-format-version", "format-version": version}
    assert Rest(server).commit(table, change).ok


def upsert(server, name, rows, pick, count):
    changed = {key: pick.randrange(1009) for key in pick.sample(range(ROWS), count)}
    posted(server, name, [{"id": k, "v": v} for k, v in changed.items()], mode="upsert", key="id")
    rows |= changed


def check_rows(server, name, rows, folder):
    with start_duckdb(server, folder) as duck:
        assert duck.execute(f"SELECT id, v FROM firn.{name} ORDER BY id").fetchall() == sorted(
            rows.items()
        )
    found = server.catalog().load_table(name).scan().to_arrow().sort_by("id")
    assert list(zip(*found.to_pydict().values(), strict=True)) == sorted(rows.items())


def jobs_of(server, name, kind):
    return [job for job in server.json("table", "jobs", name)["jobs"] if job["kind"] == kind]


@pytest.mark.files_only
@pytest.mark.parametrize(("version", "strategy"), [(2, "binpack"), (2, "z-order"), (3, "sort")])
def test_upserts_that_land_during_a_compaction_are_carried_over(minio, tmp_path, version, strategy):
    flags = ("--storage", f"s3://lake/{unique()}", "--no-auto-maintenance")
    with (
        Gate(minio.url, b"/data/firn-") as gate,
        Firn(tmp_path, *flags, env=minio.env | {"AWS_ENDPOINT_URL": gate.url}) as server,
        ThreadPoolExecutor() as pool,
    ):
        settings = (
            "--sort-by v,id",
            f"--set firn.compaction.strategy={strategy}",
            "--set firn.mirror.delta=true",
        )
        name, rows = new_rows(server, *settings, files=3)
        upgrade(server, name, version)
        pick = random.Random(version)
        upsert(server, name, rows, pick, 500)
        compaction = pool.submit(server.maintain, name, "--only", "compact")
        assert gate.reached.wait(60)
        before = dict(rows)
        for _ in range(3):
            upsert(server, name, rows, pick, 500)
        gate.opened.set()
        job = compaction.result()["compact"]
        assert job["details"]["deletes_carried"] >= sum(rows[i] != v for i, v in before.items())
        assert (job["files_in"], job["records"]) == (4, ROWS)
        assert "threw away" not in job["details"]["summary"]
        check_rows(server, name, rows, tmp_path)
        table = server.catalog().load_table(name)
        written = max(
            (each for each in table.snapshots() if each.summary.operation.value != "replace"),
            key=lambda each: each.sequence_number,
        )
        assert server.rows(f"FROM changes('{name}', {written.snapshot_id})") == []
        # delta-rs holds Python's lock while it reads, and the gate runs in this process.
        server.stop()
        server.env["AWS_ENDPOINT_URL"] = minio.url
        server.start()
        mirrored = delta_rows(open_mirror(server, table))
        assert [(row["id"], row["v"]) for row in mirrored] == sorted(rows.items())


@pytest.mark.parametrize("version", [2, 3])
def test_data_is_rewritten_only_once_enough_of_it_is_dead(auto, tmp_path, version):
    # The merges must not wait for a quiet period.
    patient = "--set firn.compaction.quiet-period=1h --set firn.compaction.max-delay=1h"
    name, rows = new_rows(auto, patient)
    upgrade(auto, name, version)
    table = auto.catalog().load_table(name)
    (first,) = data_files(table)
    pick = random.Random(1)
    for _ in range(40):
        upsert(auto, name, rows, pick, 100)

    def is_tidy():
        status = auto.json("status", name)
        return status["delete_files"] <= 12 and status["data_files"] <= 20

    wait_for(is_tidy, "the merges")
    assert first.file_path in [file.file_path for file in data_files(table.refresh())]
    check_rows(auto, name, rows, tmp_path)

    def is_rewritten():
        upsert(auto, name, rows, pick, 300)
        return first.file_path not in [file.file_path for file in data_files(table.refresh())]

    wait_for(is_rewritten, "the rewrite")
    check_rows(auto, name, rows, tmp_path)
    assert [job for job in jobs_of(auto, name, "merge-deletes") if job["error"]] == []


def test_equality_deletes_become_position_deletes_beside_their_writer(auto):
    table = new_table(auto, properties={"firn.compaction.quiet-period": "0s"})
    table.append(pa.table({"id": range(ROWS)}))
    (first,) = data_files(table)
    rest, count = Rest(auto), 0
    deadline = time.monotonic() + 60
    # The writer never retries, and reads the table again only before each commit.
    while len(jobs_of(auto, name_of(table), "merge-deletes")) < 2:
        assert time.monotonic() < deadline
        reply = commit_equality_delete(rest, table.refresh(), [0, count], first.file_path)
        assert reply.ok, reply.text
        count += 1
    table.refresh().append(ids(0))
    wait_for(
        lambda: all(file["content"] != 2 for file in table.refresh().inspect.files().to_pylist()),
        "the conversion",
    )
    # PyIceberg cannot read a table that has equality deletes.
    assert read_ids(table) == [0, *range(count, ROWS)]
    assert first.file_path in [file.file_path for file in data_files(table)]
    assert auto.json("status", name_of(table))["deletes"] == count
