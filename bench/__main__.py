"""Runs firn beside its peers, and fails if it misses a target. See docs/performance.md."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench import compaction, trips
from tools.harness import isolate_environment


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--files", type=int, default=trips.FILES)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    isolate_environment()
    with tempfile.TemporaryDirectory(prefix="firn-bench-") as folder:
        met = compaction.measure(Path(folder), args.files, args.repeats)
    sys.exit(0 if met else "firn missed a target")


if __name__ == "__main__":
    main()
