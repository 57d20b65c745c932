"""Several mounts of one volume, and what a crash or a move leaves of it."""

import contextlib
import errno
import json
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from governance import user_with
from growth import MASTER_KEY, delete_sqlite, offline_json, storage_flags
from proxy import Proxy
from tools.harness import Firn, wait_for
from tools.mounts import Mount
from volumes import MB, Volume, fails_with, furnish, needs_fuse, noise, tree

pytestmark = [needs_fuse, pytest.mark.own_database, pytest.mark.xdist_group("mount sharing")]


@pytest.fixture(scope="module", params=["folder", "minio", "two servers"])
def servers(request, start, tmp_path_factory):
    if request.param != "two servers":
        with start(request.param) as server:
            yield server, server
        return
    flags = (*storage_flags(), "--db", request.getfixturevalue("postgres").new_database())
    env = request.getfixturevalue("minio").env | MASTER_KEY
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(Firn(tmp_path_factory.mktemp("firn"), *flags, env=env))
            for _ in "ab"
        ]


@pytest.fixture
def pair(servers):
    volume = Volume(servers[0])
    with Mount(servers[0], volume.name) as a, Mount(servers[1], volume.name) as b:
        yield a, b


def test_another_mount_sees_a_file_once_it_is_closed(pair):
    a, b = pair
    for i in range(10):
        assert not (b / f"d{i}/new").exists()
        (a / f"d{i}").mkdir()
        with open(a / f"d{i}/new", "w") as file:
            file.write("x" * i)
            file.flush()
            assert os.listdir(b / f"d{i}") == []
        assert (b / f"d{i}/new").read_text() == "x" * i
        for mount in pair:
            with open(mount / "log", "a") as log:
                log.write(f"{i},")
    assert (a / "log").read_text() == "".join(f"{i},{i}," for i in range(10))
    (a / "d3").rename(a / "d0/moved")
    (a / "d4/new").unlink()
    assert (b / "d0/moved/new").read_text() == "xxx"
    for path in ("d3/new", "d4/new"):
        with fails_with(errno.ENOENT):
            (b / path).read_text()


def test_attributes_reach_the_bucket_while_the_servers_run(servers):
    volume = Volume(servers[0])
    bucket, prefix = volume.at("").values()
    own_id = servers[0].json("volume", "set", volume.name)["id"]
    prefix = prefix.replace(f"volumes/{volume.name}", f"volume-attributes/{own_id}")

    def modes():
        files = volume.s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        bodies = [volume.s3.get_object(Bucket=bucket, Key=each["Key"])["Body"] for each in files]
        return {x["path"]: x["mode"] for body in bodies for x in map(json.loads, body.iter_lines())}

    with Mount(servers[1], volume.name) as mount:
        furnish(mount.path)
        (mount / "bin").rename(mount / "moved")
        wait_for(lambda: modes().get("moved/run") == 0o755, "the journal", 20)
    assert "keeping the volumes" not in servers[1].log.read_text()


@pytest.mark.parametrize("size", [100, 20 * MB])
def test_when_two_change_a_file_both_versions_are_kept(pair, size):
    a, b = pair
    data = noise(size)
    (a / "f").write_bytes(data)
    early, late = (os.open(mount / "f", os.O_RDWR) for mount in pair)
    assert os.pread(late, size, 0) == data
    os.write(early, b"early")
    os.write(late, b"late!")
    os.close(early)
    with fails_with(errno.ESTALE):
        os.close(late)
    for mount in pair:
        name, other = sorted(os.listdir(mount.path))
        assert (name, other[:11]) == ("f", "f.conflict-")
        assert [(mount / each).read_bytes() for each in (name, other)] == [
            b"early" + data[5:],
            b"late!" + data[5:],
        ]
    assert other in b.log.read_text()


def test_a_reader_never_gets_a_mix_of_two_versions(pair):
    a, b = pair
    (a / "f").write_bytes(b"1" * 9 * MB)
    with open(b / "f", "rb", 0) as reader:
        assert reader.read(1) == b"1"
        (a / "f").write_bytes(b"2" * 9 * MB)
        with fails_with(errno.ESTALE):
            os.pread(reader.fileno(), 1, 8 * MB)
        assert set((b / "f").read_bytes()) == {ord("2")}


def test_a_file_that_keeps_being_replaced_is_always_there_and_whole(pair):
    a, b = pair

    def replace(numbers):
        for number in numbers:
            (a / "next").write_text(f"{number}," * number)
            (a / "next").replace(a / "f")

    replace([1])
    with ThreadPoolExecutor(1) as pool:
        replacing, last = pool.submit(replace, range(2, 40)), 1
        while not replacing.done():
            items = (b / "f").read_text().split(",")[:-1]
            assert set(items) == {str(len(items))}
            assert last <= (last := len(items))
        replacing.result()


def test_a_mount_that_hangs_does_not_stop_the_others(firn):
    volume = Volume(firn)
    with Mount(firn, volume.name) as a, Mount(firn, volume.name) as b:
        (a / "f").write_text("old")
        assert (b / "f").read_text() == "old"
        b.process.send_signal(signal.SIGSTOP)
        try:
            (a / "f").write_text("newer")
        finally:
            b.process.send_signal(signal.SIGCONT)
        assert (b / "f").read_text() == "newer"


