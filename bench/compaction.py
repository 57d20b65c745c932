"""Merges 1,000 small files beside Spark: as they are, with 5% of their rows deleted, and sorted."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from pyiceberg.table import Table

from bench import spark, trips
from bench.report import MB, Report, require, timed
from tools import tpch
from tools.harness import Firn


@dataclass
class Case:
    name: str
    deleted: str
    sort_by: str


TRIPS = Case("trips", "rider_id < 100000", "rider_id")
LINEITEM = Case("lineitem", "l_suppkey <= 500", "l_shipdate")


def relation(paths: list[Path]) -> str:
    return f"read_parquet({[str(path) for path in paths]}, hive_partitioning = false)"


def fingerprint(paths: list[Path], where: str = "true") -> object:
    """The same for the same rows, in any order."""
    return duckdb.sql(
        f"SELECT count(*), sum(hash(t)) FROM {relation(paths)} t WHERE {where}"
    ).fetchone()


def is_sorted(paths: list[Path], key: str) -> bool:
    keys = (pq.read_table(path, columns=[key]) for path in paths)
    return all(each == each.sort_by(key) for each in keys)


def size_of(paths: list[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def live_files(server: Firn, table: Table) -> list[Path]:
    tasks = table.refresh().scan().plan_files()
    return sorted(server.local_path(task.file.file_path) for task in tasks)


def load(server: Firn, name: str, sources: list[Path], partition: str | None = None) -> Table:
    catalog = server.catalog()
    catalog.create_namespace_if_not_exists("bench")
    table: Table = catalog.create_table(f"bench.{name}", pq.read_schema(sources[0]))
    if partition:
        table.update_spec().add_identity(partition).commit()
    s3 = server.s3()
    uris = [f"{table.location()}/data/{source.name}" for source in sources]
    for source, uri in zip(sources, uris, strict=True):
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        s3.put_object(Bucket=bucket, Key=key, Body=source.read_bytes())
    table.add_files(uris, check_duplicate_files=False)
    return table


def compact(server: Firn, table: Table) -> tuple[float, list[Path]]:
    """The whole command, up to its durable commit. The table is then rolled back."""
    before = table.refresh().metadata.current_snapshot_id
    assert before is not None
    seconds, _ = timed(lambda: server.maintain(".".join(table.name()), "--only", "compact"))
    outputs = live_files(server, table)
    table.manage_snapshots().rollback_to_snapshot(before).commit()
    return seconds, outputs


def delete(server: Firn, table: Table, where: str) -> None:
    """An overwrite with no rows leaves position deletes, as Spark's DELETE does."""
    flags, nothing = ("--mode", "overwrite", "--where", where), f"{table.schema().fields[0].name}\n"
    server.json("load", ".".join(table.name()), "-", *flags, stdin=nothing)


class Contest:
    """Each rival's first run is checked, and not timed."""

    def __init__(
        self, report: Report, server: Firn, peer: spark.Spark, case: Case, sources: list[Path]
    ) -> None:
        self.report, self.server, self.peer = report, server, peer
        self.case, self.sources = case, sources
        self.table = load(server, case.name, sources)

    def against_spark(self, what: str, target: float, kept: str, key: str | None) -> None:
        self.report.start(f"{what} {self.case.name}, {size_of(self.sources) / MB:.0f} MB")
        rivals = [
            partial(compact, self.server, self.table),
            partial(self.peer.rewrite, self.case.name, key),
        ]
        expected = fingerprint(self.sources, kept)
        outputs = [rival()[1] for rival in rivals]
        for files in outputs:
            require(fingerprint(files) == expected, f"the rows of {files[0]}")
            require(key is None or is_sorted(files, key), f"the order of {files[0]}")
        (ours,) = self.report.medians(lambda: rivals[0]()[0])
        (theirs,) = Report(repeats=1).medians(lambda: rivals[1]()[0])
        self.report.say(f"firn {ours:.2f} s, Spark {theirs:.1f} s")
        self.report.at_least("times Spark", theirs / ours, target)

    def run(self) -> None:
        name, case = f"bench.{self.case.name}", self.case
        self.against_spark("Bin-packing", 10, "true", None)
        whole = self.table.refresh().metadata.current_snapshot_id
        assert whole is not None
        with self.peer.undoing(case.name):
            self.peer.delete(case.name, case.deleted)
            delete(self.server, self.table, case.deleted)
            self.against_spark("With 5% deleted, bin-packing", 5, f"NOT ({case.deleted})", None)
        self.table.refresh().manage_snapshots().rollback_to_snapshot(whole).commit()
        self.server.json("table", "alter", name, "--sort-by", case.sort_by)
        self.against_spark("Sorting", 5, "true", case.sort_by)


def measure(report: Report, folder: Path) -> None:
    with spark.start(folder / "spark") as peer:
        (lineitem,) = tpch.generate(folder / "tpch", 1, "--tables=lineitem")
        written = peer.write(LINEITEM.name, lineitem, trips.FILES, "l_orderkey")
        sources = trips.write_trips(folder / "trips")
        peer.adopt(TRIPS.name, sources)
        for case, files in ((TRIPS, sources), (LINEITEM, written)):
            with Firn(folder / f"firn-{case.name}", "--no-auto-maintenance") as server:
                Contest(report, server, peer, case, files).run()
