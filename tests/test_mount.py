"""What programs find in a mount."""

import errno
import fcntl
import json
import mmap
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from governance import load, new_user, send, user_with
from helpers import failure, unique
from tools.harness import memory_figure, wait_for
from tools.mounts import Mount
from volumes import MB, Volume, fails_with, furnish, needs_fuse, noise, tree

pytestmark = [needs_fuse, pytest.mark.files_only, pytest.mark.xdist_group("mount")]


@pytest.fixture
def volume(each_store):
    return Volume(each_store)


@pytest.fixture
def mount(volume):
    with Mount(volume.server, volume.name) as mounted:
        yield mounted


def sh(script, folder):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "EMAIL": "t@example.com"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def requests_so_far(server):
    lines = send(server, "GET", "/metrics").text.splitlines()
    return sum(
        float(x.split()[-1]) for x in lines if x.startswith('firn_requests_total{door="api"')
    )


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    furnish(root)
    (root / "Makefile").write_text(
        "hello: main.o lib.a\n\t$(CC) -o $@ $^\nlib.a: word.o\n\tar rcs $@ $^\n"
    )
    (root / "word.c").write_text('const char *word(void) { return "built"; }\n')
    (root / "main.c").write_text(
        "int puts(const char *); const char *word(void); int main() { puts(word()); }\n"
    )
    sh("git init -q; git add .; git -c user.name=t commit -qm first", root)
    return root


def needs(*programs):
    missing = [each for each in programs if not shutil.which(each)]
    return pytest.mark.skipif(bool(missing), reason=f"it needs {missing}")


@needs("cc")
def test_git_and_a_c_build(mount, project):
    sh(f"git clone -q --template= --no-local {project} clone; cd clone; make -j2", mount.path)
    sh("git add word.o; git -c user.name=t commit -qm second; git gc -q", mount / "clone")
    mount.remount()
    report = sh("git fsck --strict; git status -suno; make -q; ./hello; ./link", mount / "clone")
    assert report == "built\nran\n"


@pytest.mark.parametrize(
    "copy",
    [
        "tar -C {} --exclude .git --format=posix -cf all.tar .; mkdir out; tar -C out -xpf all.tar",
        pytest.param("rsync -a --exclude .git {}/ out", marks=needs("rsync")),
    ],
    ids=["tar", "rsync"],
)
def test_a_copy_keeps_modes_times_and_links(mount, project, copy):
    sh(copy.format(project), mount.path)
    mount.remount()
    wanted = {
        path: each for path, each in tree(project, True).items() if not path.startswith(".git")
    }
    assert tree(mount / "out", True) == wanted
    assert (mount / "out/bin").stat().st_mtime_ns == (project / "bin").stat().st_mtime_ns


# In a process of its own: the clients' libstdc++ is too old for the toolchain's SQLite.
USE_SQLITE = """
import sqlite3
first, second = (sqlite3.connect("{}", timeout=0, isolation_level=None) for _ in "12")
first.executescript("PRAGMA journal_mode = {}; CREATE TABLE t (id, text)")
for i in range(8):
    first.execute("INSERT INTO t VALUES (?, randomblob(200000))", [i])
first.execute("BEGIN IMMEDIATE")
try:
    second.execute("DELETE FROM t")
except sqlite3.OperationalError as error:
    assert "locked" in str(error)
first.executescript("DELETE FROM t WHERE id % 2; VACUUM")
"""
CHECK_SQLITE = """
import sqlite3
again = sqlite3.connect("{}")
assert again.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
assert again.execute("SELECT sum(id), sum(length(text)) FROM t").fetchall() == [(12, 800000)]
"""


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_sqlite(mount, journal):
    subprocess.run([sys.executable, "-c", USE_SQLITE.format(mount / "db", journal)], check=True)
    mount.remount()
    subprocess.run([sys.executable, "-c", CHECK_SQLITE.format(mount / "db")], check=True)


def test_each_file_is_a_plain_object(mount, volume, minio):
    furnish(mount.path)
    assert volume.objects() == {
        "bin/": 0,
        "bin/run": 19,
        "empty/": 0,
        "link": 7,
        "new/": 0,
        "new/a b+c%20&amp;é ": 3000,
    }
    if "--storage" in volume.server.flags:
        assert volume.objects(minio.s3) == volume.objects()
    else:
        assert volume.server.local_path(volume.location + "bin/run").read_text().endswith("ran\n")
    assert volume.usage() == (3, 3026)

    volume.put("bin/run", b"through firn")
    volume.put("implied/folder/file", b"x")
    assert (mount / "bin/run").read_bytes() == b"through firn"
    assert (mount / "bin/run").stat().st_mode & 0o777 == 0o755
    (mount / "implied/folder/file").unlink()
    mount.remount()
    assert os.listdir(mount / "implied/folder") == []


