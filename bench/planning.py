"""Plans filtered scans over a million files, beside Iceberg Java and PyIceberg."""

from __future__ import annotations

import json
import random
import statistics
import subprocess
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyspark
import requests

from bench.report import MB, Report, require, timed
from bench.wire import TABLES, Endpoint
from tools.harness import ACCESS_KEY, SECRET_KEY, Firn
from tools.setup_env import jars_folder, java_folder

FILES = 1_000_000
SCHEMA = pa.schema(
    [
        ("day", pa.int32()),
        ("rider_id", pa.int64()),
        *((f"n{i}", pa.int64()) for i in range(3)),
        *((f"s{i}", pa.string()) for i in range(3)),
        *((f"x{i}", pa.float64()) for i in range(4)),
    ]
)
Plan = tuple[float, set[str]]


def java(server: Firn, *args: str) -> list[str | Path]:
    jars = f"{jars_folder('spark')}/*:{Path(pyspark.__file__).parent}/jars/*"
    source = Path(__file__).with_name("Planning.java")
    return [java_folder() / "lib/jvm/bin/java", "-cp", jars, source, server.data / "objects", *args]


def build(server: Firn, files: int) -> None:
    catalog = server.catalog()
    catalog.create_namespace("bench")
    with catalog.create_table("bench.files", SCHEMA).update_spec() as spec:
        spec.add_identity("day")
    command = java(server, f"{server.url}/iceberg", f"{ACCESS_KEY}:{SECRET_KEY}", str(files))
    done = subprocess.run(command, capture_output=True, text=True)
    require(done.returncode == 0, done.stderr[-3000:])


def filter_on(rider: int) -> dict[str, Any]:
    """No manifest can be ruled out by its partitions. One file in 10,000 matches."""
    return {"type": "eq", "term": "rider_id", "value": rider}


def plan_with_firn(server: Firn, rider: int) -> Plan:
    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {Endpoint.catalog_of(server).token}"
    url = f"{server.url}{TABLES}/files"

    def plan() -> set[str]:
        first = session.post(f"{url}/plan", json={"filter": filter_on(rider)}).json()
        tokens = first.get("plan-tasks", [])
        more = (session.post(f"{url}/tasks", json={"plan-task": each}).json() for each in tokens)
        tasks = (task for page in (first, *more) for task in page["file-scan-tasks"])
        return {task["data-file"]["file-path"] for task in tasks}

    return timed(plan)


def plan_with_java(server: Firn, riders: list[int]) -> list[Plan]:
    location = server.catalog().load_table("bench.files").metadata_location
    filters = "".join(json.dumps(filter_on(rider)) + "\n" for rider in riders)
    done = subprocess.run(java(server, location), input=filters, capture_output=True, text=True)
    require(done.returncode == 0, done.stderr[-3000:])
    lines = [line.split() for line in done.stdout.splitlines() if line[:1].isdigit()]
    return [(float(seconds), set(paths)) for seconds, *paths in lines]


def plan_with_pyiceberg(server: Firn, rider: int) -> Plan:
    scan = server.catalog().load_table("bench.files").scan(f"rider_id = {rider}")
    return timed(lambda: {task.file.file_path for task in scan.plan_files()})


def cold_and_warm(plans: list[Plan]) -> tuple[float, float]:
    """Two plans between the first and the warm ones let the JVM compile its code."""
    return plans[0][0], statistics.median(seconds for seconds, _ in plans[3:])


def plans_after_restart(server: Firn, riders: list[int]) -> list[Plan]:
    server.stop()
    server.start()
    return [plan_with_firn(server, rider) for rider in riders]


def measure(report: Report, folder: Path, files: int = FILES) -> None:
    # Each plan asks for another rider, so that no answer can be remembered.
    riders = random.Random(1).sample(range(10**9), 3 + report.repeats)
    with Firn(folder / "firn", "--no-auto-maintenance") as server:
        build(server, files)
        ours = plans_after_restart(server, riders)
        peak = server.peak_memory()
        theirs = plan_with_java(server, riders)
        python_seconds, python_paths = plan_with_pyiceberg(server, riders[0])
    require([paths for _, paths in ours] == [paths for _, paths in theirs], "firn's plans")
    require(python_paths and python_paths == ours[0][1], "PyIceberg's plan")
    (cold, warm), (java_cold, java_warm) = cold_and_warm(ours), cold_and_warm(theirs)
    report.start(f"Planning a scan for {len(python_paths)} of {files:,} files")
    report.say(f"firn cold {cold:.2f} s, warm {warm:.3f} s, in {peak / MB:.0f} MB")
    report.say(f"Java cold {java_cold:.2f} s, warm {java_warm:.2f} s")
    report.say(f"PyIceberg {python_seconds:.1f} s")
    report.at_least("times Java, cold", java_cold / cold, 10)
    report.at_least("times Java, warm", java_warm / warm, 10)
