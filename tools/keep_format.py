"""Writes a small data folder with every stored format in it, for tests/test_upgrades.py to open.

Run it as `python -m tools.keep_format NAME` when a format has changed.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import requests
from deltalake import write_deltalake

from tools.harness import BINARY, Firn, isolate_environment, wait_for
from tools.postgres import Postgres
from tools.setup_env import ROOT, run, toolchain_folder

FORMATS = ROOT / "tests/formats"


def flags_for(folder: Path) -> list[str]:
    return [
        "--no-auto-maintenance",
        f"--encryption-key={folder}/tables.key",
        f"--cold-storage={folder}/cold",
    ]


def fill(server: Firn, source: Path) -> dict[str, str]:
    """Returns a user's keys."""

    def load(table: str, rows: str, *flags: str) -> None:
        server.json("load", table, "-", *flags, stdin="id,city\n" + rows)

    api = server.s3tables()
    arn = api.list_table_buckets()["tableBuckets"][0]["arn"]
    api.put_table_bucket_storage_class(
        tableBucketARN=arn, storageClassConfiguration={"storageClass": "INTELLIGENT_TIERING"}
    )
    # A small file stays warm.
    load("shop.cold", f"1,Oslo{os.urandom(140_000).hex()}\n", "--set=firn.tiering.cold-after=1s")
    api.put_table_bucket_storage_class(
        tableBucketARN=arn, storageClassConfiguration={"storageClass": "STANDARD"}
    )
    for version in (1, 2, 3):
        table = f"shop.v{version}"
        load(
            table, "1,Oslo\n2,Bern\n3,Oslo\n", f"--format-version={version}", "--partition-by=city"
        )
        load(table, "4,Oslo\n")
        server.maintain(table)
        server.json("delete", table, "--where", "id = 3")
    server.json("table", "tag", "shop.v2", "audited")
    server.json("table", "lock", "shop.v2", "--until", "2120-01-01")
    server.json("table", "annotate", "shop.v2", "--owner", "sales", "--tag", "tier=gold")
    server.json("contract", "set", "shop.v3", "-", stdin="key: [id]")
    load("shop.dropped", "1,Oslo\n")
    server.json("table", "drop", "shop.dropped")

    write_deltalake(source, pa.table({"id": [1], "city": ["Oslo"]}))
    server.json("import", "shop.imported", source)
    server.json("table", "alter", "shop.imported", "--set", "firn.mirror.delta=true")
    wait_for(lambda: list(server.data.rglob("_delta_log/*.json")), "the mirror")

    bearer = {"Authorization": f"Bearer {server.credential}"}
    sql = {"type": "sql", "sql": "SELECT id FROM shop.v2", "dialect": "duckdb"}
    version_1 = {"version-id": 1, "timestamp-ms": 1, "schema-id": 0, "summary": {}}
    view = {
        "name": "ids",
        "schema": {
            "type": "struct",
            "fields": [{"id": 1, "name": "id", "type": "long", "required": False}],
        },
        "view-version": version_1 | {"default-namespace": ["shop"], "representations": [sql]},
    }
    views = f"{server.url}/iceberg/v1/default/namespaces/shop/views"
    requests.post(views, json=view, headers=bearer).raise_for_status()

    server.json("volume", "create", "work", "--unencrypted", "--quota", "1MB")
    file = f"{server.url}/api/v1/volumes/work/content?path=run.sh&mode={0o750}"
    requests.put(file, b"echo hello\n", headers=bearer).raise_for_status()
    server.json("group", "add", "analysts")
    keys: dict[str, str] = server.json("user", "add", "ann", "--group", "analysts")
    server.json("grant", "analysts", "read", "shop.v2", "--rows", "city = 'Bern'")
    wait_for(
        lambda: server.maintain("shop.cold", "--only", "tier")["tier"].get("files_in"),
        "a cold file",
    )
    return keys


def main() -> None:
    isolate_environment()
    FORMATS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as work, Postgres() as postgres:
        folder = Path(work, "kept")
        with Firn(folder, *flags_for(folder)) as server:
            (folder / "ann.json").write_text(json.dumps(fill(server, Path(work, "delta"))))
        server.log.unlink()
        copy, url = Path(shutil.copytree(folder, Path(work, "copy"))), postgres.new_database()
        subprocess.run([BINARY, "migrate", "--data", server.data, "--db", url], check=True)
        run(toolchain_folder() / "bin/pg_dump", "--no-owner", "-f", copy / "postgres.sql", url)
        archive = FORMATS / f"{sys.argv[1]}.tar.xz"
        run("tar", "--owner=0", "--group=0", "--numeric-owner", "-C", copy, "-cJf", archive, ".")


if __name__ == "__main__":
    main()
