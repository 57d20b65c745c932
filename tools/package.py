"""Installs the built firn with its libraries, or packs it as a tarball and a conda package."""

from __future__ import annotations

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tools.notices import CondaPackage, conda_packages, notices
from tools.setup_env import ROOT, create_conda, ensure, keyed_folder, run, toolchain_folder

BINARY = ROOT / "build/bin/firn"
PACKAGING = ROOT / "packaging"
# Compiled into the program, so no library file points to them.
HEADER_ONLY = ("cli11", "jwt-cpp", "libboost-headers")
TERMINALS = re.compile(r"alacritty|foot|linux|rxvt|screen|tmux|vt100|vt220|xterm")
COMPLETIONS = {
    "bash": "share/bash-completion/completions/firn",
    "zsh": "share/zsh/site-functions/_firn",
    "fish": "share/fish/vendor_completions.d/firn.fish",
}


def output_of(*command: str | Path) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def libraries(binary: Path) -> dict[str, Path]:
    """The toolchain's, by the names under which they are loaded. The rest is glibc."""
    found = re.findall(r"^\s*(\S+) => (/\S+)", output_of("ldd", binary), re.MULTILINE)
    paths = {name: Path(path).resolve() for name, path in found}
    return {name: path for name, path in paths.items() if path.is_relative_to(toolchain_folder())}


def owners(files: Iterable[Path]) -> list[CondaPackage]:
    wanted = {str(file.relative_to(toolchain_folder())) for file in files}
    return [each for each in conda_packages() if wanted.intersection(each.files)]


def put(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Aside and then in place, since a firn that is running has the old file mapped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_bytes(content)
    draft.chmod(mode)
    draft.replace(path)


def relocated(library: bytes) -> bytes:
    """conda writes its folder into libraries' default paths. They become the system's."""

    def without_folder(found: re.Match[bytes]) -> bytes:
        path = found[0].replace(folder + b"/etc", b"/etc").replace(folder + b"/ssl", b"/etc/ssl")
        return path.replace(folder, b"/usr").ljust(len(found[0]), b"\0")

    folder = bytes(toolchain_folder())
    return re.sub(re.escape(folder) + b"[^\0]*", without_folder, library)


def install_program(binary: Path, prefix: Path, library_folder: str) -> None:
    with tempfile.TemporaryDirectory() as work:
        copy = shutil.copy(binary, work)
        script = Path(work, "rpath.cmake")
        script.write_text(f'file(RPATH_SET FILE "{copy}" NEW_RPATH "$ORIGIN/../{library_folder}")')
        run(toolchain_folder() / "bin/cmake", "-P", script)
        put(prefix / "bin/firn", relocated(Path(copy).read_bytes()), 0o755)
    for shell, path in COMPLETIONS.items():
        put(prefix / path, output_of(binary, "completions", shell).encode())
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.*")]:
        put(prefix / "share/doc/firn" / page.relative_to(ROOT), page.read_bytes())
    used = owners(libraries(binary).values())
    used += [each for each in conda_packages() if each.name in HEADER_ONLY]
    put(prefix / "share/doc/firn/THIRD-PARTY-NOTICES", notices(used).encode())


def install(binary: Path, prefix: Path) -> None:
    for name, path in libraries(binary).items():
        put(prefix / "lib/firn" / name, relocated(path.read_bytes()), 0o755)
    share = toolchain_folder() / "share"
    for path in share.glob("terminfo/*/*"):
        if TERMINALS.match(path.name):
            put(prefix / "lib/firn" / path.relative_to(share), relocated(path.read_bytes()))
    install_program(binary, prefix, "lib/firn")


def pack_tarball(binary: Path, version: str, into: Path) -> Path:
    name = f"firn-{version}-linux-{platform.machine()}"
    with tempfile.TemporaryDirectory() as work:
        install(binary, Path(work, name))
        run("tar", "--owner=0", "--group=0", "-C", work, "-czf", into / f"{name}.tar.gz", name)
    return into / f"{name}.tar.gz"


def pack_conda(binary: Path, version: str, into: Path) -> Path:
    """With conda-forge's own libraries as its dependencies, at the builds that it was linked to."""
    pins = PACKAGING / "environment.yml"
    tools = keyed_folder("packing", pins)
    ensure(tools, "rattler-build", partial(create_conda, environment=pins))
    readelf = next(toolchain_folder().glob("bin/*-readelf"))
    needed = re.findall(r"\(NEEDED\).*\[(.*)]", output_of(readelf, "--dynamic", binary))
    linked = owners(path for name, path in libraries(binary).items() if name in needed)
    needs = [f"{each.name} =={each.version} {each.build}" for each in linked]
    glibc = max(map(int, re.findall(r"GLIBC_2\.(\d+)", output_of(readelf, "-V", binary))))
    # conda installs no dependencies of a package that it is given as a file.
    (into / f"firn-{version}-needs.txt").write_text("".join(f"{each}\n" for each in needs))
    with tempfile.TemporaryDirectory() as work:
        install_program(binary, Path(work, "tree"), "lib")
        recipe = {
            "package": {"name": "firn", "version": version},
            "source": {"path": "tree"},
            "build": {
                "script": "cp -R bin share $PREFIX/",
                "dynamic_linking": {"binary_relocation": False},
            },
            "requirements": {"run": [*needs, f"__glibc >=2.{glibc}"]},
            "about": {"summary": "Apache Iceberg catalog, S3 endpoint and table maintenance"},
        }
        Path(work, "recipe.yaml").write_text(json.dumps(recipe, indent=2))
        flags = ("--test", "skip", "--no-include-recipe", "--quiet", "--channel", "conda-forge")
        places = ("--recipe", f"{work}/recipe.yaml", "--output-dir", f"{work}/out")
        run(tools / "bin/rattler-build", "build", *flags, *places)
        built = next(Path(work, "out").glob("*/firn-*.conda"))
        # Without its mode, which lets only the owner read it.
        return shutil.copyfile(built, into / built.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["install", "tarball", "conda"])
    parser.add_argument("folder", type=Path, help="the prefix, or where the package goes")
    args = parser.parse_args()
    folder = args.folder.expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if args.what == "install":
            install(BINARY, folder)
            print(folder / "bin/firn")
        else:
            pack = pack_tarball if args.what == "tarball" else pack_conda
            print(pack(BINARY, output_of(BINARY, "--version").split()[1], folder))
    except PermissionError as error:
        sys.exit(
            f"firn: cannot write {error.filename}; pick a PREFIX of your own, such as ~/.local"
        )


if __name__ == "__main__":
    main()
