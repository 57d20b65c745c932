"""The way back after a mistake: retention, thinned streams, rollbacks and wrong clocks."""

import datetime
import json
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from pyiceberg.table import StaticTable
from pyiceberg.table.snapshots import ancestors_of

from flows import event, new_orders, posted, set_contract
from governance import load, user_with
from growth import MANUAL, delete_sqlite, offline_json, storage_flags
from helpers import (
    append_each,
    failure,
    fresh_name,
    ids,
    name_of,
    new_table,
    read_ids,
    stored_rows,
)
from proxy import Gate
from tools.harness import Firn, file_sizes, wait_for

DAY_MS = 86_400_000
FEW = ("--set", "firn.ingest.max-snapshots=12")


def redate(server, table, change):
    """Edits the times in the table's metadata file, as if a clock had shown others."""
    path = server.local_path(table.refresh().metadata_location)
    server.stop()
    metadata = json.loads(path.read_text())
    change(metadata)
    path.write_text(json.dumps(metadata))
    server.start()


def age_by_a_week(metadata):
    metadata["last-updated-ms"] -= 7 * DAY_MS
    for each in (*metadata["snapshots"], *metadata["snapshot-log"], *metadata["metadata-log"]):
        each["timestamp-ms"] -= 7 * DAY_MS


def history(server, name):
    return server.json("table", "history", name)["snapshots"]


def now_text():
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


def stream(server, name, values):
    """The snapshot of each batch, and a time at which it was the head."""
    batches = {}
    for value in values:
        snapshot = posted(server, name, [{"id": value}])["snapshot_id"]
        batches[value] = (snapshot, now_text())
        time.sleep(0.002)
    return batches


def streamed_table(server):
    name = load(server, fresh_name(), "id\n0\n")
    server.json("table", "alter", name, *FEW)
    return name


def test_the_head_of_an_idle_table_outlasts_the_mistake_that_replaces_it(start):
    with start("folder", "--no-auto-maintenance") as server:
        table = new_table(server)
        name = name_of(table)
        append_each(table, [1, 2, 3])
        old, tagged, good = (each.snapshot_id for each in table.snapshots())
        server.json("table", "tag", name, "audited", "--at", str(tagged))
        redate(server, table, age_by_a_week)

        table.refresh().overwrite(ids(666))
        server.json("table", "tag", name, "audited", "--drop")
        server.maintain(name, "--grace", "0s")
        assert table.refresh().snapshot_by_id(old) is None
        assert read_ids(table, snapshot_id=tagged) == [1, 2]
        server.json("table", "rollback", name, str(good))
        assert read_ids(table) == [1, 2, 3]


def test_a_time_from_the_history_picks_its_snapshot_and_a_rollback_says_what_it_did(firn):
    table = new_table(firn)
    name = name_of(table)
    append_each(table, [1, 2, 3])
    listed = re.findall(r"^(.* UTC) +(\d+)", firn.run("table", "history", name).stdout, re.M)
    for rows, (moment, _) in enumerate(listed, 1):
        assert firn.rows(f"SELECT count(*) FROM {name} AT (TIMESTAMP => '{moment}')") == [(rows,)]

    (_, _), (moment, second), (_, third) = listed
    said = firn.run("table", "rollback", name, moment).stdout
    assert read_ids(table) == [1, 2]
    assert re.search(rf"from snapshot {third} .* 3 rows\n +to +snapshot {second} .* 2 rows", said)
    assert f"A rollback to {third} undoes this" in said
    assert "already" in firn.run("table", "rollback", name, second).stdout


def test_a_rollback_counts_a_row_that_was_replaced_twice_as_one(firn):
    name = load(firn, fresh_name(), "id,n\n" + "".join(f"{key},0\n" for key in range(5)))
    first = str(history(firn, name)[0]["id"])
    for keys in ("0,1\n", "0,2\n1,2\n"):
        firn.json("load", name, "-", "--mode", "upsert", "--key", "id", stdin="id,n\n" + keys)
    assert len(stored_rows(firn, name)) == 5
    summary = firn.catalog().load_table(name).current_snapshot().summary
    assert int(summary["total-records"]) - int(summary["total-position-deletes"]) == 5
    assert firn.json("table", "rollback", name, first)["rollback"]["from"]["rows"] == 5


