"""Creates the pinned toolchain, Node, test clients, JVM engines and peers in the user's cache.

Each is keyed by a hash of the file that pins it, so clones share them and a changed pin makes a
new one. Runs on any Python 3.9 or later, with the standard library alone.
"""

from __future__ import annotations

import argparse
import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / "environment.yml"
REQUIREMENTS = ROOT / "requirements-dev.txt"
ENGINES = ROOT / "tests/engines"
MAKERS = ENGINES / "makers.txt"
DBT = ENGINES / "dbt.txt"
FUZZERS = ROOT / "fuzz/requirements.txt"
PEERS = ROOT / "bench/environment.yml"
DUCKLAKE = ROOT / "bench/requirements.txt"
REWRITERS = ROOT / "bench/peers.txt"
NODE = ROOT / "web/environment.yml"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
RATTLER = "py-rattler==0.30.0"
READY = ".firn-ready"

RATTLER_SCRIPT = """
import asyncio, sys, rattler
async def main():
    records = await rattler.solve(
        ["conda-forge"], sys.argv[2:], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, sys.argv[1], show_progress=sys.stderr.isatty())
asyncio.run(main())
"""


def cache_folder() -> Path:
    if chosen := os.environ.get("FIRN_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "firn"


def keyed_folder(name: str, *pins: Path) -> Path:
    digest = hashlib.sha256(b"".join(pin.read_bytes() for pin in pins))
    return cache_folder() / f"{name}-{digest.hexdigest()[:12]}"


def toolchain_folder() -> Path:
    return keyed_folder("env", ENVIRONMENT)


def lock_of(requirements: Path) -> Path:
    """It pins what the listed packages depend on too. `make lock` writes it."""
    return requirements.with_suffix(".lock")


def clients_folder() -> Path:
    return keyed_folder("py", ENVIRONMENT, REQUIREMENTS, lock_of(REQUIREMENTS))


def makers_folder() -> Path:
    return keyed_folder("makers", ENVIRONMENT, MAKERS, lock_of(MAKERS))


def dbt_folder() -> Path:
    return keyed_folder("dbt", ENVIRONMENT, DBT, lock_of(DBT))


def java_folder() -> Path:
    return keyed_folder("java", ENGINES / "environment.yml")


def node_folder() -> Path:
    return keyed_folder("node", NODE)


def peers_folder() -> Path:
    return keyed_folder("peers", PEERS)


def ducklake_folder() -> Path:
    return keyed_folder("ducklake", ENVIRONMENT, DUCKLAKE, lock_of(DUCKLAKE))


def rewriters_folder() -> Path:
    return keyed_folder("rewriters", ENVIRONMENT, REWRITERS, lock_of(REWRITERS))


def jars_folder(name: str) -> Path:
    (pom,) = [*ENGINES.glob(f"{name}.pom.xml"), *PEERS.parent.glob(f"{name}.pom.xml")]
    return keyed_folder(f"jars-{name}", pom)


def run(*command: str | Path) -> None:
    subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr)


def conda_specs(environment: Path) -> list[str]:
    listed = environment.read_text().split("dependencies:")[1].splitlines()
    return [line.strip()[2:] for line in listed if line.strip().startswith("- ")]


def create_with_rattler(folder: Path, environment: Path) -> None:
    """For machines with no conda: the conda project's own installer, from PyPI."""
    venv = cache_folder() / "rattler"
    try:
        run(sys.executable, "-m", "venv", "--clear", venv)
    except subprocess.CalledProcessError:
        sys.exit("firn: this python3 cannot make a venv; install python3-venv or micromamba")
    run(venv / "bin/pip", "install", "--quiet", RATTLER)
    run(venv / "bin/python", "-c", RATTLER_SCRIPT, folder, *conda_specs(environment))


def create_conda(folder: Path, environment: Path) -> None:
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        create_with_rattler(folder, environment)
        return
    channel = ("--override-channels", "--channel", "conda-forge")
    run(
        conda, "create", "--yes", "--quiet", "--prefix", folder, *channel, *conda_specs(environment)
    )


def add_duckdb_headers(folder: Path) -> None:
    """conda-forge's libduckdb has none, so they come from DuckDB's own source package."""
    pin = next(spec for spec in conda_specs(ENVIRONMENT) if spec.startswith("libduckdb="))
    with tempfile.TemporaryDirectory() as work:
        flags = ("--quiet", "--no-deps", "--no-binary", "duckdb", "--dest", work)
        run(folder / "bin/pip", "download", *flags, f"duckdb=={pin.split('=')[1]}")
        with tarfile.open(next(Path(work).iterdir())) as archive:
            for member in archive:
                name = member.name.partition("/external/duckdb/src/include/")[2]
                if name and ".." not in name and (source := archive.extractfile(member)):
                    header = folder / "include" / name
                    header.parent.mkdir(parents=True, exist_ok=True)
                    header.write_bytes(source.read())


