"""Change events cost what they change: which files they read, and how much memory their keys take."""

import contextlib
import random

import pytest

from flows import UNCHANGED, event, lines, new_orders, posted
from helpers import data_files, stored_rows

CDC = {"mode": "cdc", "key": "id"}


def statuses(server, name):
    return {row[0]: row[1] for row in stored_rows(server, name)}


def paths_of(server, name):
    return {
        server.local_path(each.file_path) for each in data_files(server.catalog().load_table(name))
    }


@contextlib.contextmanager
def unreadable(paths):
    contents = {path: path.read_bytes() for path in paths}
    for path, content in contents.items():
        path.write_bytes(bytes(len(content)))
    yield
    for path, content in contents.items():
        path.write_bytes(content)


@pytest.mark.parametrize("version", [2, 3])
def test_events_read_only_the_data_files_whose_values_they_keep(firn, version):
    name = new_orders(firn, properties={"format-version": str(version)})

    def send(op, lsn, status, *keys):
        posted(firn, name, [event(op, lsn, {"id": key, "status": status}) for key in keys], **CDC)

    send("c", 10, "even", 0, 2, 4, 6, 8)
    even = paths_of(firn, name)
    send("c", 11, "odd", 1, 3, 5, 7, 9)
    send("d", 20, None, 1, 2)
    send("u", 1, "late", 1, 2, 3, 4)  # By now each file has its index.
    with unreadable(paths_of(firn, name) - even | paths_of(firn, f"{name}_deleted_keys")):
        with unreadable(even):
            send("u", 15, "newer", 1, 3, 4)
            send("c", 21, "back", 2)
            send("d", 22, None, 5)
            send("u", 2, "late", 5, 6, 7)
        send("u", 30, UNCHANGED, 0, 8)
    kept = {0: "even", 6: "even", 7: "odd", 8: "even", 9: "odd"}
    assert statuses(firn, name) == kept | {2: "back", 3: "newer", 4: "newer"}


def test_a_load_has_more_keys_than_fit_in_memory(start):
    rng = random.Random(1)
    first = [event("c", 5, {"id": key, "status": "first"}) for key in range(0, 80_000, 40)]
    first += [event("d", 5, {"id": key}) for key in range(20, 80_000, 40)]
    second = [
        event(rng.choice("uuud"), rng.choice([1, 9]), {"id": key, "status": "second"})
        for key in range(80_000)
    ]
    # One key's events fill more than the memory too. At one position the last to arrive wins.
    second += [event("u", 9, {"id": 40_001, "status": f"hot {i}"}) for i in range(25_000)]
    rng.shuffle(second)
    newest = {}
    for each in sorted(first + second, key=lambda each: each["source"]["lsn"]):
        newest[(each["after"] or each["before"])["id"]] = each["after"]
    with start("folder", "--memory=64MB", "--no-auto-maintenance") as server:
        name = new_orders(server)
        for events in (first, second):
            server.json("load", name, "-", "--mode", "cdc", "--key", "id", stdin=lines(events))
        assert [row[:2] for row in stored_rows(server, name)] == sorted(
            (key, row["status"]) for key, row in newest.items() if row
        )


def test_a_replay_passes_over_erased_keys_that_are_too_many_to_read(firn):
    name = new_orders(firn)
    log = [event("c", 5, {"id": key, "status": "first"}) for key in range(1500)]
    posted(firn, name, log, **CDC)
    firn.json("erase", name, "--where", "id >= 2", "--yes")
    posted(firn, name, [*log, event("u", 6, {"id": 7, "status": "later"})], **CDC)
    assert statuses(firn, name) == {0: "first", 1: "first", 7: "later"}
