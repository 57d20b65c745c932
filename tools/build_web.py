"""Builds the console into a folder, which CMake embeds in the binary.

It first installs Node and the packages of the lock file, unless they are there already.
"""

from __future__ import annotations

import argparse
import fcntl
import os
import subprocess
import sys
from pathlib import Path

# CMake runs this as a script, from anywhere.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tools.setup_env import ROOT, ensure_node, node_folder

WEB = ROOT / "web"
LOCK = WEB / "package-lock.json"
INSTALLED_LOCK = WEB / "node_modules/.firn-lock.json"


def npm(*arguments: str | Path) -> None:
    tools = node_folder() / "bin"
    env = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    command = [tools / "npm", "--loglevel", "error", *arguments]
    if subprocess.run(command, cwd=WEB, env=env, stdout=sys.stderr, check=False).returncode != 0:
        sys.exit(f"firn: `npm {' '.join(map(str, arguments[:2]))}` failed in {WEB}")


def install_packages() -> None:
    ensure_node()
    with LOCK.open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two builds may share the clone.
        wanted = lock.read()
        if not INSTALLED_LOCK.exists() or INSTALLED_LOCK.read_bytes() != wanted:
            npm("ci", "--include=dev")
            INSTALLED_LOCK.write_bytes(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("folder", nargs="?", type=Path, help="where to build; it is emptied first")
    what.add_argument("--run", choices=["lint", "format"], help="run this in place of a build")
    args = parser.parse_args()
    install_packages()
    if args.run:
        npm("run", args.run)
    else:
        output = ("--outDir", args.folder.resolve(), "--emptyOutDir", "--logLevel", "warn")
        npm("run", "build", "--", *output)


if __name__ == "__main__":
    main()
