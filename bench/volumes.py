"""A mounted volume, beside s3fs-fuse on the same MinIO and the same objects."""

from __future__ import annotations

import hashlib
import os
import random
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path

from bench.report import MB, Report, require, timed
from bench.wire import Endpoint
from tools.harness import Firn, Minio, wait_for
from tools.mounts import Mount, why_no_fuse
from tools.setup_env import peers_folder

LARGE_MB = 2048
FOLDERS, FILES_PER_FOLDER, SMALL_BYTES = 100, 500, 4096
# To match firn: no hash of what it sends, the same parts, and room for every file's attributes.
S3FS_OPTIONS = (
    "enable_unsigned_payload,multipart_size=16,parallel_count=8,max_stat_cache_size=200000"
)

Mounter = Callable[[], AbstractContextManager[Path]]


@contextmanager
def firn_mount(server: Firn) -> Iterator[Path]:
    with Mount(server, "bench") as mount:
        yield mount.path


@contextmanager
def s3fs_mount(minio: Minio, folder: Path) -> Iterator[Path]:
    point = folder / "s3fs"
    point.mkdir(exist_ok=True)
    options = f"url={minio.url},use_path_request_style,compat_dir,tmpdir={folder},{S3FS_OPTIONS}"
    process = subprocess.Popen(
        [peers_folder() / "bin/s3fs", "lake:/firn/volumes/bench", point, "-f", "-o", options],
        env=os.environ | minio.env,
        stdout=subprocess.DEVNULL,
    )
    try:
        wait_for(point.is_mount, "s3fs")
        yield point
    finally:
        process.terminate()
        process.wait()


def shell(script: str, folder: Path) -> str:
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_large(mounter: Mounter, pieces: list[bytes]) -> float:
    def write(path: Path) -> None:
        with path.open("wb", 0) as file:
            for piece in pieces:
                file.write(piece)
            os.fsync(file.fileno())

    with mounter() as root:
        (root / "large").unlink(missing_ok=True)
        return timed(partial(write, root / "large"))[0]


def read_large(mounter: Mounter, pieces: list[bytes]) -> float:
    def is_same(path: Path) -> bool:
        with path.open("rb", 0) as file:
            return all(file.read(MB) == piece for piece in pieces) and not file.read(1)

    with mounter() as root:
        seconds, same = timed(partial(is_same, root / "large"))
    require(same, "the large file came back changed")
    return seconds


def run(mounter: Mounter, script: str, wanted: str) -> float:
    with mounter() as root:
        seconds, output = timed(partial(shell, script, root))
    require(output.split()[0] == wanted, f"`{script}` printed {output}")
    return seconds


def put_small_files(minio: Minio, folder: Path) -> bytes:
    """Straight into MinIO. Returns the bytes that each has."""
    body = folder / "body"
    body.write_bytes(random.Random(2).randbytes(SMALL_BYTES))
    store = Endpoint(
        minio.url, (minio.env["AWS_ACCESS_KEY_ID"], minio.env["AWS_SECRET_ACCESS_KEY"])
    )
    for number in range(FOLDERS):
        prefix = f"firn/volumes/bench/small/{number:03}/"
        minio.s3.put_object(Bucket="lake", Key=prefix)
        puts = [
            store.encode("PUT", f"/lake/{prefix}{i:04}", size=SMALL_BYTES)
            for i in range(FILES_PER_FOLDER)
        ]
        store.rate([puts[i::8] for i in range(8)], body=body)
    return body.read_bytes()


def measure(report: Report, folder: Path) -> None:
    if reason := why_no_fuse():
        report.start(f"Volumes are not measured, as {reason}")
        return
    with (
        closing(Minio(folder / "minio")) as minio,
        Firn(folder / "firn", "--storage", "s3://lake/firn", env=minio.env) as server,
    ):
        server.json("volume", "create", "bench")
        for marker in ("", "small/"):
            minio.s3.put_object(Bucket="lake", Key=f"firn/volumes/bench/{marker}")
        mounters: list[Mounter] = [partial(firn_mount, server), partial(s3fs_mount, minio, folder)]

        def compare(title: str, target: float, work: Callable[[Mounter], float]) -> None:
            ours, theirs = report.medians(*(partial(work, each) for each in mounters))
            report.start(title)
            report.say(f"firn {ours:.2f} s, s3fs {theirs:.2f} s")
            report.at_least("times s3fs", theirs / ours, target)

        rng = random.Random(1)
        pieces = rng.choices([rng.randbytes(MB) for _ in range(16)], k=LARGE_MB)
        compare(f"Writing {LARGE_MB:,} MB", 1, partial(write_large, pieces=pieces))
        compare(f"Reading {LARGE_MB:,} MB", 1, partial(read_large, pieces=pieces))

        count = FOLDERS * FILES_PER_FOLDER
        digest = hashlib.md5(put_small_files(minio, folder) * count).hexdigest()
        files = "find small -type f -print0"
        for name, script, wanted in [
            ("find", "find small -type f | wc -l", str(count)),
            ("stat", f"{files} | xargs -0 stat -c %s | grep -cx {SMALL_BYTES}", str(count)),
            ("cat", f"{files} | xargs -0 cat | md5sum", digest),
        ]:
            compare(
                f"{name} over {count:,} small files", 5, partial(run, script=script, wanted=wanted)
            )
