"""Starts a real PostgreSQL on loopback, for the tests and the benchmarks."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from tools.harness import free_port, wait_for
from tools.setup_env import toolchain_folder


def copy_programs(target: Path) -> None:
    """With their libraries, since no other user can enter root's home."""
    home = toolchain_folder()
    needed = subprocess.check_output(
        ["ldd", home / "bin/postgres", home / "bin/initdb"], text=True
    ).replace("bin/../", "")
    names = set(re.findall(rf"=> {re.escape(str(home))}/(\S+)", needed))
    for package in ("postgresql", "libpq"):
        (record,) = home.glob(f"conda-meta/{package}-[0-9]*.json")
        names.update(json.loads(record.read_text())["files"])
    for name in names:
        if not name.startswith("include/"):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(home / name, target / name)
    # conda writes the folder into each program, in a place of fixed length.
    old = bytes(home)
    for program in (target / "bin/postgres", target / "bin/initdb"):
        program.write_bytes(program.read_bytes().replace(old, bytes(target).ljust(len(old), b"/")))


class Postgres:
    def __init__(self, durable: bool = False, **settings: object) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="pg-", dir="/tmp"))
        self.port = free_port()
        self.home = toolchain_folder()
        self.settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": durable,
        } | settings
        self.options: dict[str, Any] = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL runs only as an ordinary user.
            nobody = pwd.getpwnam("nobody")
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.home = self.folder
            copy_programs(self.home)
        flags = ["--username=firn", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run([self.home / "bin/initdb", *flags, "data"], check=True, **self.options)
        self.start()

    def start(self) -> None:
        flags = [f"--{name}={value}" for name, value in self.settings.items()]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.home / "bin/postgres", "-D", "data", *flags], stderr=log, **self.options
            )
        probe = [f"{toolchain_folder()}/bin/pg_isready", "-q", "-d", self.url("postgres")]
        wait_for(lambda: subprocess.run(probe, check=False).returncode == 0, "PostgreSQL")

    def crash(self) -> None:
        """The next start replays the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, database: str) -> str:
        return f"postgresql://firn@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        name = f"d{uuid.uuid4().hex}"
        psql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)


def logical_postgres(durable: bool = False) -> Postgres:
    """One that streams can follow."""
    return Postgres(durable, wal_level="logical", max_replication_slots=100, max_wal_senders=100)


def psql(url: str, sql: str) -> str:
    command = [f"{toolchain_folder()}/bin/psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", url]
    return subprocess.check_output(command, input=sql, text=True).strip()


@contextlib.contextmanager
def open_transaction(url: str, query: str) -> Iterator[None]:
    """Runs a query that gives one row, and keeps its locks meanwhile."""
    command = [f"{toolchain_folder()}/bin/psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as shell:
        assert shell.stdin is not None
        assert shell.stdout is not None
        print(f"BEGIN; {query};", file=shell.stdin, flush=True)
        shell.stdout.readline()
        try:
            yield
        finally:
            shell.stdin.close()
