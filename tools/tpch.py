"""TPC-H's tables and queries, for the tests and the benchmarks."""

from __future__ import annotations

import math
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa

from tools.harness import install_duckdb_extension


def generate(folder: Path, scale: float, *flags: str, form: str = "parquet") -> list[Path]:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    command: list[str | Path] = [generator, form, f"--scale-factor={scale}", "--output-dir", folder]
    subprocess.run([*command, *flags], check=True, capture_output=True)
    return sorted(folder.rglob(f"*.{form}"))


def queries() -> dict[int, str]:
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"extension_directory": folder}) as connection,
    ):
        install_duckdb_extension(connection, "tpch")
        found = dict(connection.execute("LOAD tpch; FROM tpch_queries()").fetchall())
    assert len(found) == 22
    return found


def answers_match(got: pa.Table, expected: pa.Table) -> bool:
    """Row for row. A sum of doubles depends on the order in which threads finish."""

    def same(a: object, b: object) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-12)
        return a == b

    return bool(got.shape == expected.shape) and all(
        all(map(same, ours.to_pylist(), theirs.to_pylist()))
        for ours, theirs in zip(got.columns, expected.columns, strict=True)
    )