def placed(server, name):
    """The ids in the table, and those in its quarantine."""
    held = [json.loads(row[-1])["id"] for row in stored_rows(server, f"{name}_quarantine")]
    return [row[0] for row in stored_rows(server, name)], sorted(held)


def test_a_rollback_past_a_replay_leaves_each_row_in_the_table_or_its_quarantine(firn):
    name = new_orders(firn)
    set_contract(firn, name, "checks: [range: {column: id, max: 1}]")
    before = posted(firn, name, [{"id": 1}, {"id": 2}, {"id": 3}])["snapshot_id"]
    set_contract(firn, name, "checks: [range: {column: id, max: 2}]")
    firn.json("table", "replay", name)
    after = posted(firn, name, [{"id": 4}])["snapshot_id"]
    assert placed(firn, name) == ([1, 2], [3, 4])

    assert "_quarantine was rolled back" in firn.run("table", "rollback", name, str(before)).stdout
    assert placed(firn, name) == ([1], [2, 3])
    firn.json("table", "rollback", name, str(after))
    assert placed(firn, name) == ([1, 2], [3, 4])
    # The first replay's states are the newest that lack the second, and must not be taken.
    firn.json("table", "rollback", name, str(before))
    firn.json("table", "replay", name)
    firn.json("table", "rollback", name, str(before))
    assert placed(firn, name) == ([1], [2, 3])


def test_a_rollback_that_waits_behind_a_replay_puts_its_rows_back(minio, tmp_path):
    with (
        Gate(minio.url, None) as gate,
        Firn(
            tmp_path, *storage_flags(), MANUAL, env=minio.env | {"AWS_ENDPOINT_URL": gate.url}
        ) as server,
        ThreadPoolExecutor(2) as pool,
    ):
        name = new_orders(server)
        set_contract(server, name, "checks: [range: {column: id, max: 1}]")
        before = posted(server, name, [{"id": 1}, {"id": 2}, {"id": 3}])["snapshot_id"]
        set_contract(server, name, "checks: [range: {column: id, max: 2}]")
        quarantine = server.catalog().load_table(f"{name}_quarantine").location()
        gate.marker = f"PUT /{quarantine.removeprefix('s3://')}/metadata/0000".encode()
        replay = pool.submit(server.json, "table", "replay", name)
        assert gate.reached.wait(60)
        rollback = pool.submit(server.json, "table", "rollback", name, str(before))
        assert not wait([rollback], timeout=1).done
        gate.opened.set()
        assert (
            rollback.result()["rollback"]["from"]["snapshot_id"] == replay.result()["snapshot_id"]
        )
        assert placed(server, name) == ([1], [2, 3])


def test_a_rollback_to_before_the_first_snapshot_puts_replayed_rows_back(firn):
    name = new_orders(firn)
    set_contract(firn, name, "checks: [range: {column: id, max: 1}]")
    empty = now_text()
    time.sleep(0.002)
    posted(firn, name, [{"id": 1}, {"id": 2}, {"id": 3}])
    set_contract(firn, name, "checks: [range: {column: id, max: 2}]")
    replayed = firn.json("table", "replay", name)["snapshot_id"]
    assert placed(firn, name) == ([1, 2], [3])

    firn.json("table", "rollback", name, empty)
    assert placed(firn, name) == ([], [2, 3])
    firn.json("table", "rollback", name, str(replayed))
    assert placed(firn, name) == ([1, 2], [3])


