"""Past 20,000 files, planning prunes by synopses of the manifests. PyIceberg is the judge."""

import random
import struct

import pyarrow as pa
import pytest
from pyiceberg.expressions.parser import parse

from crafted import commit_list, write_avro
from helpers import Rest, name_of, new_table, read_avro, read_bytes
from tools.harness import Firn

pytestmark = pytest.mark.files_only

SCHEMA = pa.schema([("id", pa.int64()), ("city", pa.string()), ("fare", pa.float64())])
CITIES = ["Oslo", "Rome", "San José", ""]
MANIFESTS, FILES_EACH = 7, 3000


def described(file, pick, path):
    """The same bytes under `path`, with metrics of their own, of which some are missing."""
    low, fare = pick.randrange(10**6), pick.uniform(-100, 100)

    def some(by_id):
        return [{"key": k, "value": v} for k, v in by_id.items() if pick.random() > 0.002]

    return file | {
        "file_path": path,
        "partition": {"city": pick.choice(CITIES)},
        "null_value_counts": some({1: int(pick.random() < 0.01), 3: 0}),
        "nan_value_counts": some({3: int(pick.random() < 0.01)}),
        "lower_bounds": some({1: struct.pack("<q", low), 3: struct.pack("<d", fare)}),
        "upper_bounds": some({1: struct.pack("<q", low + 900), 3: struct.pack("<d", fare + 1)}),
    }


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    with Firn(tmp_path_factory.mktemp("large"), "--no-auto-maintenance") as server:
        table, pick = new_table(server, SCHEMA), random.Random(1)
        table.update_spec().add_identity("city").commit()
        table.append(pa.table([[1, 2], ["Oslo"] * 2, [1.0, 2.0]], schema=SCHEMA))
        list_header, (manifest,) = read_avro(table, table.current_snapshot().manifest_list)
        header, (entry,) = read_avro(table, manifest["manifest_path"])
        rows = read_bytes(table, entry["data_file"]["file_path"])
        folder = server.local_path(f"{table.location()}/data")
        manifests = [manifest]
        for first in range(0, MANIFESTS * FILES_EACH, FILES_EACH):
            entries = []
            for name in (f"{i}.parquet" for i in range(first, first + FILES_EACH)):
                (folder / name).write_bytes(rows)
                file = described(entry["data_file"], pick, f"{table.location()}/data/{name}")
                entries.append(entry | {"sequence_number": None, "data_file": file})
            uri, size = write_avro(table, header, entries)
            place = {"manifest_path": uri, "manifest_length": size, "partitions": None}
            counts = {"added_files_count": FILES_EACH, "added_rows_count": 2 * FILES_EACH}
            manifests.append(manifest | place | counts | {"sequence_number": 2})
        reply = commit_list(Rest(server), table, write_avro(table, list_header, manifests)[0])
        assert reply.ok, reply.text
        yield server, table.refresh()


@pytest.mark.parametrize(
    "condition",
    [
        "id = 500000",
        "id IS NULL",
        "city = 'San José' AND id < 400000",
        "fare IS NAN OR id IN (7, 900000)",
    ],
)
def test_the_plan_is_pyicebergs_own(large, condition):
    server, table = large

    def plan(of):
        files = (task.file for task in of.scan(parse(condition)).plan_files())
        return sorted((file.file_path, file.partition[0], file.record_count) for file in files)

    expected = plan(table)
    assert 0 < len(expected) < MANIFESTS * FILES_EACH / 4
    planned = server.catalog(**{"scan-planning-mode": "server"}).load_table(name_of(table))
    # The second time, the synopses come from the cache.
    assert plan(planned) == plan(planned) == expected
