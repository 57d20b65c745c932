"""The newest DuckDB and Polars, on two threads, in a process with their own packages."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Self

from tools.setup_env import ROOT, rewriters_folder

THREADS = 2


class Peers:
    """Each call gives its seconds, as timed inside that process. Neither peer syncs its files."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [rewriters_folder() / "bin/python", "-m", "bench.peers"],
            cwd=ROOT,
            env=os.environ | {"POLARS_MAX_THREADS": str(THREADS)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def duckdb(self, sql: str) -> float:
        """On one connection that stays open. The time includes fetching the rows."""
        return self.python("db.execute(sql).fetchall()", sql=sql)

    def python(self, code: str, **values: Any) -> float:
        """The code sees `pl`, the connection `db` and the values, with paths as text."""
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        print(json.dumps([code, values], default=str), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"a peer failed on: {code}")
        return float(answer)


def parquet_files(paths: list[Path]) -> str:
    return f"read_parquet({[str(path) for path in paths]})"


def serve() -> None:
    """Runs in the peers' process."""
    import duckdb
    import polars

    db = duckdb.connect(config={"threads": THREADS, "autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false")
    for line in sys.stdin:
        code, values = json.loads(line)
        compiled = compile(code, "<peer>", "exec")
        start = time.perf_counter()
        exec(compiled, {"pl": polars, "db": db, **values})
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    serve()