@pytest.mark.parametrize(
    ("query", "most_bytes"),
    [({}, 50_000), ({"mode": "cdc", "key": "id", "keep_log": "true"}, 100_000)],
)
def test_a_batch_stores_little(start, query, most_bytes):
    def send_batch(number):
        rows = [{"id": number}]
        if query:
            rows = [event("c", 2 * number, *rows), event("d", 2 * number + 1, {"id": number - 3})]
        posted(server, name, rows, **query)

    def stored():
        return file_sizes(tables)

    with start() as server:
        table = new_table(server, properties={"firn.ingest.linger": "0ms"})
        name, tables = name_of(table), server.local_path(table.location()).parent
        # So that nothing removes files while they are counted.
        server.json("defaults", "--set", "firn.compaction.enabled=false")
        server.json("defaults", "--set", "firn.sweep.enabled=false")
        for number in range(1, 105):
            send_batch(number)
        before = stored()
        for number in range(105, 121):
            send_batch(number)
        assert sum(size for path, size in stored().items() if path not in before) < 16 * most_bytes


def test_a_rollback_can_bring_back_a_dropped_column(firn):
    name = load(firn, fresh_name(), "id,city\n1,Oslo\n")
    good = str(history(firn, name)[0]["id"])
    firn.json("table", "alter", name, "--drop-column", "city")
    load(firn, name, "id\n2\n")
    firn.maintain(name)
    assert "--columns" in firn.run("table", "rollback", name, good).stdout
    assert stored_rows(firn, name) == [(1,)]
    assert "'city'" in firn.run("table", "rollback", name, good, "--columns").stdout
    assert stored_rows(firn, name) == [(1, "Oslo")]


@pytest.mark.own_database
def test_a_stream_is_thinned_and_can_be_undone_after_a_recovery(tmp_path):
    with Firn(tmp_path) as server:
        name = streamed_table(server)
        before = now_text()
        batches = stream(server, name, range(1, 121))
        assert len(history(server, name)) <= 12 + 16 + 4
        location = server.json("table", "describe", name)["metadata_location"]
    delete_sqlite(server)
    offline_json(server, "recover")

    with Firn(tmp_path, "--no-auto-maintenance") as server:
        table = server.catalog().load_table(name)
        kept = {each.snapshot_id for each in table.snapshots()}
        logged = [each.snapshot_id for each in table.metadata.snapshot_log]
        line = [each.snapshot_id for each in ancestors_of(table.current_snapshot(), table.metadata)]
        assert logged == line[: len(logged)][::-1]
        assert len(logged) < len(kept)
        assert StaticTable.from_metadata(location, table.io.properties).snapshots()

        for value in range(119, 0, -9):
            snapshot, moment = batches[value]
            reply = server.json("table", "rollback", name, moment)
            chosen = reply["rollback"]["to"]
            assert read_ids(table) == list(range(chosen["rows"]))
            if snapshot in kept:
                assert (chosen["snapshot_id"], reply["notices"]) == (snapshot, [])
            else:
                assert chosen["rows"] <= value
                assert f"before it is snapshot {chosen['snapshot_id']}" in reply["notices"][0]
                query = f"FROM {name} AT (TIMESTAMP => '{moment}')"
                assert "is not kept" in failure(server, "sql", query)
        server.json("table", "rollback", name, before)
        assert read_ids(table) == [0]


def test_a_table_that_had_no_snapshot_is_rolled_back_to_empty(firn):
    name = new_orders(firn)
    empty = now_text()
    time.sleep(0.002)
    cdc = {"mode": "cdc", "key": "id"}
    posted(firn, name, [event("c", 1, {"id": 1}), event("d", 9, {"id": 2})], **cdc)
    full = now_text()
    time.sleep(0.002)
    assert "does not reach back" in failure(firn, "table", "rollback", name, "2020-01-01 00:00:00")

    assert firn.json("table", "rollback", name, empty)["rollback"]["to"]["rows"] == 0
    assert stored_rows(firn, name) == []
    posted(firn, name, [event("c", 2, {"id": 2})], **cdc)  # The delete was undone too.
    assert [row[0] for row in stored_rows(firn, name)] == [2]
    firn.json("table", "rollback", name, full)
    assert [row[0] for row in stored_rows(firn, name)] == [1]