def create_toolchain(folder: Path) -> None:
    create_conda(folder, ENVIRONMENT)
    add_duckdb_headers(folder)


def create_venv(folder: Path, requirements: Path) -> None:
    run(toolchain_folder() / "bin/python", "-m", "venv", folder)
    pins = ("--requirement", requirements, "--constraint", lock_of(requirements))
    run(folder / "bin/pip", "install", "--quiet", *pins)


def write_lock(requirements: Path) -> None:
    """With the newest versions that the listed packages allow."""
    with tempfile.TemporaryDirectory() as venv:
        run(toolchain_folder() / "bin/python", "-m", "venv", venv)
        pip = f"{venv}/bin/pip"
        run(pip, "install", "--quiet", "--requirement", requirements)
        pins = subprocess.run([pip, "freeze"], check=True, capture_output=True, text=True).stdout
    lock_of(requirements).write_text(f"# Written by `make lock`, from {requirements.name}.\n{pins}")


def create_jars(folder: Path, pom: Path) -> None:
    """With the machine's own Maven if it has one, which knows its mirrors and certificates."""
    maven: list[str | Path] = ["mvn"]
    if shutil.which("mvn") is None:
        maven = ["env", f"JAVA_HOME={java_folder()}/lib/jvm", java_folder() / "bin/mvn"]
    folders = (f"-DoutputDirectory={folder}", f"-Dmaven.repo.local={cache_folder()}/maven")
    run(*maven, "--batch-mode", "--quiet", "--file", pom, COPY_JARS, *folders)


def ensure(folder: Path, what: str, create: Callable[[Path], None]) -> None:
    cache_folder().mkdir(parents=True, exist_ok=True)
    with (cache_folder() / "setup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (folder / READY).exists():
            return
        print(f"firn: installing {what} in {folder}; this happens once", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)  # Left by an interrupted run.
        try:
            create(folder)
        except subprocess.CalledProcessError as error:
            sys.exit(f"firn: {error.cmd[0]} failed; check the network and run make again")
        (folder / READY).touch()


def ensure_jars(folder: Path) -> None:
    for pom in sorted(folder.glob("*.pom.xml")):
        name = pom.name.removesuffix(".pom.xml")
        ensure(jars_folder(name), f"the {name} jars", partial(create_jars, pom=pom))


def ensure_node() -> None:
    ensure(node_folder(), "Node, which builds the console", partial(create_conda, environment=NODE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = ["toolchain", "node", "clients", "engines", "peers", "lock"]
    parser.add_argument("what", choices=choices)
    parser.add_argument("--path", action="store_true", help="print the folder and do nothing")
    args = parser.parse_args()
    if args.path:
        folders = {"toolchain": toolchain_folder, "node": node_folder}
        print(folders.get(args.what, clients_folder)())
        return
    if args.what == "node":
        ensure_node()
        return
    ensure(toolchain_folder(), "the compiler and libraries (3 GB)", create_toolchain)
    if args.what == "clients":
        ensure(
            clients_folder(), "the test clients", partial(create_venv, requirements=REQUIREMENTS)
        )
    if args.what == "lock":
        for requirements in (REQUIREMENTS, MAKERS, DBT, FUZZERS, DUCKLAKE, REWRITERS):
            write_lock(requirements)
    if args.what == "peers":
        ensure(peers_folder(), "SeaweedFS", partial(create_conda, environment=PEERS))
        ensure(ducklake_folder(), "DuckLake", partial(create_venv, requirements=DUCKLAKE))
        ensure(
            rewriters_folder(), "Polars and DuckDB", partial(create_venv, requirements=REWRITERS)
        )
        ensure_jars(PEERS.parent)
    if args.what == "engines":
        ensure(
            java_folder(),
            "Java, Trino, Prometheus and ODBC",
            partial(create_conda, environment=ENGINES / "environment.yml"),
        )
        ensure(makers_folder(), "pypaimon and the CDK", partial(create_venv, requirements=MAKERS))
        ensure(dbt_folder(), "dbt", partial(create_venv, requirements=DBT))
        ensure_jars(ENGINES)


if __name__ == "__main__":
    main()
