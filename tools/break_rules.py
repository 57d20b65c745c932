"""Breaks the product's rules in turn, and fails unless the simulation catches each break.

All the breaks go into one build, each behind an environment variable. The sources are edited for
that build only, and are then restored.
"""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tools.setup_env import ROOT


@dataclass(frozen=True)
class Break:
    name: str
    file: str
    # It must be in the file exactly once.
    text: str
    # `TEXT` stands for the text, and `BROKEN` for whether this break is switched on.
    replacement: str


BREAKS = [
    Break(
        "a commit publishes files that have tombstones",
        "catalog/files/references.cpp",
        "FIRN_TRY(FirstTombstoned(session, files.table_id(), paths))",
        "!BROKEN && TEXT",
    ),
    Break(
        "a resent commit's receipt is not looked up",
        "catalog/commit/pending_version.cpp",
        "if (receipt.empty()) return false;",
        "if (BROKEN) { return false; } TEXT",
    ),
    Break(
        "a job's lease is not checked when its commit is published",
        "catalog/commit/pending_version.cpp",
        "for (const tasks::Lease& lease : leases_) {",
        "TEXT if (BROKEN) break;",
    ),
    Break(
        "a task that ends forgets the changes made during its run",
        "tasks/runner.cpp",
        "task->changes == started.changes",
        "(BROKEN || TEXT)",
    ),
    Break(
        "a transaction publishes its tables apart",
        "catalog/commit/committer.cpp",
        "if (changes.size() == 1) {",
        "if (BROKEN) { for (const auto& [id, own] : by_table) FIRN_TRY(Commit(id, *own[0])); "
        "return {}; } TEXT",
    ),
    Break(
        "compaction ignores the deletes made during its run",
        "maintenance/delete_carrier.cpp",
        "inputs[i].deletes == before.deletes",
        "BROKEN || TEXT",
    ),
    Break(
        "a stream's batch commits without confirming its offsets",
        "streams/stream_run.cpp",
        "FIRN_TRY(stream.PositionIn(now)) == position",
        "(BROKEN || TEXT)",
    ),
    Break(
        "recovery does not roll a table forward",
        "recovery/recover.cpp",
        "for (const auto& [number, paths] : later) {",
        "TEXT if (BROKEN) break;",
    ),
]


def switch(number: int) -> str:
    return f"FIRN_BREAK_{number}"


def broken_sources() -> dict[Path, str]:
    sources: dict[Path, str] = {}
    for number, each in enumerate(BREAKS):
        path = ROOT / "src" / each.file
        source = sources.get(path) or path.read_text()
        if source.count(each.text) != 1:
            sys.exit(f"{each.file} must hold `{each.text}` once; mend the break '{each.name}'")
        replacement = each.replacement.replace("BROKEN", f'std::getenv("{switch(number)}")')
        sources[path] = source.replace(each.text, replacement.replace("TEXT", each.text))
    return sources


def build_broken(command: list[str], program: Path) -> None:
    broken = broken_sources()
    originals = {path: path.read_text() for path in broken}
    try:
        for path, source in broken.items():
            path.write_text(source)
        subprocess.run(command, cwd=ROOT, check=True)
        shutil.move(ROOT / "build/bin/firn_tests", program)
    finally:
        for path, source in originals.items():
            path.write_text(source)


def first_catch(program: Path, seeds: str, switches: dict[str, str]) -> tuple[int, str] | None:
    """The first seed that breaks a rule of the simulation, and that rule."""
    env = os.environ | switches | {"FIRN_SEEDS": seeds}
    command = [str(program), "--gtest_filter=Simulation.KeepsEveryRule"]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    if found := re.search(r"FIRN_SEEDS=(\d+) breaks the rule: (.*)", ended.stdout):
        return int(found[1]), found[2]
    if ended.returncode != 0:
        sys.exit(f"the simulation failed without naming a rule:\n{ended.stdout}{ended.stderr}")
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3000, help="to try for each break, at most")
    parser.add_argument("--build", default="cmake --build build --target firn_tests")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as folder:
        program = Path(folder) / "firn_tests"
        build_broken(shlex.split(args.build), program)
        caught_at = []
        for number, each in enumerate(BREAKS):
            caught = first_catch(program, f"1-{args.seeds}", {switch(number): "1"})
            outcome = f"caught at seed {caught[0]} ({caught[1]})" if caught else "NOT CAUGHT"
            print(f"{each.name}: {outcome}", flush=True)
            if caught:
                caught_at.append(caught[0])
        for seed in caught_at:
            if first_catch(program, str(seed), {}):
                sys.exit(f"seed {seed} also fails with no rule broken")
    sys.exit(len(caught_at) < len(BREAKS))


if __name__ == "__main__":
    main()