def test_a_loaded_snapshot_and_those_after_it_are_not_thinned(start):
    with start() as server:
        name = streamed_table(server)
        stream(server, name, range(1, 41))
        reader = user_with(server, "read", name)
        table = reader.catalog().load_table(name)
        loaded = table.current_snapshot().snapshot_id
        server.stop()
        server.start()
        stream(server, name, range(41, 101))
        server.maintain(name, "--grace", "0s")
        assert sorted(table.scan().to_arrow()["id"].to_pylist()) == list(range(41))
        line = ancestors_of(table.refresh().current_snapshot(), table.metadata)
        assert loaded in [each.snapshot_id for each in line]


def test_a_client_that_polls_keeps_its_files_but_not_the_streams_history(start):
    with start() as server:
        name = streamed_table(server)
        server.json("table", "alter", name, "--set", "firn.ingest.linger=0s")
        catalog, loaded = server.catalog(), []
        for first in range(1, 521, 10):
            stream(server, name, range(first, first + 10))
            loaded.append(catalog.load_table(name))
        assert len(loaded[-1].snapshots()) < 150
        early = loaded[15]
        assert loaded[-1].snapshot_by_id(early.metadata.current_snapshot_id) is None
        unread = early.snapshot_by_id(early.current_snapshot().parent_snapshot_id).manifest_list
        wait_for(lambda: not server.local_path(unread).exists(), "a list to be removed")
        assert sorted(early.scan().to_arrow()["id"].to_pylist()) == list(range(161))


def test_what_a_stream_supersedes_is_removed_and_every_kept_state_stays_readable(start):
    def unneeded():
        needed = set()
        for snapshot in table.snapshots():
            manifests = snapshot.manifests(table.io)
            entries = (entry for each in manifests for entry in each.fetch_manifest_entry(table.io))
            needed |= {snapshot.manifest_list, *(each.manifest_path for each in manifests)}
            needed |= {entry.data_file.file_path for entry in entries}
        stored = file_sizes(server.local_path(table.location())).keys()
        return {path for path in stored - map(server.local_path, needed) if path.suffix != ".json"}

    with start() as server:
        name = streamed_table(server)
        for first in (1, 41, 81):
            stream(server, name, range(first, first + 40))
            server.maintain(name, "--only", "compact")
        server.maintain(name, "--only", "expire")
        server.json("table", "alter", name, "--set", "firn.expiry.enabled=false")
        table = server.catalog().load_table(name)
        wait_for(lambda: not unneeded(), "the files of thinned states to be removed")
        assert len(table.snapshots()) < 20
        for snapshot in table.snapshots():
            rows = int(snapshot.summary["total-records"])
            assert read_ids(table, snapshot_id=snapshot.snapshot_id) == list(range(rows))
        assert server.run("verify", name).returncode == 0


def test_without_automatic_maintenance_a_stream_is_thinned_only_on_request(firn):
    name = streamed_table(firn)
    stream(firn, name, range(1, 41))
    assert len(history(firn, name)) == 41
    firn.maintain(name, "--only", "expire")
    # With the state before the stream, and perhaps the one that the ledger has last counted.
    assert len(history(firn, name)) in (12 + 1, 12 + 2)


def test_a_commit_during_a_forward_clock_jump_dates_no_later_one(start):
    def jump(metadata):
        metadata["last-updated-ms"] += 365 * DAY_MS
        metadata["snapshots"][-1]["timestamp-ms"] += 365 * DAY_MS
        metadata["snapshot-log"][-1]["timestamp-ms"] += 365 * DAY_MS

    with start("folder", "--no-auto-maintenance") as server:
        table = new_table(server)
        name = name_of(table)
        append_each(table, [1, 2])
        redate(server, table, jump)
        # Java cannot make a commit on metadata that is dated ahead, so a writer's load corrects it.
        assert table.refresh().metadata.last_updated_ms <= time.time() * 1000
        load(server, name, "id\n3\n")
        between = time.time()
        load(server, name, "id\n4\n")
        then = table.refresh().snapshot_as_of_timestamp(int(between * 1000))
        assert read_ids(table, snapshot_id=then.snapshot_id) == [1, 2, 3]
        assert table.current_snapshot().timestamp_ms <= time.time() * 1000

        server.json("table", "alter", name, "--set", "history.expire.max-snapshot-age-ms=1")
        server.maintain(name, "--only", "expire")
        assert len(history(server, name)) == 1
