"""Four engines read a table while change events and maintenance keep changing it."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from engines.clients import Trino, add_catalog, spark_settings, start_duckdb
from flows import event, new_orders, posted
from tools.harness import wait_for

pytestmark = pytest.mark.xdist_group("spark")

KEYS = 3000
EAGER = {"firn.compaction.quiet-period": "1s", "firn.compaction.max-delay": "1s"}


class Stream:
    """Posts batches of events to a new table, and tags one state in the middle."""

    def __init__(self, server, version):
        self.server = server
        self.name = new_orders(server, properties=EAGER | {"format-version": str(version)})
        self.table = server.catalog().load_table(self.name)
        self.rows = {}
        self.batches = 0
        self.tagged = None  # The snapshot's id, and its rows.
        self._random = random.Random(version)
        self._positions = itertools.count(1)

    def _change(self, key):
        lsn = next(self._positions)
        if key in self.rows and self._random.random() < 0.2:
            return event("d", lsn, {"id": self.rows.pop(key)[0]})
        op = "u" if key in self.rows else "c"
        self.rows[key] = (key, f"at {lsn}", lsn / 4)
        return event(op, lsn, {"id": key, "status": f"at {lsn}", "amount": lsn / 4})

    def _post(self, keys):
        self.batches += 1
        events = [self._change(key) for key in keys]
        return posted(self.server, self.name, events, mode="cdc", key="id")["snapshot_id"]

    def _compactions(self):
        jobs = self.server.json("table", "jobs", self.name)["jobs"]
        return sum(job["kind"] == "compact" and job["files_out"] > 0 for job in jobs)

    def run(self, stop):
        self._post(range(KEYS))
        while not stop.is_set():
            snapshot = self._post(self._random.choices(range(KEYS), k=100))
            if self.tagged is None and self._compactions() >= 2:
                self.server.json("table", "tag", self.name, "middle", "--at", str(snapshot))
                self.tagged = (snapshot, sorted(self.rows.values()))
            time.sleep(0.02 if self.tagged is None else 0.3)


def check_readers(stream, sql, trino, duck):
    snapshot, expected = stream.tagged
    batches = stream.batches
    wait_for(lambda: stream.batches > batches + 1, "the stream to go on")
    scan = stream.table.refresh().scan(snapshot_id=snapshot)
    assert any(task.delete_files for task in scan.plan_files())
    select, name = "SELECT id, status, amount FROM", stream.name
    readers = {
        "PyIceberg": lambda: [list(row.values())[:3] for row in scan.to_arrow().to_pylist()],
        "Spark": lambda: sql(f"{select} streamed.{name} VERSION AS OF {snapshot}"),
        "DuckDB": lambda: duck.sql(f"{select} firn.{name} AT (VERSION => {snapshot})").fetchall(),
        "Trino": lambda: trino.sql(f"{select} firn.{name} FOR VERSION AS OF {snapshot}"),
    }
    if stream.table.format_version == 3:
        del readers["Trino"]  # Trino 434 reads only formats 1 and 2.
    for reader, read in readers.items():
        assert sorted(map(tuple, read())) == expected, reader


def test_all_read_the_same_rows_in_the_middle_of_a_stream(auto, spark, sql, tmp_path):
    add_catalog(spark, "streamed", spark_settings(auto))
    streams, stop = [Stream(auto, version) for version in (2, 3)], threading.Event()
    with (
        Trino(auto, tmp_path) as trino,
        start_duckdb(auto, tmp_path) as duck,
        ThreadPoolExecutor() as pool,
    ):
        runs = [pool.submit(each.run, stop) for each in streams]
        try:
            wait_for(
                lambda: all(each.tagged for each in streams) or any(run.done() for run in runs),
                "two compactions of each table",
                120,
            )
            for stream in streams:
                check_readers(stream, sql, trino, duck)
        finally:
            stop.set()
        for run in runs:
            run.result()