def test_what_is_put_straight_into_the_store_shows(volume, minio):
    with Mount(volume.server, "--refresh", "200ms", volume.name) as mount:
        (mount / "a").write_text("old")
        assert (os.listdir(mount.path), (mount / "a").read_text()) == (["a"], "old")
        volume.put_straight(minio, "a", b"newer")
        volume.put_straight(minio, "b/c", b"too")
        wait_for(
            lambda: (mount / "a").read_text() == "newer" and len(os.listdir(mount.path)) == 2,
            "both",
            20,
        )
        assert (mount / "b/c").read_text() == "too"


def test_files_that_were_fetched_ahead_still_change(volume, minio):
    names = [f"{folder}/{i:03}" for folder in "ab" for i in range(150)]
    for name in names:
        volume.put_straight(minio, name, name.encode())
    with Mount(volume.server, "--refresh", "500ms", volume.name) as mount:
        assert [len(os.listdir(mount / folder)) for folder in "ab"] == [150, 150]
        # By the 50th, the mount has fetched past the 100th.
        for name in names[:50]:
            assert (mount / name).read_text() == name
        volume.put_straight(minio, "a/100", b"straight")
        volume.put("a/101", b"through firn")
        wait_for(lambda: (mount / "a/100").read_text() == "straight", "the first", 20)
        wait_for(lambda: (mount / "a/101").read_text() == "through firn", "the second", 20)
        others = names[:100] + names[102:]
        assert [(mount / name).read_text() for name in others] == others


