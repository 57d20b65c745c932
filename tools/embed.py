"""Writes the C++ behind src/api/assets.h: `embed.py OUTPUT NAME=FILE_OR_FOLDER…`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path


def files(arguments: list[str]) -> Iterator[tuple[str, Path]]:
    for argument in arguments:
        name, _, source = argument.partition("=")
        root = Path(source)
        if root.is_file():
            yield name, root
        for path in sorted(root.rglob("*")):
            if path.is_file():
                yield f"{name}/{path.relative_to(root)}", path


def literal(content: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in content) + '"sv'


def main() -> None:
    cases = "".join(
        f"  if (name == {literal(name.encode())}) return {literal(path.read_bytes())};\n"
        for name, path in files(sys.argv[2:])
    )
    Path(sys.argv[1]).write_text(
        '#include "api/assets.h"\n'
        "using namespace std::literals;\n"
        "std::optional<std::string_view> firn::api::FindAsset(std::string_view name) {\n"
        f"{cases}  return std::nullopt;\n}}\n"
    )


if __name__ == "__main__":
    main()
