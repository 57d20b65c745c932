"""Writers against maintenance, and against firn's own streams."""

import itertools
import multiprocessing
from functools import partial

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import CommitFailedException, ValidationException

from crafted import commit_position_delete
from flows import more_rows, posted, posting
from governance import send
from helpers import (
    Rest,
    append_each,
    compaction_of,
    data_files,
    ids,
    name_of,
    new_table,
    pending_append,
    read_ids,
    write_bytes,
)
from tools.harness import wait_for

NO_RETRIES = {"commit.retry.num-retries": "0"}
EAGER = {"firn.compaction.quiet-period": "0s", "firn.compaction.min-input-files": "2"}
CITIES = pa.schema([("id", pa.int64()), ("city", pa.string())])


def by_city(server, **properties):
    table = new_table(server, CITIES, properties=NO_RETRIES | properties)
    table.update_spec().add_identity("city").commit()
    return table


@pytest.mark.files_only
def test_five_hundred_appends_without_retries_under_constant_maintenance(auto):
    churn = {
        "history.expire.max-snapshot-age-ms": "1000",
        "firn.manifests.min-count": "2",
        "firn.sweep.unreferenced-for": "20s",
        "firn.sweep.noncurrent-for": "1s",
    }
    table = new_table(auto, properties=NO_RETRIES | EAGER | churn)
    append_each(table, range(500))
    assert read_ids(table) == list(range(500))
    assert table.metadata.last_sequence_number > 550
    jobs = auto.json("table", "jobs", name_of(table))["jobs"]
    assert {job["kind"] for job in jobs if job["state"] == "succeeded"} >= {
        "compact",
        "expire",
        "metadata",
    }
    assert [job for job in jobs if job["state"] == "failed"] == []


@pytest.mark.parametrize(("version", "times"), [("1", 5), ("2", 100)])
def test_a_stale_handle_appends_after_each_compaction(firn, version, times):
    properties = {"format-version": version, "history.expire.max-snapshot-age-ms": "0"}
    table = new_table(firn, properties=NO_RETRIES | properties)
    append_each(table, [0, 1])
    for value in range(2, 2 + times):
        assert firn.maintain(name_of(table))["compact"]["state"] == "succeeded"
        table.append(ids(value))
    assert read_ids(table) == list(range(2 + times))


def test_an_overwrite_is_rebased_unless_its_files_were_replaced(firn):
    table = by_city(firn)
    table.append(pa.table({"id": [1, 2], "city": ["Oslo", "Rome"]}))
    table.append(pa.table({"id": [3], "city": ["Rome"]}))
    stale = firn.catalog().load_table(table.name())
    firn.maintain(name_of(table))
    with pytest.raises(CommitFailedException, match="could not rebase"):
        stale.delete("id = 2")
    table.overwrite(pa.table({"id": [4], "city": ["Oslo"]}), "city = 'Oslo'")
    assert read_ids(table) == [2, 3, 4]


def test_a_position_delete_of_a_replaced_file_is_refused(firn, rest):
    table = new_table(firn)
    append_each(table, range(3))
    target = data_files(table)[0]
    firn.maintain(name_of(table))
    reply = commit_position_delete(rest, table, target, 0)
    assert (reply.status_code, "has been compacted" in reply.text) == (409, True)


def test_a_commit_to_a_branch_is_not_failed_by_maintenance_of_main(firn):
    table = new_table(firn, properties=NO_RETRIES)
    append_each(table, range(2))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "dev").commit()
    firn.maintain(name_of(table))
    table.append(ids(2), branch="dev")
    assert read_ids(table, snapshot_id=table.refs()["dev"].snapshot_id) == [0, 1, 2]
    assert read_ids(table) == [0, 1]


def append_25(settings, name, together, first):
    """The values that were acknowledged."""
    handle, landed = RestCatalog("firn", **settings).load_table(name), []
    together.wait()
    for value in range(first, first + 25):
        try:
            handle.append(ids(value))
            landed.append(value)
        except CommitFailedException:
            handle.refresh()
    return landed


@pytest.mark.parametrize("blind", ["false", "true"])
def test_eight_processes_get_409s_unless_appends_are_blind(firn, blind):
    table = new_table(firn, properties=NO_RETRIES | {"firn.commit.blind-appends": blind})
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["pyiceberg.catalog.rest", "pyiceberg.io.pyarrow"])
    with processes.Manager() as shared, processes.Pool(8) as pool:
        write = partial(append_25, table.catalog.properties, table.name(), shared.Barrier(8))
        landed = sorted(value for each in pool.map(write, range(0, 200, 25), 1) for value in each)
    assert read_ids(table) == landed
    assert (len(landed) == 200) == (blind == "true")


