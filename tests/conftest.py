import sqlite3  # noqa: F401 - pandas needs it, and it must load its C++ library before PyArrow does.
import uuid

import pytest
import requests
from moto.server import ThreadedMotoServer
from pyiceberg.table.snapshots import MetadataLogEntry, Snapshot, SnapshotLogEntry

from helpers import Rest
from pki import Authority, Issuer
from tools.harness import Firn, Minio, isolate_environment
from tools.postgres import Postgres, logical_postgres

isolate_environment()

# PyIceberg copies all of these twenty times for each commit, though they are frozen. On a table with
# a long history that was most of a test's time.
for frozen in (Snapshot, SnapshotLogEntry, MetadataLogEntry):
    frozen.__deepcopy__ = lambda self, _memo=None: self


def pytest_addoption(parser):
    parser.addoption("--db", choices=["sqlite", "postgres"], default="sqlite")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--db") == "postgres":
        items[:] = [item for item in items if not item.get_closest_marker("own_database")]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def logical():
    with logical_postgres() as server:
        yield server


@pytest.fixture(scope="session", autouse=True)
def database(request):
    if request.config.getoption("--db") == "postgres":
        Firn.new_database = request.getfixturevalue("postgres").new_database


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.close()


@pytest.fixture
def aws():
    """The address of a moto server."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    requests.post("http://{}:{}/moto-api/reset".format(*server.get_host_and_port()))
    server.stop()


@pytest.fixture(scope="session")
def start(request, tmp_path_factory):
    """Starts a server on "folder" or "minio". Use the result in a `with`."""

    def start(store="folder", *flags):
        folder = tmp_path_factory.mktemp("firn")
        if store == "folder":
            return Firn(folder, *flags)
        storage = ("--storage", f"s3://lake/{uuid.uuid4().hex[:8]}/iceberg")
        return Firn(folder, *storage, *flags, env=request.getfixturevalue("minio").env)

    return start


@pytest.fixture(scope="session")
def firn(start):
    """A shared server, which runs jobs only when asked."""
    with start("folder", "--no-auto-maintenance") as server:
        yield server


@pytest.fixture(scope="session", params=["folder", "minio"])
def each_store(request, start):
    with start(request.param, "--no-auto-maintenance") as server:
        yield server


@pytest.fixture(scope="session")
def auto(start):
    """A shared server with the default settings."""
    with start() as server:
        yield server


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="session")
def issuer(authority):
    with Issuer(authority) as server:
        yield server


@pytest.fixture(scope="session")
def secure(tmp_path_factory, authority, issuer):
    """A shared server that speaks TLS, and takes the issuer's tokens."""
    flags = (*authority.flags, *issuer.flags, "--no-auto-maintenance")
    folder = tmp_path_factory.mktemp("firn")
    with Firn(folder, *flags, env={"FIRN_CA_FILE": str(authority.file)}) as server:
        yield server


@pytest.fixture
def rest(firn):
    return Rest(firn)
