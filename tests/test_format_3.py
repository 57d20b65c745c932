"""The types of format 3 that no engine here writes, from files made with PyArrow."""

import io
import json
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crafted import commit_file
from helpers import ID_SCHEMA, append_each, name_of, new_table, read_bytes, write_bytes

pytestmark = pytest.mark.files_only


def test_geography_nanoseconds_unknown_and_nested_defaults_survive_compaction(firn, rest):
    table = new_table(firn)
    append_each(table, [0])
    out = io.BytesIO()
    point = struct.pack("<BIdd", 1, 1, 10.75, 59.9)
    types = {"id": pa.int64(), "place": pa.binary(), "at": pa.timestamp("ns", "UTC")}
    schema = pa.schema(
        pa.field(name, kind, metadata={"PARQUET:field_id": str(i)})
        for i, (name, kind) in enumerate(types.items(), 1)
    )
    pq.write_table(pa.table([[1], [point], [-1]], schema=schema), out)
    uri = f"{table.location()}/data/by-hand.parquet"
    write_bytes(table, uri, out.getvalue())
    assert commit_file(
        rest,
        table,
        {
            "file_path": uri,
            "file_size_in_bytes": len(out.getvalue()),
            "lower_bounds": None,
            "upper_bounds": None,
        },
    ).ok

    numbers = {"type": "list", "element-id": 6, "element": "int", "element-required": True}
    added = [
        {"id": 2, "name": "place", "type": "geography(srid:4269, karney)"},
        {"id": 3, "name": "at", "type": "timestamptz_ns"},
        {"id": 4, "name": "later", "type": "unknown"},
        {"id": 5, "name": "numbers", "type": numbers, "initial-default": [1, 2]},
    ]
    fields = ID_SCHEMA["fields"] + [field | {"required": False} for field in added]
    change = [
        {"action": "add-schema", "schema": {"type": "struct", "fields": fields}},
        {"action": "set-current-schema", "schema-id": -1},
    ]
    assert rest.commit(table, *change).status_code == 400
    assert rest.commit(table, {"action": "upgrade-format-version", "format-version": 3}, *change).ok
    assert firn.maintain(name_of(table))["compact"]["files_out"] == 1

    def plan(condition):
        return rest.send("POST", f"{rest.path_of(table)}/plan", {"filter": condition}).json()[
            "file-scan-tasks"
        ]

    (task,) = plan({"type": "eq", "term": "at", "value": "1969-12-31T23:59:59.999999999+00:00"})
    assert (
        plan({"type": "gt-eq", "term": "at", "value": "1970-01-01T00:00:00.000000000+00:00"}) == []
    )
    assert task["data-file"]["first-row-id"] == 0
    file = pq.ParquetFile(io.BytesIO(read_bytes(table, task["data-file"]["file-path"])))
    logical = json.loads(file.schema.column(1).logical_type.to_json())
    assert (logical["Type"], logical["crs"], logical["algorithm"]) == (
        "Geography",
        "srid:4269",
        "karney",
    )
    rows = file.read()
    assert (rows["place"].to_pylist(), rows["at"].cast(pa.int64()).to_pylist()) == (
        [None, point],
        [None, -1],
    )
    assert (rows["numbers"].to_pylist(), "later" in rows.column_names) == ([[1, 2]] * 2, False)