def version(number):
    return (b"%08d" % number) * (18 * MB // 8 if number % 5 == 4 else 1000)


@pytest.mark.parametrize("store", ["folder", "minio"])
def test_a_kill_loses_nothing_that_was_synced(start, store):
    rng, synced = random.Random(1), {}

    def write(mount, number):
        with contextlib.suppress(OSError):
            while True:
                number += 1
                with open(mount / f"f{number % 3}", "wb") as file:
                    file.write(version(number))
                    file.flush()
                    os.fsync(file.fileno())
                    synced[f"f{number % 3}"] = number

    with start(store) as server, ThreadPoolExecutor(1) as pool:
        volume = Volume(server)
        with Mount(server, "--timeout", "100ms", volume.name) as mount:
            for first, victim in zip(range(0, 4000, 1000), [mount, server] * 2, strict=True):
                writing = pool.submit(write, mount, first)
                wait_for(lambda: max(synced.values(), default=0) > first + 2, "writes")  # noqa: B023
                time.sleep(rng.random() / 5)
                victim.kill()
                writing.result(60)
                victim.start()
                assert [each for each in volume.objects() if "conflict" not in each] == sorted(
                    synced
                )
                for name, number in synced.items():
                    is_whole = volume.get(name) in (version(number), version(number + 3))
                    assert is_whole, (name, number)
                # A write that landed unanswered is someone else's to the next.
                mount.remount()


def test_a_write_waits_for_a_server_that_comes_back(start):
    with start() as server:
        volume = Volume(server)
        with Mount(server, volume.name) as mount, open(mount / "f", "wb") as file:
            file.write(noise(40 * MB))
            server.kill()
            restart = threading.Timer(0.3, server.start)
            restart.start()
            file.close()
            restart.join()
            assert volume.get("f") == noise(40 * MB)


def test_a_change_whose_reply_is_lost_is_made_once(each_store):
    volume, seen = Volume(each_store), set()

    def loses(method, path, _):
        request = method, path.replace("resent=true", "resent=false")
        is_new = method != "GET" and "/volumes/" in path and request not in seen
        seen.add(request)
        return is_new

    with Proxy(each_store, loses) as proxy, Mount(each_store, volume.name, url=proxy.url) as mount:
        furnish(mount.path)
        (mount / "large").write_bytes(bytes(17 * MB))
        (mount / "large").rename(mount / "new/large")
        (mount / "empty").rmdir()
        before = tree(mount.path, True)
    with Mount(each_store, volume.name) as mount:
        assert tree(mount.path, True) == before
    assert (len(before), volume.usage()[0]) == (6, 4)


def test_unmounting_keeps_what_is_still_being_written_under_another_name(firn):
    volume = Volume(firn)
    volume.put("f", b"whole")
    with Mount(firn, volume.name) as mount:
        fd = os.open(mount / "f", os.O_WRONLY | os.O_TRUNC)
        os.write(fd, b"ha")
    with fails_with(errno.ENOTCONN):
        os.close(fd)
    assert [volume.get(name) for name in volume.objects()] == [b"whole", b"ha"]


def test_a_folder_rename_that_a_crash_cuts_off_is_finished(start, minio):
    with start("minio") as server, ThreadPoolExecutor(4) as pool:
        volume = Volume(server)
        names = [f"{i:03}" for i in range(200)]
        list(
            pool.map(lambda name: volume.put_straight(minio, f"from/{name}", name.encode()), names)
        )
        with Mount(server, "--timeout", "0s", volume.name) as mount:
            moving = pool.submit(os.rename, mount / "from", mount / "to")
            bucket, prefix = volume.at("to/").values()
            # The first object is the marker of the folder, which comes before the move is noted.
            while minio.s3.list_objects_v2(Bucket=bucket, Prefix=prefix)["KeyCount"] < 2:
                assert not moving.done()
            server.kill()
            with contextlib.suppress(OSError):
                moving.result()
            server.start()
            mount.remount()
            assert os.listdir(mount.path) == ["to"]
            assert [each.read_text() for each in sorted((mount / "to").iterdir())] == names


def test_volumes_outlast_recovery_relocation_and_migration(tmp_path, minio, postgres):
    def recover():
        delete_sqlite(server)
        assert offline_json(server, "recover")["volumes"] == 1

    with Firn(tmp_path, env=minio.env) as server:
        volume = Volume(server, "--quota", "1GB")
        user = user_with(server, "write", "--volume", volume.name)
        with Mount(server, volume.name) as mount:
            furnish(mount.path)
            (mount / "gone").write_text("soon")
            wait_for(lambda: list(server.data.glob("objects/*/volume-attributes/*/*")), "a journal")
            (mount / "gone").unlink()
            before = tree(mount.path, True)
        for step in (
            recover,
            lambda: offline_json(server, "relocate", *storage_flags()),
            recover,
            lambda: offline_json(server, "migrate", "--db", postgres.new_database()),
        ):
            server.stop()
            step()
            server.start()
            with Mount(server, volume.name) as mount:
                assert tree(mount.path, True) == before
            (found,) = server.json("volume", "list")["volumes"]
            assert (found["files"], found["bytes"], found["quota_bytes"]) == (3, 3026, 1 << 30)
            assert server.json("access", "explain", user.name, "write", "--volume", volume.name)[
                "allowed"
            ]
