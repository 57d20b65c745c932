"""Runs firn beside its peers, and fails if it misses a target. See docs/performance.md."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import (
    appends,
    bin_packing,
    changes,
    commits,
    compaction,
    contention,
    features,
    following,
    growth,
    loading,
    memory,
    objects,
    planning,
    queries,
    remote,
    rows,
    serving,
    sizing,
    soak,
    sorting,
    statements,
    tables,
    topics,
    upkeep,
    volumes,
)
from bench.report import Report, free_space
from tools.harness import isolate_environment

PARTS: dict[str, Callable[[Report, Path], None]] = {
    "bin-packing": bin_packing.measure,
    "compaction": compaction.measure,
    "sorting": sorting.measure,
    "commits": commits.measure_commits,
    "appends": appends.measure,
    "load-table": commits.measure_loads,
    "planning": planning.measure,
    "s3": objects.measure,
    "load": loading.measure,
    "rows": rows.measure,
    "single-rows": rows.measure_one_client,
    "upserts": changes.measure_upserts,
    "upserts-scale": changes.measure_scale,
    "upserts-remote": changes.measure_remote,
    "events": partial(changes.measure_events, version=2),
    "follow": following.measure,
    "kafka": topics.measure,
    "statements": statements.measure_changes,
    "postgres": statements.measure_protocol,
    "features": features.measure,
    "queries": queries.measure_trips,
    "tpch": queries.measure_tpch,
    "serving": serving.measure,
    "tables": tables.measure,
    "sort": upkeep.measure_sort,
    "memory": memory.measure,
    "rewrites": upkeep.measure_rewrites,
    "remote": remote.measure,
    "volumes": volumes.measure,
    "servers": contention.measure_servers,
    "import": partial(contention.measure_import, postgres=False, copies=False),
    "import-postgres": partial(contention.measure_import, postgres=True, copies=False),
}
ON_REQUEST: dict[str, Callable[[Report, Path], None]] = {
    "events-3": partial(changes.measure_events, version=3),
    "growth": growth.measure,
    "sizing": sizing.measure,
    "soak": soak.measure,
    "import-copy": partial(contention.measure_import, postgres=False, copies=True),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--minutes", type=float, default=10, help="how long a stream runs")
    parser.add_argument("--trips", type=int, default=10_000_000, help="rows to upsert into")
    parser.add_argument("--only", choices=[*PARTS, *ON_REQUEST], nargs="+", default=list(PARTS))
    args = parser.parse_args()
    isolate_environment()
    report = Report(args.repeats, args.minutes, args.trips)
    with tempfile.TemporaryDirectory(prefix="firn-bench-") as root:
        for name in args.only:
            folder = Path(root, name)
            folder.mkdir()
            (PARTS | ON_REQUEST)[name](report, folder)
            free_space(folder)
    sys.exit("\n  ".join(["firn missed:", *report.missed]) if report.missed else 0)


if __name__ == "__main__":
    main()
