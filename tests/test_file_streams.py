"""Streams that load each new file of a folder or a bucket once."""

import contextlib
import gzip
import os
import time

import pytest

from governance import send, user_with
from helpers import failure, fresh_name, stored_rows, stored_types, unique
from tools.harness import wait_for


class Inbox:
    def __init__(self, server, folder):
        self.server, self.folder, self.name, self.table = server, folder, unique(), fresh_name()

    def put(self, path, *ids, text=None):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text or "id,city\n" + "".join(f"{each},Oslo\n" for each in ids))
        return file

    def command(self, glob, *flags):
        return (
            "stream",
            "add",
            self.name,
            self.table,
            "--files",
            glob,
            "--commit-every",
            "100ms",
            *flags,
        )

    def follow(self, glob="**/*.csv", *flags):
        self.server.json("location", "allow", self.folder)
        return self.server.json(*self.command(f"{self.folder}/{glob}", *flags))

    def shown(self):
        return send(self.server, "GET", f"/api/v1/buckets/default/streams/{self.name}").json()

    def ids(self):
        return [row[0] for row in stored_rows(self.server, self.table)]

    def reach(self, *ids, waiting=0):
        wait_for(
            lambda: len(self.ids()) >= len(ids) and self.shown()["lag"] == waiting, "the files"
        )
        assert self.ids() == sorted(ids)


@contextlib.contextmanager
def inbox_of(server, folder):
    inbox = Inbox(server, folder)
    yield inbox
    server.run("stream", "remove", inbox.name)


@pytest.fixture
def inbox(auto, tmp_path):
    with inbox_of(auto, tmp_path) as each:
        yield each


def test_new_late_and_twin_files_are_each_loaded_once(inbox):
    inbox.put("b.csv", 1)
    inbox.put("notes.txt", 9)
    inbox.follow()
    inbox.reach(1)
    os.utime(inbox.put("a/late.csv", 2), (1, 1))
    inbox.put("twin.csv", 1)
    with (inbox.folder / "slow.csv").open("w") as slow:
        print("id,city\n3,Oslo", file=slow, flush=True)
        inbox.reach(1, 1, 2, waiting=1)
        print("4,Oslo", file=slow)
    inbox.reach(1, 1, 2, 3, 4)
    inbox.server.json("stream", "remove", inbox.name)
    inbox.put("c.csv", 5)
    inbox.follow()
    inbox.reach(1, 1, 2, 3, 4, 5)


def test_a_bad_file_is_set_aside_until_it_is_mended(inbox):
    inbox.put("1.csv", 1)
    inbox.follow()
    inbox.put("2.csv", "two")
    inbox.put("3.csv", 3)
    inbox.reach(1, 3)
    (bad,) = wait_for(lambda: inbox.shown()["set_aside"], "the bad file")
    assert (bad["file"].endswith("/2.csv"), "two" in bad["reason"]) == (True, True)
    assert "1 file set aside" in inbox.server.run("status").stdout
    inbox.put("2.csv", 2)
    inbox.reach(1, 2, 3)
    assert inbox.shown()["set_aside"] == []
    inbox.put("3.csv", 3, 4)
    assert "has changed" in wait_for(lambda: inbox.shown()["set_aside"], "the change")[0]["reason"]
    assert inbox.ids() == [1, 2, 3]


def test_a_rollback_pauses_it_and_resuming_loads_the_files_again(inbox):
    inbox.put("1.csv", 1)
    inbox.follow("*.csv", "--mode", "upsert", "--key", "id", "--type", "id=int")
    first = inbox.server.catalog().load_table(inbox.table).current_snapshot().snapshot_id
    inbox.put("2.csv", 1, 2)
    inbox.reach(1, 2)
    inbox.server.json("table", "rollback", inbox.table, "--to", str(first))
    assert (inbox.shown()["paused_by_rollback"], inbox.ids()) == (True, [1])
    inbox.server.json("stream", "resume", inbox.name)
    inbox.reach(1, 2)
    assert stored_types(inbox.server, inbox.table)["id"] == "int"


def test_only_allowed_locations_are_read(inbox, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "secret.csv"
    outside.write_text("id,city\n66,Hell\n")
    assert "location allow" in failure(inbox.server, *inbox.command(f"{outside.parent}/*.csv"))
    inbox.server.json("location", "allow", inbox.folder)
    assert "no finished file" in failure(inbox.server, *inbox.command(f"{inbox.folder}/*.csv"))
    inbox.put("1.csv", 1)
    writer = user_with(inbox.server, "write", "--all")
    assert "is denied" in failure(writer, *inbox.command(f"{inbox.folder}/*.csv"))
    inbox.follow()
    (inbox.folder / "link.csv").symlink_to(outside)
    inbox.put("2.csv", 2)
    inbox.reach(1, 2)


def test_objects_through_kills(start, minio, tmp_path):
    prefix, s3 = unique(), minio.s3

    def put(number):
        body = gzip.compress(f'{{"id": {number}}}\n'.encode())
        s3.put_object(Bucket="lake", Key=f"{prefix}/{number * 7919 % 1500}.json.gz", Body=body)

    with start("minio") as server, inbox_of(server, tmp_path) as inbox:
        put(0)
        server.json("location", "allow", f"s3://lake/{prefix}")
        server.json(*inbox.command(f"s3://lake/{prefix}/*.json.gz"))
        for number in range(1, 1500):
            put(number)
            if number % 400 == 0:
                server.kill()
                server.start()
                time.sleep(0.2)
        inbox.reach(*range(1500))
