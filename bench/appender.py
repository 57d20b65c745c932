"""A writer that commits as PyIceberg does, but many times as often."""

from __future__ import annotations

import io
import random
import time
import uuid
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table

from tools.harness import Firn


class Appender:
    """Copies the entries of the one append that `table` must have had."""

    def __init__(self, server: Firn, table: Table) -> None:
        assert isinstance(table.catalog, RestCatalog)
        self.session = table.catalog._session
        self.url = "{}/iceberg/v1/default/namespaces/{}/tables/{}".format(server.url, *table.name())
        self.s3 = server.s3()
        self.metadata = self.session.get(self.url).json()["metadata"]
        (self.listed,) = self._records(self._head()["manifest-list"])
        self.manifest = self._records(self.listed["manifest_path"])
        (self.entry,) = self.manifest

    def _head(self) -> Any:
        head = self.metadata["current-snapshot-id"]
        return next(each for each in self.metadata["snapshots"] if each["snapshot-id"] == head)

    def _get(self, uri: str) -> io.BytesIO:
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        return io.BytesIO(self.s3.get_object(Bucket=bucket, Key=key)["Body"].read())

    def _records(self, uri: str) -> Any:
        return fastavro.reader(self._get(uri))

    def _put(self, name: str, data: io.BytesIO) -> tuple[str, int]:
        uri = f"{self.metadata['location']}/{name.format(uuid.uuid4())}"
        bucket, _, key = uri.removeprefix("s3://").partition("/")
        self.s3.put_object(Bucket=bucket, Key=key, Body=data.getvalue())
        return uri, len(data.getvalue())

    def _write_manifest(self, rows: pa.Table, snapshot_id: int) -> tuple[str, int]:
        data, manifest = io.BytesIO(), io.BytesIO()
        pq.write_table(rows, data, compression="zstd")
        path, size = self._put("data/{}.parquet", data)
        file = {
            "content": 0,
            "file_format": "PARQUET",
            "partition": {},
            "file_path": path,
            "file_size_in_bytes": size,
            "record_count": len(rows),
        }
        entry = self.entry | {"snapshot_id": snapshot_id, "data_file": file}
        header = {k: v for k, v in self.manifest.metadata.items() if not k.startswith("avro.")}
        fastavro.writer(manifest, self.manifest.writer_schema, [entry], metadata=header)
        return self._put("metadata/{}-m0.avro", manifest)

    def append(self, rows: pa.Table) -> None:
        head, snapshot_id = self._head(), random.getrandbits(62)
        number = self.metadata["last-sequence-number"] + 1
        path, size = self._write_manifest(rows, snapshot_id)
        listed = self.listed | {
            "manifest_path": path,
            "manifest_length": size,
            "added_snapshot_id": snapshot_id,
            "sequence_number": number,
            "min_sequence_number": number,
        }
        manifests = self._get(head["manifest-list"])
        manifests.seek(0, io.SEEK_END)  # So that fastavro adds a block.
        fastavro.writer(manifests, None, [listed])  # type: ignore[arg-type]
        snapshot = {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": head["snapshot-id"],
            "sequence-number": number,
            "timestamp-ms": int(time.time() * 1000),
            "manifest-list": self._put("metadata/snap-{}.avro", manifests)[0],
            "summary": {"operation": "append"},
        }
        main = {
            "action": "set-snapshot-ref",
            "ref-name": "main",
            "type": "branch",
            "snapshot-id": snapshot_id,
        }
        reply = self.session.post(
            self.url,
            json={
                "requirements": [
                    {
                        "type": "assert-ref-snapshot-id",
                        "ref": "main",
                        "snapshot-id": head["snapshot-id"],
                    }
                ],
                "updates": [{"action": "add-snapshot", "snapshot": snapshot}, main],
            },
        )
        reply.raise_for_status()
        self.metadata = reply.json()["metadata"]