def test_compaction_keeps_away_from_a_partition_whose_rows_are_being_changed(auto):
    table = by_city(
        auto, **EAGER, **{"firn.compaction.writer-pause": "1h", "firn.compaction.enabled": "false"}
    )
    for i in range(0, 9, 3):
        table.append(pa.table({"id": [i, i + 1, i + 2], "city": ["Oslo", "Rome", "San José"]}))
    table.delete("id = 0")
    write_bytes(table, f"{table.location()}/data/city=San+Jos%C3%A9/0-deletes.parquet", b"")
    auto.json("table", "alter", name_of(table), "--unset", "firn.compaction.enabled")
    wait_for(lambda: len(data_files(table)) == 2 + 1 + 3, "compaction of Rome alone")
    assert len(auto.json("status", name_of(table))["skipped"]) == 2
    auto.json("table", "alter", name_of(table), "--set", "firn.compaction.writer-pause=1ms")
    wait_for(lambda: len(data_files(table)) == 3, "compaction of the rest")


def test_compaction_waits_for_a_branch_that_main_can_be_forwarded_to(auto):
    table = new_table(auto, properties={"firn.compaction.enabled": "false"} | EAGER)
    append_each(table, range(3))
    auto.json("table", "branch", name_of(table), "audit")
    auto.json("table", "alter", name_of(table), "--unset", "firn.compaction.enabled")
    assert (
        "fast-forwarded to the branch 'audit'"
        in compaction_of(auto.json("status", name_of(table)))["reason"]
    )
    auto.json("table", "branch", name_of(table), "audit", "--drop")
    wait_for(lambda: len(data_files(table)) == 1, "compaction")


def test_a_commit_that_tags_its_own_snapshot_is_rebased(firn, rest):
    table = new_table(firn)
    append_each(table, range(2))
    body = pending_append(table, ids(2))
    body["updates"].append(body["updates"][-1] | {"ref-name": "v1", "type": "tag"})
    firn.maintain(name_of(table))
    assert rest.send("POST", rest.path_of(table), body).ok
    assert read_ids(table, snapshot_id=table.refresh().refs()["v1"].snapshot_id) == [0, 1, 2]


def yields(server, outcome):
    line = f'firn_stream_yields_total{{outcome="{outcome}"}} '
    return int(send(server, "GET", "/metrics").text.partition(line)[2].split()[0])


@pytest.mark.parametrize("query", [{}, {"mode": "upsert", "key": "id"}])
def test_appends_and_deletes_land_beside_a_stream_with_their_default_retries(auto, query):
    table = new_table(auto, properties={"firn.compaction.enabled": "false"})
    table.append(ids(*range(10)))
    before = yields(auto, "committed")
    with posting(auto, name_of(table), 1000, **query) as acknowledged:
        for value in range(3):
            more_rows(acknowledged)
            table.append(ids(10 + value))
            more_rows(acknowledged)
            table.delete(f"id = {value}")
        more_rows(acknowledged)
    assert read_ids(table) == [*range(3, 13), *acknowledged]
    assert yields(auto, "committed") > before


def test_a_delete_lands_beside_a_stream_that_replaces_rows(auto):
    table = new_table(auto, properties={"firn.compaction.enabled": "false"})
    table.append(ids(*range(10)))
    posted(auto, name_of(table), [{"id": 1000 + each} for each in range(5000)])
    with posting(auto, name_of(table), 1000, mode="upsert", key="id") as acknowledged:
        for value in range(3):
            more_rows(acknowledged, 10)
            table.refresh().delete(f"id = {value}")
    assert read_ids(table) == [*range(3, 10), *range(1000, 6000)]


def test_a_stream_s_files_are_merged_although_another_engine_has_just_deleted_rows(auto):
    table = new_table(auto, properties={"firn.compaction.max-delay": "1s"})
    table.append(ids(1, 2))
    table.delete("id = 1")
    for value in range(3, 120):
        posted(auto, name_of(table), [{"id": value}])
    wait_for(lambda: len(data_files(table)) < 50, "compaction", 20)
    assert read_ids(table) == list(range(2, 120))


def test_a_delete_still_fails_if_the_stream_has_added_a_row_that_it_matches(auto):
    table = new_table(auto, properties={"firn.ingest.yield-for": "1s"})
    table.append(ids(1, 2))
    posted(auto, name_of(table), [{"id": 1}])
    with pytest.raises(ValidationException):
        table.delete("id = 1")
    posted(auto, name_of(table), [{"id": 3}])
    assert read_ids(table) == [1, 1, 2, 3]


@pytest.mark.parametrize("reloads", [False, True])
def test_a_writer_that_always_loses_does_not_stop_the_stream(auto, reloads):
    def lose():
        stale = {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": next(bases)}
        reply = rest.send("POST", rest.path_of(table), {"requirements": [stale], "updates": []})
        assert reply.status_code == 409
        if reloads:
            assert rest.send("GET", rest.path_of(table)).ok
        return len(acknowledged) > 60 and yields(auto, "lapsed") > before

    table, rest = new_table(auto, properties={"firn.ingest.yield-for": "1s"}), Rest(auto)
    bases, before = itertools.count(1), yields(auto, "lapsed")
    with posting(auto, name_of(table), 0) as acknowledged:
        wait_for(lose, "the stream to go on", 30)
