"""What the tests of several servers, recovery and replication share."""

import json
import os
import subprocess

from helpers import unique
from tools.harness import BINARY, wait_for

MANUAL = "--no-auto-maintenance"
MASTER_KEY = {"FIRN_MASTER_KEY": "5a" * 32}


def storage_flags():
    return ("--storage", f"s3://lake/{unique()}")


def offline(server, *args, data=None):
    """Runs a command on the data folder of a server that has stopped."""
    command = [BINARY, *args, "--data", data or server.data]
    return subprocess.run(command, env=server.env, capture_output=True, text=True, timeout=120)


def offline_json(server, *args, **options):
    result = offline(server, *args, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def delete_sqlite(server):
    for path in server.data.glob("firn.db*"):
        os.remove(path)


def rows_by_snapshot(table):
    """As PyIceberg reads them."""
    return {
        each.snapshot_id: sorted(
            table.scan(snapshot_id=each.snapshot_id).to_arrow().to_pylist(), key=str
        )
        for each in table.snapshots()
    }


def new_bucket(server):
    name = unique()
    server.s3tables().create_table_bucket(name=name)
    return name


def add_peer(server, peer, url=None):
    name, (access_key, secret_key) = unique(), peer.keys.values()
    keys = ("--access-key", access_key, "--secret-key", secret_key)
    server.json("peer", "add", name, url or peer.url, *keys)
    return name


def replication_of(server, name, state, *flags):
    """Waits until each destination is in that state."""
    seen = []

    def reached():
        seen[:] = server.json("status", name, *flags)["replication"]
        return seen and all(each["state"] == state for each in seen)

    try:
        wait_for(reached, state)
    except TimeoutError:
        raise AssertionError(seen) from None
    return seen


def catch_up(server, name, *flags):
    return replication_of(server, name, "completed", *flags)
