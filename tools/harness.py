"""Starts the real firn and a real MinIO on loopback, for the tests and the benchmarks."""

from __future__ import annotations

import base64
import contextlib
import copy
import importlib.resources
import json
import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import quote

import boto3
import duckdb
from botocore.config import Config
from pyiceberg.catalog.rest import RestCatalog

from tools.setup_env import ROOT, toolchain_folder

BINARY = Path(os.environ.get("FIRN_TEST_BINARY", ROOT / "build/bin/firn"))
ACCESS_KEY = "test-access-key"
SECRET_KEY = "test/secret+key"


def isolate_environment() -> None:
    """Keeps the user's own accounts and proxies out, and every client on loopback."""
    for name in list(os.environ):
        is_setting = name.startswith(("AWS_", "FIRN_", "PYICEBERG_", "PG"))
        if (is_setting and name not in ("FIRN_CACHE", "FIRN_TEST_BINARY")) or name.lower().endswith(
            "_proxy"
        ):
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_REGION="us-east-1",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for[T](probe: Callable[[], T], what: str, seconds: float = 60) -> T:
    """The first true value that `probe` returns."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what} after {seconds} s")
        time.sleep(0.1)
    return value


def memory_figure(pid: int, name: str = "VmHWM") -> int:
    """In bytes, and the peak unless another is named. 0 once the process has ended."""
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition(f"{name}:")
    return int(rest.split()[0]) * 1024 if rest else 0


def file_sizes(folder: Path, in_blocks: bool = False) -> dict[Path, int]:
    """Of the files below a folder, which a server may be removing meanwhile."""
    sizes = {}
    for parent, _, names in folder.walk():
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                stat = (parent / name).stat()
                sizes[parent / name] = stat.st_blocks * 512 if in_blocks else stat.st_size
    return sizes


def s3_client(
    url: str, access_key: str, secret_key: str, token: str | None = None, **config: Any
) -> Any:
    return boto3.session.Session().client(
        "s3",
        endpoint_url=url,
        aws_access_key_id=access_key,
        aws_secret_access_key=secret_key,
        aws_session_token=token,
        config=Config(**{"retries": {"total_max_attempts": 1}, **config}),
    )


def install_duckdb_extension(connection: duckdb.DuckDBPyConnection, name: str) -> None:
    """From its package, so that nothing is fetched."""
    package = Path(str(importlib.resources.files(f"duckdb_extension_{name}")))
    connection.install_extension(str(next(package.rglob("*.duckdb_extension"))))


class Minio:
    KMS_KEY = "lake-key"

    def __init__(self, folder: Path) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "minio-user",
            "AWS_SECRET_ACCESS_KEY": "minio-password",
        }
        settings = {
            "MINIO_ROOT_USER": "minio-user",
            "MINIO_ROOT_PASSWORD": "minio-password",
            "MINIO_KMS_SECRET_KEY": f"{self.KMS_KEY}:{base64.b64encode(os.urandom(32)).decode()}",
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        minio = toolchain_folder() / "bin/minio"
        self.process = subprocess.Popen(
            [
                minio,
                "--certs-dir",
                folder / "certs",
                "server",
                "--quiet",
                "--address",
                address,
                folder / "data",
            ],
            env=os.environ | settings,
            stdout=subprocess.DEVNULL,
        )
        wait_for(self._is_ready, "MinIO")
        self.s3 = s3_client(self.url, "minio-user", "minio-password", retries={"max_attempts": 5})
        self.s3.create_bucket(Bucket="lake")

    def _is_ready(self) -> bool:
        try:
            with urllib.request.urlopen(f"{self.url}/minio/health/cluster", timeout=5):
                return True
        except OSError:
            return False

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class Firn:
    """A server on a data folder. It keeps its port across restarts."""

    # If set, it gives each new server a PostgreSQL database.
    new_database: ClassVar[Callable[[], str] | None] = None

    def __init__(
        self, folder: Path, *flags: str, env: dict[str, str] | None = None, binary: Path = BINARY
    ) -> None:
        self.binary = binary
        self.data = folder / "data"
        self.log = folder / "server.log"
        if Firn.new_database and "--db" not in flags and not self.data.exists():
            flags = (*flags, "--db", Firn.new_database())
        self.flags = flags
        self.keys = {"FIRN_ACCESS_KEY": ACCESS_KEY, "FIRN_SECRET_KEY": SECRET_KEY}
        # Hundreds of servers would each leave their reserve behind.
        self.env = os.environ | self.keys | {"FIRN_DISK_RESERVE": "0"} | (env or {})
        self.url = "http://127.0.0.1:0"
        folder.mkdir(parents=True, exist_ok=True)
        self.start()

    def start(self) -> None:
        listen = self.url.partition("://")[2]
        flags: list[str | Path] = ["--json", "--data", self.data, "--listen", listen, *self.flags]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [self.binary, "serve", *flags],
                env=self.env,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self.process.stdout is not None
        with self.process.stdout as out:
            greeting = out.readline()
        if not greeting:
            self.process.wait()
            raise RuntimeError(f"firn did not start: {self.log.read_text()}")
        self.url = json.loads(greeting)["local_url"]

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        if code := self.process.wait(60):
            raise RuntimeError(f"firn ended with {code}: {self.log.read_text()[-2000:]}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.returncode is None:
            self.stop()

    def with_keys(self, access_key: str, secret_key: str) -> Self:
        """The same server, as the holder of other keys reaches it."""
        other = copy.copy(self)
        other.keys = {"FIRN_ACCESS_KEY": access_key, "FIRN_SECRET_KEY": secret_key}
        other.env = self.env | other.keys
        return other

    @property
    def credential(self) -> str:
        return ":".join(self.keys.values())

    def run(self, *args: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        env = self.env | {"FIRN_URL": self.url}
        return subprocess.run(
            [BINARY, *args], env=env, input=stdin, capture_output=True, text=True, check=False
        )

    def json(self, *args: str | Path, stdin: str = "") -> Any:
        result = self.run(*args, "--json", stdin=stdin)
        if result.returncode != 0:
            raise RuntimeError(f"firn {' '.join(map(str, args))} failed: {result.stderr}")
        return json.loads(result.stdout)

    def rows(self, sql: str, *flags: str) -> list[tuple[Any, ...]]:
        return [tuple(row.values()) for row in self.json("sql", sql, *flags)]

    def maintain(self, table: str, *flags: str) -> dict[str, Any]:
        """Each kind of job, as it ended."""
        return {job["kind"]: job for job in self.json("maintain", table, *flags)["jobs"]}

    def catalog(self, **properties: str) -> RestCatalog:
        settings = {
            "uri": f"{self.url}/iceberg",
            "credential": self.credential,
            "oauth2-server-uri": f"{self.url}/iceberg/v1/oauth/tokens",
        }
        return RestCatalog("firn", **(settings | properties))

    def s3(self, **config: Any) -> Any:
        return s3_client(self.url, *self.keys.values(), **config)

    def s3tables(self, access_key: str = "", secret_key: str = "") -> Any:
        """It leaves every check of its parameters to the server."""
        return boto3.session.Session().client(
            "s3tables",
            endpoint_url=self.url,
            aws_access_key_id=access_key or self.keys["FIRN_ACCESS_KEY"],
            aws_secret_access_key=secret_key or self.keys["FIRN_SECRET_KEY"],
            config=Config(retries={"total_max_attempts": 1}, parameter_validation=False),
        )

    def postgres_url(self, bucket: str = "default") -> str:
        user, password = (quote(each, safe="") for each in self.keys.values())
        return f"postgresql://{user}:{password}@{self.url.partition('://')[2]}/{bucket}"

    def local_path(self, uri: str) -> Path:
        """Where a server on a folder keeps an object."""
        return self.data / "objects" / uri.removeprefix("s3://")

    def peak_memory(self) -> int:
        return memory_figure(self.process.pid)
