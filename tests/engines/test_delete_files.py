"""The delete files that firn writes, judged by PyIceberg, PyArrow and DuckDB."""

import contextlib
import datetime
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from growth import catch_up, new_bucket
from helpers import data_files, failure, name_of, new_table, read_avro, read_bytes
from mirrors import ON, delta_rows, open_mirror

SCHEMA = pa.schema([("id", pa.int64()), ("part", pa.int64()), ("v", pa.string())])
PATH_ID = 2147483546
VERSIONS = pytest.mark.parametrize("version", [2, 3])


class Orders:
    """Ids 0 to 39 in two partitions of four files each, and the rows that they should have."""

    def __init__(self, firn, duck, version=2, properties=None):
        self.firn, self.duck = firn, duck
        self.table = new_table(firn, SCHEMA, properties=properties or {})
        self.table.update_spec().add_identity("part").commit()
        self.name, self.rows = name_of(self.table), {}
        for start in range(0, 40, 10):
            keys = range(start, start + 10)
            self.rows |= dict.fromkeys(keys, "old")
            self.table.append(pa.table([keys, [key % 2 for key in keys], ["old"] * 10], SCHEMA))
        self.first = self.paths()
        if version == 3:
            self.upgrade()

    def upgrade(self):
        self.firn.json("table", "alter", self.name, "--format-version", "3")

    def paths(self):
        return {file.file_path for file in data_files(self.table)}

    def delete_files(self):
        _, manifests = read_avro(self.table, self.table.refresh().current_snapshot().manifest_list)
        return [
            entry["data_file"]
            for manifest in manifests
            if manifest["content"] == 1
            for entry in read_avro(self.table, manifest["manifest_path"])[1]
            if entry["status"] != 2
        ]

    def upsert(self, keys, value):
        text = "id,part,v\n" + "".join(f"{key},{key % 2},{value}\n" for key in keys)
        self.rows |= dict.fromkeys(keys, value)
        return self.firn.json("load", self.name, "-", "--mode", "upsert", "--key", "id", stdin=text)

    def delete(self, *keys):
        where = f"id IN ({', '.join(map(str, keys))})"
        job = self.firn.json("delete", self.name, "--where", where)
        live = [self.rows.pop(key) for key in keys if key in self.rows]
        assert job["details"]["rows_deleted"] == len(live)

    def expected(self):
        return [(key, key % 2, value) for key, value in sorted(self.rows.items())]

    def check(self):
        assert rows_in(self.table.refresh()) == self.expected()
        assert self.duck(f"FROM firn.{self.name} ORDER BY id") == self.expected()
        assert self.duck(f"SELECT count(*) FROM firn.{self.name}") == [(len(self.rows),)]
        assert self.firn.rows(f"FROM {self.name} ORDER BY id") == self.expected()


def rows_in(table):
    return sorted(tuple(row.values()) for row in table.scan().to_arrow().to_pylist())


def test_an_upsert_writes_one_sorted_delete_file_for_each_partition(firn, duck):
    orders = Orders(firn, duck)
    orders.upsert(range(0, 40, 3), "new")
    orders.check()
    files = orders.delete_files()
    assert sorted(file["partition"]["part"] for file in files) == [0, 1]
    for file in files:
        stored = pq.read_table(io.BytesIO(read_bytes(orders.table, file["file_path"])))
        rows = [(row["file_path"], row["pos"]) for row in stored.to_pylist()]
        assert (rows, len(rows)) == (sorted(set(rows)), file["record_count"])
        bounds = [
            next(each["value"].decode() for each in file[side] if each["key"] == PATH_ID)
            for side in ("lower_bounds", "upper_bounds")
        ]
        assert (bounds, file["referenced_data_file"]) == ([rows[0][0], rows[-1][0]], None)


@pytest.mark.parametrize(
    ("version", "properties"), [(2, {"write.delete.granularity": "file"}), (3, {})]
)
def test_a_delete_file_for_each_data_file(firn, duck, version, properties):
    orders = Orders(firn, duck, version, properties)
    orders.upsert(range(0, 40, 3), "new")
    orders.check()
    files = orders.delete_files()
    assert sorted(file["referenced_data_file"] for file in files) == sorted(orders.first)
    assert len({file["file_path"] for file in files}) == 8


@VERSIONS
def test_a_delete_rewrites_nothing_and_drops_the_files_that_it_empties(firn, duck, version):
    orders = Orders(firn, duck, version)
    orders.delete(0, 10, 21)
    orders.delete(0, 2, 12)
    orders.check()
    assert orders.paths() == orders.first
    summary = orders.table.current_snapshot().summary
    assert (summary.operation.value, summary["total-position-deletes"]) == ("delete", "5")

    orders.delete(4, 6, 8)
    orders.check()
    assert (len(orders.paths()), orders.paths() < orders.first) == (7, True)
    orders.delete(*range(40))
    assert (orders.paths(), orders.delete_files()) == (set(), [])


@VERSIONS
@pytest.mark.parametrize("kind", ["delete", "merge"])
def test_copy_on_write_applies_only_to_its_own_kind_of_change(firn, duck, version, kind):
    orders = Orders(firn, duck, version, {f"write.{kind}.mode": "copy-on-write"})
    orders.delete(0, 10)
    orders.upsert([1, 11], "new")
    orders.check()
    assert len(orders.first - orders.paths()) == 2
    assert {file["partition"]["part"] for file in orders.delete_files()} == {int(kind == "delete")}


