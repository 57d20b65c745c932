"""firn alone, at a size and at ten times that: the time for each unit of work must not grow."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from pathlib import Path

from bench import appends, commits, compaction, loading, objects, planning, queries, tables, trips
from bench.report import MB, Report, free_space, timed
from bench.wire import TABLES, open_catalog
from tools.harness import Firn

# For the machine's noise, and for caches that only the smaller size fits.
SLACK = 1.3
Seconds = dict[str, float]


def commit(server: Firn, _: Path, count: int) -> Seconds:
    return {"committing": count / commits.commit_rate(open_catalog(server), TABLES, 8, count)}


def append(server: Firn, _: Path, count: int) -> Seconds:
    return {"committing": count / appends.append_rate(server, 8, True, True, count)}


def create(server: Firn, _: Path, count: int) -> Seconds:
    catalog = open_catalog(server)
    return {"creating": timed(lambda: tables.create_tables(catalog, count))[0]}


def transfer(server: Firn, folder: Path, size: int, count: int) -> Seconds:
    (folder / "body").write_bytes(random.Random(1).randbytes(4096) * (size // 4096))
    store = objects.firn_store(server)
    put = count / store.put_rate(folder / "body", count)
    return {"PUT": put, "GET": count / store.get_rate(size, 1)}


def compact(server: Firn, folder: Path, files: int) -> Seconds:
    table = compaction.load(server, "trips", trips.write_trips(folder / "trips", files))
    os.sync()
    seconds = {"bin-packing": compaction.compact(server, table)[0]}
    compaction.delete(server, table, compaction.TRIPS.deleted)
    seconds["with 5% deleted"] = compaction.compact(server, table)[0]
    server.json("table", "alter", "bench.trips", "--sort-by", compaction.TRIPS.sort_by)
    return seconds | {"and sorted": compaction.compact(server, table)[0]}


def load(_: Firn, folder: Path, megabytes: int) -> Seconds:
    loading.write_csv(folder / "trips.csv", megabytes * MB)
    os.sync()
    return {"loading": loading.run_firn(folder / "trips.csv", folder / "loaded")}


def query(_: Firn, folder: Path, scale: int) -> Seconds:
    times = queries.query_times(Report(1), folder / "q", scale)
    return {"querying": sum(ours for ours, _ in times.values())}


def plan(server: Firn, _: Path, files: int) -> Seconds:
    planning.build(server, files)
    (cold, _cold_paths), (warm, _paths) = planning.plans_after_restart(server, [10**8, 10**7])
    return {"planning, cold": cold, "planning, warm": warm}


WORK: dict[str, tuple[Callable[[Firn, Path, int], Seconds], int]] = {
    "{:,} property commits": (commit, commits.COMMITS),
    "{:,} blind appends with no maintenance": (append, appends.APPENDS),
    "{:,} tables": (create, tables.COUNT),
    "{:,} objects of 4 KB": (lambda server, to, count: transfer(server, to, 4096, count), 2000),
    "4 objects of {} MB": (lambda server, to, size: transfer(server, to, size * MB, 4), 64),
    "{:,} files of trips": (compact, trips.FILES),
    "{:,} MB of CSV": (load, 1024),
    "A table of {:,} files": (plan, planning.FILES // 10),
    "TPC-H at scale {}": (query, 1),
}


def measure(report: Report, folder: Path) -> None:
    for number, (title, (work, size)) in enumerate(WORK.items()):
        runs = []
        for each in (size, 10 * size):
            own = folder / f"{number}-{each}"
            with Firn(own, "--no-auto-maintenance") as server:
                runs.append(work(server, own, each))
            free_space(own)
        report.start(f"{title.format(size)}, and ten times that")
        for what, small in runs[0].items():
            large = runs[1][what]
            report.say(f"{what}: {small:.2f} s and {large:.2f} s")
            report.at_most("growth of the time for each unit", large / small / 10, SLACK)
