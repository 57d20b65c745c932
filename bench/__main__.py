"""Runs firn beside its peers, and fails if it misses a target. See docs/performance.md."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import compaction, loading, queries, trips, upkeep
from tools.harness import isolate_environment


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--files", type=int, default=trips.FILES)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--appends", type=int, default=upkeep.APPENDS)
    parts: dict[str, Callable[[Path], bool]] = {
        "compaction": lambda folder: compaction.measure(folder, args.files, args.repeats),
        "sort": upkeep.measure_sort,
        "appends": lambda folder: upkeep.measure_appends(folder, args.appends),
        "load": lambda folder: loading.measure(folder, 1, args.repeats),
        "large-load": lambda folder: loading.measure(folder, 5, 1),
        "queries": lambda folder: queries.measure(folder, 1, args.repeats),
    }
    parser.add_argument("--only", choices=list(parts))
    args = parser.parse_args()
    isolate_environment()
    met = True
    for name in [args.only] if args.only else parts:
        with tempfile.TemporaryDirectory(prefix="firn-bench-") as folder:
            met &= parts[name](Path(folder))
    sys.exit(0 if met else "firn missed a target")


if __name__ == "__main__":
    main()