def test_an_overwrite_counts_only_the_rows_that_were_left(firn, duck):
    orders = Orders(firn, duck)
    orders.delete(0, 10, 21)
    orders.delete(2, 4, 6, 8)
    loaded = firn.json("load", orders.name, "-", "--mode", "overwrite", stdin="id,part,v\n1,1,a\n")
    assert (loaded["rows_removed"], orders.delete_files()) == (33, [])


def test_vectors_take_in_a_delete_file_that_other_data_files_still_need(firn, duck):
    orders = Orders(firn, duck)
    orders.delete(0, 10, 20)
    orders.upgrade()
    orders.delete(2)
    orders.check()
    assert sorted(file["record_count"] for file in orders.delete_files()) == [2, 3]


@VERSIONS
def test_a_warm_server_reads_no_delete_file(firn, duck, version):
    orders = Orders(firn, duck, version)
    orders.upsert([0, 10, 21], "new")
    paths = [firn.local_path(file["file_path"]) for file in orders.delete_files()]
    with contextlib.ExitStack() as restore:
        for path in paths:
            restore.callback(path.write_bytes, path.read_bytes())
            path.write_bytes(b"x" * path.stat().st_size)
        orders.upsert([0, 2], "newer")
        orders.delete(12, 21)
        assert paths[0].name in firn.run("verify", orders.name).stdout
    orders.check()


def test_a_damaged_delete_file_is_not_made_permanent_even_if_it_is_cached(start):
    with start("folder", "--no-auto-maintenance") as server:
        orders = Orders(server, None)
        orders.delete(0, 10)
        (file,) = orders.delete_files()
        server.stop()
        path = server.local_path(file["file_path"])
        whole = path.read_bytes()
        assert b"parquet-cpp" in whole
        path.write_bytes(whole.replace(b"parquet-cpp", b"parquet-xxx"))
        server.start()
        orders.upsert([4], "new")
        assert "it has changed" in failure(server, "delete", orders.name, "--where", "id = 2")
        path.write_bytes(whole)
        orders.delete(2)


def test_erase_rewrites_only_its_own_file_of_those_that_share_a_delete_file(firn, duck):
    orders = Orders(firn, duck)
    orders.delete(0, 10, 20, 30)
    orders.upsert([2, 12], "new")
    firn.json("erase", orders.name, "--where", "id = 10", "--yes")
    orders.check()
    assert len(orders.first - orders.paths()) == 1
    folder = firn.local_path(orders.table.location()) / "data"
    stored = [pq.ParquetFile(path).read() for path in folder.rglob("*.parquet")]
    assert all(10 not in rows["id"].to_pylist() for rows in stored if "id" in rows.schema.names)


def test_changes_the_mirror_and_a_replica_follow_a_shared_delete_file(firn, duck):
    orders = Orders(firn, duck, properties=ON)
    open_mirror(firn, orders.table)
    firn.json("table", "tag", orders.name, "before")
    # The first and the last path, so that the delete file's bounds span all four.
    even = sorted(data_files(orders.table, row_filter="part = 0"), key=lambda file: file.file_path)
    keys = sorted(int.from_bytes(even[i].lower_bounds[1], "little") for i in (0, -1))
    orders.delete(*keys)

    delta = open_mirror(firn, orders.table)
    assert [tuple(row.values()) for row in delta_rows(delta)] == orders.expected()
    log = firn.local_path(orders.table.location()) / f"_delta_log/{delta.version():020}.json"
    assert log.read_text().count('{"add"') == 2

    untouched = firn.local_path(even[1].file_path)
    whole = untouched.read_bytes()
    untouched.write_bytes(b"")
    changes = firn.rows(f"FROM changes('{orders.name}', 'before') ORDER BY id")
    assert changes == [("delete", key, 0, "old") for key in keys]
    untouched.write_bytes(whole)

    bucket = new_bucket(firn)
    firn.json("replica", "add", orders.name, "--to", bucket)
    catch_up(firn, orders.name)
    assert rows_in(firn.catalog(warehouse=bucket).load_table(orders.name)) == orders.expected()
    assert firn.rows(f"FROM {orders.name} ORDER BY id", "--bucket", bucket) == orders.expected()


@VERSIONS
def test_positions_count_the_row_groups_that_were_passed_over(firn, duck, version):
    table = new_table(firn, properties={"write.parquet.row-group-limit": "50000"})
    name = name_of(table)
    firn.json("table", "alter", name, "--format-version", str(version))
    firn.json("load", name, "--query", "FROM range(300000) t(id)")
    firn.json("delete", name, "--where", "id = 299999 OR id BETWEEN 120000 AND 199999")
    left = [*range(120_000), *range(200_000, 299_999)]
    assert sorted(table.refresh().scan().to_arrow()["id"].to_pylist()) == left
    assert duck(f"SELECT count(*), sum(id) FROM firn.{name}") == [(len(left), sum(left))]


def test_record_expiry_rewrites_files_so_that_its_rows_leave_the_store(firn):
    now = datetime.datetime.now(datetime.UTC)
    rows = pa.table({"at": [now - datetime.timedelta(9), now, now]})
    expiry = {"firn.record-expiry.column": "at", "firn.record-expiry.max-age": "1d"}
    table = new_table(firn, rows.schema, properties=expiry | {"write.delete.mode": "merge-on-read"})
    table.append(rows)
    firn.maintain(name_of(table), "--only", "expire")
    (task,) = table.refresh().scan().plan_files()
    assert (task.file.record_count, task.delete_files) == (2, set())
