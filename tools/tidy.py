"""Runs clang-tidy on the build's batches of C++ files, but for those that passed as they are."""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SOURCE = ROOT / "src"
INCLUDE = re.compile(r'^#include "([^"]+)"', re.MULTILINE)


@functools.cache
def with_headers(path: Path) -> frozenset[Path]:
    """The file and every project header that it includes, however deep."""
    names = INCLUDE.findall(path.read_text())
    headers = (with_headers((SOURCE if "/" in name else path.parent) / name) for name in names)
    return frozenset({path}).union(*headers)


def clang_for_gcc(env: Path) -> list[str]:
    """The flags that aim clang at GCC's standard library."""
    target = next(env.glob("bin/*-conda-linux-gnu-g++")).name.removesuffix("-g++")
    return [f"--gcc-toolchain={env}", f"--target={target}", f"--sysroot={env}/{target}/sysroot"]


def clang_flags(command: str, env: Path) -> list[str]:
    """GCC's command line without its precompiled header."""
    own = [word for word in shlex.split(command) if word.startswith(("-D", "-I", "-std="))]
    return [*own, f"-isystem{env}/include", *clang_for_gcc(env)]


class Precompiled:
    """The build's precompiled headers, made for clang when first needed. They save a third."""

    def __init__(self, env: Path, folder: Path) -> None:
        self.env = env
        self.folder = folder
        self.lock = threading.Lock()

    def flags_for(self, command: str, flags: list[str]) -> list[str]:
        header = next((word for word in shlex.split(command) if word.endswith("_pch.hxx")), None)
        if header is None or "-include" in flags:
            return []
        result = self.folder / hashlib.sha256(" ".join([header, *flags]).encode()).hexdigest()
        clang = [str(self.env / "bin/clang"), "--no-default-config", "-fpch-instantiate-templates"]
        with self.lock:
            if not result.exists():
                subprocess.run(
                    [*clang, *flags, "-w", "-xc++-header", header, "-o", result], check=True
                )
        return ["-include-pch", str(result)]


def check(path: Path, command: str, precompiled: Precompiled, cache: Path) -> bool:
    env = precompiled.env
    flags = clang_flags(command, env)
    if "firn_engine.dir" in path.parts:
        flags += ["-include", str(ROOT / "cmake/clang_duckdb.h")]
    key = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for part in [ROOT / ".clang-tidy", *sorted(with_headers(path))]:
        key.update(part.read_bytes().replace(bytes(ROOT), b""))
    passed = cache / key.hexdigest()
    if passed.exists():
        return True
    flags += precompiled.flags_for(command, flags)
    tidy = [
        str(env / "bin/clang-tidy"),
        "--quiet",
        f"--config-file={ROOT}/.clang-tidy",
        str(path),
        "--",
        *flags,
    ]
    result = subprocess.run(tidy, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    passed.touch()
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("only", nargs="*", type=Path, help="the batches that hold these files")
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)
    entries = json.loads((ROOT / "build/compile_commands.json").read_text())
    # A file that two targets compile is checked once, and one that the build writes not at all.
    commands = {
        Path(entry["file"]).resolve(): entry["command"]
        for entry in entries
        if "firn_sanitized.dir" not in entry["output"]
        and ("/Unity/" in entry["file"] or not entry["file"].startswith(str(ROOT / "build")))
    }
    only = {path.resolve() for path in args.only}
    files = [path for path in commands if not only or only & with_headers(path)]
    files = [path for path in files if with_headers(path) - {path} or "/Unity/" not in str(path)]

    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        precompiled = Precompiled(args.env, Path(folder))
        outcomes = pool.map(
            lambda path: check(path, commands[path], precompiled, args.cache), files
        )
        failed = list(outcomes).count(False)
    print(f"clang-tidy: {len(files) - failed} of {len(files)} batches are clean")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
