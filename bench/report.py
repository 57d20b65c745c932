"""Prints figures beside their targets, and remembers which were missed."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

MB = 1 << 20


def timed[T](work: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def require(holds: object, what: str) -> None:
    """A wrong result ends the run, since its time means nothing."""
    if not holds:
        raise RuntimeError(f"wrong result: {what}")


def free_space(folder: Path) -> None:
    """Deletes nothing: after many deletions, ext4 without a journal creates files slowly."""
    for path in folder.rglob("*"):
        # An extension stays mapped into this process.
        is_data = path.is_file() and path.suffix != ".duckdb_extension"
        if is_data and path.stat().st_size > 64 * 1024:
            os.truncate(path, 0)


class Report:
    def __init__(self, repeats: int, minutes: float = 10, trips: int = 10_000_000) -> None:
        self.repeats = repeats
        self.minutes = minutes  # Of a stream.
        self.trips = trips  # In a table whose rows are changed.
        self.missed: list[str] = []
        self._title = ""

    def medians(self, *rivals: Callable[[], float]) -> list[float]:
        """The rivals take turns, so that a slow spell of the machine meets them all."""

        def run(rival: Callable[[], float]) -> float:
            os.sync()  # Else it pays for what the one before left unsynced.
            return rival()

        rounds = [[run(rival) for rival in rivals] for _ in range(self.repeats)]
        return [statistics.median(each) for each in zip(*rounds, strict=True)]

    def start(self, title: str) -> None:
        self._title = title
        print(title, flush=True)

    def say(self, text: str) -> None:
        print(f"  {text}", flush=True)

    def at_least(self, what: str, value: float, target: float) -> None:
        self._judge(what, value, f"at least {target:,g}", value >= target)

    def at_most(self, what: str, value: float, target: float) -> None:
        self._judge(what, value, f"at most {target:,g}", value <= target)

    def _judge(self, what: str, value: float, target: str, met: bool) -> None:
        line = f"{what}: {value:,.{2 if value < 100 else 0}f} (target {target})"
        self.say(line if met else f"{line} MISSED")
        if not met:
            self.missed.append(f"{self._title}: {line}")