def test_mappings_locks_and_files_without_a_name(mount, volume):
    data = noise(3 * MB)
    (mount / "a").write_bytes(data)
    with open(mount / "a", "r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    mapped[5:8] = b"one"
    mapped.flush()
    assert volume.get("a")[5:8] == b"one"
    mapped[-3:] = b"two"
    mapped.close()
    mount.remount()
    data = data[:5] + b"one" + data[8:-3] + b"two"

    (mount / "b").write_bytes(data)
    with open(mount / "a", "r+b", 0) as removed, open(mount / "b", "rb") as replaced:
        fcntl.flock(removed, fcntl.LOCK_EX)
        with open(mount / "a") as rival, fails_with(errno.EAGAIN):
            fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (mount / "a").unlink()
        (mount / "c").write_text("new")
        (mount / "c").replace(mount / "b")
        assert (removed.read(), replaced.read()) == (data, data)
        removed.write(b"more")
        assert (os.fstat(removed.fileno()).st_nlink, os.pread(removed.fileno(), 9, len(data))) == (
            0,
            b"more",
        )
    assert volume.objects() == {"b": 3}


def test_a_file_far_larger_than_the_cache(volume):
    data = bytearray(noise(10 * MB) * 15 + b"end")
    with Mount(volume.server, "--cache", "48MB", "--spill", "24MB", volume.name) as mount:
        before = memory_figure(mount.process.pid)
        with open(mount / "big", "w+b", 0) as file:
            for at in range(0, len(data), 1_000_000):
                file.write(data[at : at + 1_000_000])
            os.pwrite(file.fileno(), b"header", 0)
            assert volume.objects() == {}
            # This part has gone up, and must come back.
            os.pwrite(file.fileno(), b"patch", 40 * MB)
            file.truncate(70 * MB + 1)
            file.truncate(75 * MB)
        data[:6], data[40 * MB : 40 * MB + 5], data[70 * MB + 1 :] = (
            b"header",
            b"patch",
            bytes(5 * MB - 1),
        )
        with open(mount / "big", "rb") as file:
            (mount / "big").rename(mount / "moved")
            assert file.read() == data
            with fails_with(errno.EBUSY):
                (mount / "moved").unlink()
        assert memory_figure(mount.process.pid) - before < 110 * MB
        (mount / "moved").unlink()
        with open(mount / "temporary", "wb", 0) as file:
            (mount / "temporary").unlink()
            file.write(bytes(40 * MB))
            with fails_with(errno.ENOSPC):
                file.writelines([bytes(MB)] * 20)


def test_many_small_files_do_not_cost_a_request_each(firn, minio):
    volume = Volume(firn)
    files = {f"d{i % 2}/{i:04}": b"%d" % i for i in range(3000)}
    for path, data in files.items():
        volume.put_straight(minio, path, data)
    with Mount(firn, volume.name) as mount:
        before = requests_so_far(firn)
        assert all((mount / path).stat().st_size == len(data) for path, data in files.items())
        assert all((mount / path).read_bytes() == files[path] for path in sorted(files))
        assert len(list(mount.path.rglob("*"))) == 3002
        assert requests_so_far(firn) - before < 300


def test_what_is_not_supported_has_its_errno(firn):
    volume = Volume(firn, "--quota", "1MB")
    with Mount(firn, volume.name) as mount:
        file = mount / "file"
        file.touch()
        deep = mount.path.joinpath(*["d" * 200] * 4)
        deep.mkdir(parents=True)
        for number, attempt in [
            (errno.EPERM, lambda: os.link(file, mount / "hard")),
            (errno.EPERM, lambda: os.mkfifo(mount / "fifo")),
            (errno.EOPNOTSUPP, lambda: os.setxattr(file, "user.a", b"b")),
            (errno.EILSEQ, (mount / "line\nbreak").touch),
            (errno.EILSEQ, (mount / os.fsdecode(b"\xff")).mkdir),
            (errno.EINVAL, (mount / ".firn-folder").touch),
            (errno.ENAMETOOLONG, (mount / ("x" * 256)).touch),
            (errno.ENAMETOOLONG, (deep / ("x" * 200)).touch),
            (errno.ENOTEMPTY, deep.parent.rmdir),
            (errno.EFBIG, lambda: os.truncate(file, 1 << 40)),
            (errno.EDQUOT, lambda: (mount / "large").write_bytes(bytes(2 * MB))),
        ]:
            with fails_with(number):
                attempt()
        assert (mount / "large").stat().st_size <= MB
        assert shutil.disk_usage(mount.path).total == MB
        assert "quota" in mount.log.read_text()


def test_a_mount_has_the_callers_rights(firn):
    volume = Volume(firn)
    volume.put("a", b"text")
    reader = user_with(firn, "read", "--volume", volume.name)
    for who, flags in ((firn, ["--read-only"]), (reader, [])):
        with Mount(who, *flags, volume.name) as mount:
            assert (mount / "a").read_text() == "text"
            with fails_with(errno.EROFS):
                (mount / "a").unlink()
    with pytest.raises(RuntimeError, match="is denied"):
        Mount(new_user(firn), volume.name)

    with Mount(reader, volume.name) as mount:
        (mount / "a").read_text()
        firn.json("revoke", reader.name, "--volume", volume.name)
        wait_for(lambda: "is denied" in mount.log.read_text(), "the mount to hear")
        with fails_with(errno.EACCES):
            (mount / "a").read_text()


def test_in_the_background(firn, tmp_path):
    volume, folder = Volume(firn), tmp_path / "here"
    assert "no volume" in failure(firn, "mount", unique(), folder, "--background")
    pid = firn.json("mount", volume.name, folder, "--background")["pid"]
    try:
        (folder / "a").write_text("x")
        assert "mounted at" in failure(firn, "mount", volume.name, folder)
        assert "not empty" in failure(firn, "mount", volume.name, tmp_path)
    finally:
        os.kill(pid, signal.SIGTERM)
        wait_for(lambda: str(folder) not in Path("/proc/mounts").read_text(), "the unmount")
    assert (volume.get("a"), os.listdir(folder)) == (b"x", [])
    assert firn.run("mount", volume.name).returncode == firn.run("mount").returncode == 2


def test_tables_as_files(firn):
    space = unique()
    name = load(firn, f'{space}."a/b"')
    load(firn, f"{space}.hidden")
    firn.json(
        "load",
        f"{space}.long",
        "--query",
        "SELECT range AS id, repeat('x,\"', 30) AS text FROM range(150000)",
    )
    user = user_with(
        firn, "read", name, "--rows", "owner = 'ann'", "--mask", "ssn=last4", "--columns", "id,ssn"
    )
    with Mount(firn, "--tables") as mount:
        table = mount / space / "a%2Fb"
        assert (
            sh("grep -c ann rows.csv; head -1 rows.csv", table) == "2\nid,owner,region,ssn,salary\n"
        )
        assert len(json.loads((table / "history.json").read_text())["snapshots"]) == 1
        assert (
            sh("cat rows.csv | wc -l; head -n 1 rows.jsonl | cut -c1-6", mount / space / "long")
            == '150001\n{"id":\n'
        )
        load(firn, name)
        assert len((table / "rows.jsonl").read_text().splitlines()) == 8
        with fails_with(errno.EROFS):
            (table / "rows.csv").write_text("")
    with Mount(user, "--tables") as mount:
        assert (os.listdir(mount.path), os.listdir(mount / space)) == ([space], ["a%2Fb"])
        table = mount / space / "a%2Fb"
        rows = [json.loads(line) for line in (table / "rows.jsonl").read_text().splitlines()]
        assert rows == user.json("sql", f"FROM {name}")
        assert {(row["id"], len(row), "111" in row["ssn"]) for row in rows} == {
            (1, 2, False),
            (3, 2, False),
        }
        assert [
            each["name"] for each in json.loads((table / "schema.json").read_text())["columns"]
        ] == ["id", "ssn"]
        with fails_with(errno.EACCES):
            (table / "history.json").read_text()
