"""Seeded random operations, in a mount and in a local folder. MOUNT_SEEDS=1-50 runs more."""

import contextlib
import os
import random

import pytest

from tools.mounts import Mount
from volumes import MB, Volume, needs_fuse, noise, tree

pytestmark = [needs_fuse, pytest.mark.files_only, pytest.mark.xdist_group("mount model")]

FIRST, LAST = map(int, os.environ.get("MOUNT_SEEDS", "1-1").split("-"))
NOISE = noise(21 * MB)
FLAGS = [os.O_RDONLY, os.O_WRONLY | os.O_APPEND, os.O_RDWR, os.O_RDWR | os.O_TRUNC] + [
    os.O_RDWR | os.O_CREAT | more for more in (0, 0, os.O_EXCL, os.O_TRUNC)
]


class Side:
    """A folder, and four descriptors in it."""

    def __init__(self, root):
        self.root = root
        self.open = {}

    def reopen(self, slot, path, flags):
        self.close(slot)
        self.open[slot] = os.open(self.root / path, flags | os.O_NOFOLLOW, 0o644)

    def close(self, slot):
        if slot in self.open:
            os.close(self.open.pop(slot))

    def outcome(self, step):
        try:
            return step(self)
        except OSError as error:
            return os.strerror(error.errno)


def data_step(rng, slot, most_offset, most_size):
    """On a descriptor. Half of the offsets are at the edge of a block."""
    offset, size = rng.randrange(most_offset), rng.randrange(rng.choice([100, most_size]))
    if rng.random() < 0.5:
        offset = max(offset // MB * MB + rng.randint(-1, 1), 0)
    data = NOISE[offset % MB :][:size]

    def read(fd):
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        return os.pread(fd, size, offset)

    name, act = rng.choice(
        [
            ("pwrite", lambda fd: os.pwrite(fd, data, offset)),
            ("write", lambda fd: os.write(fd, data)),
            ("write", lambda fd: os.write(fd, data)),
            ("pread", read),
            ("ftruncate", lambda fd: os.ftruncate(fd, offset)),
            ("fsync", lambda fd: os.fsync(fd) if size % 2 else os.fstat(fd).st_nlink > 0),
        ]
    )
    return f"{name} {slot} {offset} {size}", lambda side: slot in side.open and act(side.open[slot])


def small_step(rng):
    a, b = ("/".join(rng.choices("abc", k=rng.choice([1, 1, 1, 2, 2, 3]))) for _ in "ab")
    slot, flags, number = rng.randrange(4), rng.choice(FLAGS), rng.randrange(64)
    if rng.random() < 0.3:
        return data_step(rng, slot, 2 * MB, 300_000)
    name, step = rng.choice(
        [
            ("open", lambda s: s.reopen(slot, a, flags)),
            ("open", lambda s: s.reopen(slot, a, flags)),
            ("open", lambda s: s.reopen(slot, a, flags)),
            ("close", lambda s: s.close(slot)),
            ("mkdir", lambda s: os.mkdir(s.root / a)),
            ("mkdir", lambda s: os.mkdir(s.root / a)),
            ("rmdir", lambda s: os.rmdir(s.root / a)),
            ("unlink", lambda s: os.unlink(s.root / a)),
            ("unlink", lambda s: os.unlink(s.root / a)),
            ("rename", lambda s: os.rename(s.root / a, s.root / b)),
            ("rename", lambda s: os.rename(s.root / a, s.root / b)),
            ("symlink", lambda s: os.symlink(b, s.root / a) if number < 20 else None),
            ("chmod", lambda s: os.chmod(s.root / a, 0o700 | number)),
            ("truncate", lambda s: os.truncate(s.root / a, number * 1000)),
            (
                "utime",
                lambda s: os.utime(s.root / a, ns=(0, number)) or os.stat(s.root / a).st_mtime_ns,
            ),
            ("list", lambda s: sorted(os.listdir((s.root / a).parent))),
        ]
    )
    return f"{name} {a} {b} {slot} {flags:o} {number}", step


def large_step(rng):
    if rng.random() < 0.2:
        flags = os.O_RDWR | os.O_CREAT | rng.choice([0, os.O_TRUNC, os.O_APPEND])
        return f"open {flags:o}", lambda s: s.reopen(0, "large", flags)
    return data_step(rng, 0, 50 * MB, 20 * MB)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
@pytest.mark.parametrize(
    ("next_step", "steps"), [(small_step, 1000), (large_step, 40)], ids=["names", "large"]
)
def test_random_operations(each_store, tmp_path, seed, next_step, steps):
    volume, rng, history = Volume(each_store), random.Random(seed), []
    with Mount(each_store, "--cache", "16MB", "--spill", "64MB", volume.name) as mount:
        local, mounted = sides = Side(tmp_path), Side(mount.path)
        with contextlib.ExitStack() as stack:
            for side in sides:
                side.reopen(0, "large", os.O_RDWR | os.O_CREAT)
                for slot in range(4):
                    stack.callback(side.close, slot)
            for _ in range(steps):
                name, step = next_step(rng)
                history.append(name)
                got, wanted = mounted.outcome(step), local.outcome(step)
                if got != wanted:
                    told = [
                        *history[-30:],
                        f"{got!r:.80} for {wanted!r:.80}",
                        mount.log.read_text(),
                    ]
                    pytest.fail("\n".join(told))
        before = tree(mount.path, True)
        mount.remount()
        are_same = tree(mount.path) == tree(tmp_path), tree(mount.path, True) == before
        assert are_same == (True, True)
    sizes = [size for path, size in volume.objects().items() if not path.endswith("/")]
    assert volume.usage() == (len(sizes), sum(sizes))
