"""What the tests of volumes and mounts share."""

import contextlib
import os
import random
import stat

import pytest

from helpers import split, unique
from tools.mounts import why_no_fuse

MB = 1 << 20
needs_fuse = pytest.mark.skipif(bool(why_no_fuse()), reason=why_no_fuse())


class Volume:
    def __init__(self, server, *flags, name=None):
        self.server = server
        self.name = name or unique()
        self.location = server.json("volume", "create", self.name, *flags)["location"]
        self.api = f"/api/v1/volumes/{self.name}"
        self.s3 = server.s3()

    def at(self, path):
        return split(self.location + path)

    def put(self, path, data):
        self.s3.put_object(**self.at(path), Body=data)

    def get(self, path):
        return self.s3.get_object(**self.at(path))["Body"].read()

    def objects(self, s3=None):
        """The size of each, by its path."""
        bucket, prefix = self.at("").values()
        pages = (
            (s3 or self.s3).get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        )
        found = [each for page in pages for each in page.get("Contents", [])]
        return {each["Key"].removeprefix(prefix): each["Size"] for each in found}

    def usage(self):
        (own,) = [
            v for v in self.server.json("volume", "list")["volumes"] if v["name"] == self.name
        ]
        return own["files"], own["bytes"]

    def put_straight(self, minio, path, data):
        """Past firn."""
        if "--storage" in self.server.flags:
            minio.s3.put_object(**self.at(path), Body=data)
        else:
            file = self.server.local_path(self.location + path)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


@contextlib.contextmanager
def fails_with(number):
    with pytest.raises(OSError, match=rf"\[Errno {number}\]"):
        yield


def tree(root, times=False):
    """All that a program can tell of the files below `root`."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            path = os.path.join(folder, name)
            info = os.lstat(path)
            content = None
            if stat.S_ISLNK(info.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(info.st_mode):
                with open(path, "rb") as file:
                    content = (info.st_size, file.read())
            time = info.st_mtime_ns if times and not stat.S_ISDIR(info.st_mode) else None
            found[os.path.relpath(path, root)] = (info.st_mode, content, time)
    return found


def furnish(root):
    """One of each kind of thing."""
    (root / "bin").mkdir(0o750)
    (root / "empty").mkdir()
    (root / "bin/run").write_text("#!/bin/sh\necho ran\n")
    (root / "bin/run").chmod(0o755)
    os.utime(root / "bin/run", ns=(0, 1_234_567_890_123_456_789))
    (root / "link").symlink_to("bin/run")
    (root / "old").mkdir()
    (root / "old/a b+c%20&amp;é ").write_bytes(noise(3000))
    (root / "old").rename(root / "new")
