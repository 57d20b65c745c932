"""The licences of what a package of firn holds: conda-forge's libraries, and the console's."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tools.setup_env import ROOT, toolchain_folder

PREFACE = """firn is distributed with the software below, unchanged but for the folders that it looks in.
The libraries are conda-forge's builds, whose recipes name their sources. Those under the LGPL are
separate files, which you may replace.
"""


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str
    build: str
    licence: str
    files: tuple[str, ...]
    unpacked: Path  # In the installer's cache, which alone has the licence's text.


@functools.cache
def conda_packages() -> list[CondaPackage]:
    records = (
        json.loads(path.read_text())
        for path in sorted(toolchain_folder().glob("conda-meta/*.json"))
    )
    return [
        CondaPackage(
            each["name"],
            each["version"],
            each["build"],
            each.get("license") or "",
            tuple(each["files"]),
            Path(each["extracted_package_dir"]),
        )
        for each in records
    ]


def section(title: str, files: Iterable[Path]) -> str:
    texts = [file.read_text(errors="replace").strip() for file in sorted(files) if file.is_file()]
    return "\n\n".join([f"{'=' * 100}\n{title}", *texts]) + "\n"


def notices(libraries: Iterable[CondaPackage]) -> str:
    sections = [PREFACE]
    for each in libraries:
        if not each.unpacked.exists():
            sys.exit(
                f"firn: the licence of {each.name} is gone with conda's package cache; "
                f"remove {toolchain_folder()}, and run make again"
            )
        title = f"{each.name} {each.version} ({each.licence})"
        sections.append(section(title, (each.unpacked / "info/licenses").rglob("*")))
    lock = json.loads((ROOT / "web/package-lock.json").read_text())
    for path, each in lock["packages"].items():
        if path and not each.get("dev"):
            title = (
                f"{path.rpartition('node_modules/')[2]} {each['version']} ({each.get('license')})"
            )
            sections.append(section(title, (ROOT / "web" / path).glob("[Ll][Ii][Cc][Ee][Nn]*")))
    return "\n".join(sections)
