"""When compaction runs by itself, and when it does not."""

import random
import time

import pyarrow as pa
import pytest
import requests

from helpers import (
    Rest,
    append_each,
    compaction_of,
    data_files,
    ids,
    name_of,
    new_table,
    read_ids,
    set_properties,
)
from tools.harness import wait_for

EAGER = {"firn.compaction.quiet-period": "200ms", "commit.retry.num-retries": "20"}


def replaces(table):
    return [s for s in table.refresh().snapshots() if s.summary.operation.value == "replace"]


def let_scheduler_pass(server):
    """Returns once a table that changed after the caller's has been compacted."""
    witness = new_table(server, properties=EAGER)
    append_each(witness, range(4))
    wait_for(lambda: replaces(witness), "the witness's compaction")


@pytest.mark.files_only
def test_sixty_one_row_appends_merge_within_thirty_seconds(auto):
    table = new_table(auto)
    append_each(table, range(60))
    wait_for(lambda: len(data_files(table)) <= 5, "compaction", 30)
    assert read_ids(table) == list(range(60))


@pytest.mark.files_only
def test_tiny_appends_merge_and_a_run_by_api_says_what_it_did(auto):
    table = new_table(auto)
    append_each(table, range(200))
    wait_for(lambda: len(data_files(table)) <= 3, "compaction", 30)
    job = wait_for(
        lambda: compaction_of(auto.json("status", name_of(table)))["last_job"], "the job's record"
    )
    assert (job["state"], job["trigger"], job["files_out"]) == ("succeeded", "automatic", 1)
    assert "small files" in job["reason"]

    session = Rest(auto).session
    api = f"{auto.url}/api/v1"

    def run():
        queued = session.post(
            f"{api}/buckets/default/namespaces/{table.name()[0]}/tables/t/maintain"
        )
        assert queued.status_code == requests.codes.accepted
        (job,) = (each for each in queued.json()["jobs"] if each["kind"] == "compact")
        return session.get(f"{api}/jobs/{job['id']}?wait_ms=30000").json()

    table.append(ids(200))
    before = len(data_files(table))
    merged = run()
    assert (merged["state"], merged["files_in"], merged["records"]) == ("succeeded", before, 201)
    idle = run()
    assert (idle["state"], idle["reason"]) == (
        "skipped",
        "no partition has two small files that can be merged",
    )
    assert read_ids(table) == list(range(201))


def test_a_table_that_is_never_quiet_is_compacted(auto):
    busy = {"firn.compaction.quiet-period": "1h", "firn.compaction.max-delay": "2s"}
    table = new_table(auto, properties=EAGER | busy)
    count = 0
    deadline = time.monotonic() + 60
    while not replaces(table):
        assert time.monotonic() < deadline
        table.append(ids(count))
        count += 1
    assert read_ids(table) == list(range(count))


def test_it_waits_for_a_lull_and_says_when_it_will_run(auto):
    patient = {"firn.compaction.quiet-period": "1h", "firn.compaction.max-delay": "2h"}
    table = new_table(auto, properties=patient)
    append_each(table, range(5))
    let_scheduler_pass(auto)
    upcoming = auto.json("status", name_of(table))["next_job"]
    assert upcoming["due_at"]
    assert upcoming["reason"].startswith("5 small files")
    assert replaces(table) == []


def test_a_large_file_is_not_rewritten_for_tiny_ones(auto):
    table = new_table(auto, properties=EAGER)
    noise = random.Random(1).randbytes(8 * 500_000)
    table.append(
        pa.table({"id": pa.Array.from_buffers(pa.int64(), 500_000, [None, pa.py_buffer(noise)])})
    )
    (large,) = data_files(table)
    append_each(table, range(4))
    wait_for(lambda: replaces(table), "compaction")
    assert auto.maintain(name_of(table))["compact"]["state"] == "skipped"
    assert sorted(file.record_count for file in data_files(table)) == [4, 500_000]
    assert large.file_path in [file.file_path for file in data_files(table)]


def test_work_survives_a_restart_and_an_unchanged_table_is_left_alone(start):
    with start("folder", "--no-auto-maintenance") as server:
        table = new_table(server, properties=EAGER)
        append_each(table, range(6))
        assert "automatic maintenance is off" in server.run("status", name_of(table)).stdout
        server.kill()
        server.flags = ()
        server.start()
        wait_for(lambda: replaces(table), "compaction of what was written before the restart")
        settled = table.metadata_location

        server.stop()
        server.start()
        let_scheduler_pass(server)
        assert table.refresh().metadata_location == settled


def test_a_table_can_opt_out(auto):
    table = new_table(auto, properties=EAGER | {"firn.compaction.enabled": "false"})
    append_each(table, range(5))
    let_scheduler_pass(auto)
    assert len(data_files(table)) == 5
    assert "turned off" in compaction_of(auto.json("status", name_of(table)))["reason"]


def test_another_jobs_turn_does_not_cut_the_lull_short(auto):
    table = new_table(
        auto,
        properties={
            "firn.compaction.quiet-period": "0s",
            "history.expire.max-snapshot-age-ms": "5000",
        },
    )
    append_each(table, range(2))
    let_scheduler_pass(auto)
    set_properties(
        table, **{"firn.compaction.quiet-period": "1h", "firn.compaction.max-delay": "1h"}
    )
    append_each(table, range(2, 6))
    wait_for(lambda: len(table.refresh().snapshots()) == 1, "expiry")
    assert len(data_files(table)) == 6
