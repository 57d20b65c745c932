"""Failures that a program would not notice, and clashes between mounts."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from governance import call_tool, user_with
from growth import offline, storage_flags
from helpers import s3_error, split
from tools.harness import Firn, wait_for
from tools.mounts import Mount
from volumes import MB, Volume, fails_with, furnish, needs_fuse, tree

pytestmark = [needs_fuse, pytest.mark.own_database, pytest.mark.xdist_group("mount faults")]


def shell(mount, script):
    return subprocess.run(["bash", "-c", script], cwd=mount.path, capture_output=True, text=True)


def copies(volume, name):
    return [each for each in volume.objects() if each.startswith(f"{name}.conflict-")]


def test_a_redirection_fails_past_the_quota_and_without_the_grant(firn):
    volume = Volume(firn, "--quota", "1KB")
    user = user_with(firn, "write", "--volume", volume.name)
    with Mount(user, volume.name) as mount:
        assert shell(mount, "printf %600s > a").returncode == 0
        assert "quota exceeded" in shell(mount, "printf %600s > b").stderr
        assert shell(mount, "rm a && printf %600s > b").returncode == 0
        firn.json("revoke", user.name, "write", "--volume", volume.name)
        firn.json("grant", user.name, "read", "--volume", volume.name)
        wait_for(lambda: "Permission denied" in shell(mount, ": >> b").stderr, "a refusal")
    assert volume.objects() == {"b": 600}


def test_a_close_during_an_outage_is_made_good_under_another_name(start):
    with start() as server:
        volume = Volume(server)
        volume.put("f", b"old")
        with Mount(server, volume.name, "--timeout", "1s") as mount:
            file = os.open(mount / "f", os.O_WRONLY)
            os.write(file, b"new")
            server.kill()
            with fails_with(errno.EIO):
                os.close(file)
            server.start()
            (copy,) = wait_for(lambda: copies(volume, "f"), "the copy")
            assert (volume.get("f"), volume.get(copy)) == (b"old", b"new")


def test_unmounting_keeps_what_was_written_through_a_mapping(firn):
    volume = Volume(firn)
    volume.put("f", b"old")
    code = "import mmap; f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:] = b'new'; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        Mount(firn, volume.name) as mount,
        subprocess.Popen([sys.executable, "-c", code], cwd=mount.path, **pipes) as writer,
    ):
        writer.stdout.readline()
        mount.stop()
        writer.kill()
    assert b"new" in map(volume.get, volume.objects())


def test_a_file_and_a_folder_never_share_a_name(each_store):
    volume = Volume(each_store)
    with Mount(each_store, volume.name) as mount:
        file = os.open(mount / "out", os.O_WRONLY | os.O_CREAT)
        os.write(file, b"mine")
        volume.put("out/data", b"theirs")
        with fails_with(errno.ESTALE):
            os.close(file)
    (copy,) = copies(volume, "out")
    assert "is a folder" in s3_error(volume.put, path="out", data=b"")[1]
    for path, says in (("out", "is a folder"), ("out/data/below", "is a file")):
        failed, text = call_tool(
            each_store, "write_file", volume=volume.name, path=path, content="", replaces=""
        )
        assert failed
        assert says in text
    assert volume.objects() == {"out/data": 6, copy: 4}


def test_a_rename_never_publishes_anothers_bytes(firn):
    volume = Volume(firn)
    with Mount(firn, volume.name) as mount:
        file = os.open(mount / "draft", os.O_WRONLY | os.O_CREAT)
        os.write(file, b"mine")
        volume.put("draft", b"theirs")
        with fails_with(errno.EBUSY):
            os.rename(mount / "draft", mount / "final")
        with fails_with(errno.ESTALE):
            os.close(file)
    assert volume.objects() == {"draft": 6, copies(volume, "draft")[0]: 4}


@pytest.mark.parametrize("store", ["folder", "minio"])
def test_a_crash_within_a_large_conflict_leaves_the_winner_in_place(start, minio, store):
    with start(store) as server, ThreadPoolExecutor() as pool:
        volume = Volume(server)

        def is_displaced():
            if store == "folder":
                return not server.local_path(volume.location + "f").exists()
            return volume.objects(minio.s3).get("f") != 6

        with Mount(server, volume.name, "--timeout", "1s") as mount:
            file = os.open(mount / "f", os.O_WRONLY | os.O_CREAT)
            os.write(file, bytes(48 * MB))
            volume.put("f", b"theirs")
            closing = pool.submit(os.close, file)
            while not is_displaced() and not closing.done():
                pass
            server.kill()
            assert closing.exception()
            mount.kill()
        server.start()
        assert volume.get("f") == b"theirs"
        assert {volume.objects()[each] for each in copies(volume, "f")} <= {48 * MB}


def test_a_folder_name_that_the_store_refuses_leaves_no_move_behind(start):
    with start("minio") as server:
        volume = Volume(server)
        volume.put("d/old", b"1")
        with Mount(server, volume.name, "--timeout", "1s") as mount, fails_with(errno.EIO):
            os.rename(mount / "d", mount / ("n" * 250))
        volume.put("d/new", b"2")
        server.stop()
        server.start()
        assert set(volume.objects()) - {"d/"} == {"d/old", "d/new"}


@pytest.mark.parametrize(
    "copy", ["cp -a data backup", "mkdir backup; tar -c -C data . | tar -x -C backup"]
)
def test_a_backup_keeps_modes_times_links_and_headers(tmp_path, copy):
    with Firn(tmp_path) as server:
        volume = Volume(server)
        etag = volume.s3.put_object(**volume.at("page"), Body=b"a", ContentType="text/html")["ETag"]
        with Mount(server, volume.name) as mount:
            furnish(mount.path)
            before = tree(mount.path, True)
        server.stop()
        subprocess.run(copy, shell=True, check=True, cwd=tmp_path)
        shutil.rmtree(server.data)
        (tmp_path / "backup").rename(server.data)
        server.start()
        with Mount(server, volume.name) as mount:
            assert tree(mount.path, True) == before
        head = volume.s3.head_object(**volume.at("page"))
        assert (head["ETag"], head["ContentType"]) == (etag, "text/html")


def test_a_link_in_the_data_folder_leads_nowhere(firn):
    own, other = Volume(firn), Volume(firn)
    own.put("a", b"")
    other.put("secret", b"hidden")
    firn.local_path(own.location + "up").symlink_to(f"../{other.name}")
    assert "symbolic link" in s3_error(own.get, path="up/secret")[1]
    assert "symbolic link" in s3_error(own.put, path="up/new", data=b"")[1]
    assert (own.objects(), other.objects()) == ({"a": 0}, {"secret": 6})


def test_relocating_leaves_others_objects_alone(tmp_path, minio):
    with Firn(tmp_path, env=minio.env) as server:
        Volume(server, name="work").put("mine", b"1")
    flags = storage_flags()
    theirs = split(f"{flags[1]}/volumes/work/theirs")
    minio.s3.put_object(**theirs, Body=b"2")
    assert "has objects in volumes/work/ already" in offline(server, "relocate", *flags).stderr
    assert minio.s3.get_object(**theirs)["Body"].read() == b"2"
