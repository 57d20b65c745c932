"""Compaction merges Parquet's dictionaries without decoding each row. Files with the same rows and
no dictionary take the general path, and the two must agree."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import data_files, name_of, new_table

FLOATS = [0.0, -0.0, float("inf"), -1.5]
MAKERS = {
    pa.int32(): lambda n: n * 7919 - 2**20,
    pa.int64(): lambda n: (n - 5) * 2**40,
    pa.float32(): lambda n: FLOATS[n] if n < len(FLOATS) else n / 4,
    pa.float64(): lambda n: float("nan") if n == 2 else -n / 3,
    pa.date32(): lambda n: date(1969, 12, 1) + timedelta(n),
    pa.timestamp("us"): lambda n: datetime(1969, 12, 31) + timedelta(minutes=n),
    pa.decimal128(9, 2): lambda n: Decimal(n - 9) / 100,
    pa.decimal128(18, 0): lambda n: Decimal(n - 9) * 10**12,
    pa.decimal128(30, 5): lambda n: Decimal(n - 9) * 10**18,
    pa.string(): lambda n: "é" * (n % 23) + str(n) * (n % 3),
    pa.binary(): lambda n: bytes([n % 256]) * (n % 5),
    pa.bool_(): lambda n: n % 2 == 0,
}
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        *((f"c{i}", kind) for i, kind in enumerate(MAKERS)),
    ]
)


def random_rows(pick, first):
    count = pick.choice([1, 50, 700, 3000])
    columns = [pa.array(range(first, first + count))]
    for kind, make in MAKERS.items():
        distinct, nulls = pick.choice([1, 3, 200, 10**5]), pick.choice([0, 0, 0.3, 1])
        values = [
            None if pick.random() < nulls else make(pick.randrange(distinct)) for _ in range(count)
        ]
        columns.append(pa.array(values, kind))
    return pa.Table.from_arrays(columns, schema=SCHEMA)


def random_layout(pick):
    return {
        "compression": pick.choice(["none", "snappy", "gzip", "zstd"]),
        "data_page_version": pick.choice(["1.0", "2.0"]),
        "version": pick.choice(["1.0", "2.6"]),
        "data_page_size": pick.choice([64, 2**20]),
        "dictionary_pagesize_limit": pick.choice([512, 2**20]),
        "row_group_size": pick.choice([300, 10**6]),
        "write_batch_size": 100,
        "store_decimal_as_integer": pick.random() < 0.7,
    }


def compact(firn, parts, layouts, properties, dictionary, gone):
    table = new_table(firn, SCHEMA, properties=properties)
    uris = [f"{table.location()}/data/{i}.parquet" for i in range(len(parts))]
    for uri, rows, layout in zip(uris, parts, layouts, strict=True):
        with table.io.new_output(uri).create() as out:
            pq.write_table(rows, out, use_dictionary=dictionary, **layout)
    table.add_files(uris, check_duplicate_files=False)
    # Leaves position deletes, and some entries of the dictionaries unused.
    rerun = ("--mode", "overwrite", "--where", f"id IN ({', '.join(map(str, gone))})")
    firn.json("load", name_of(table), "-", *rerun, stdin="id\n")
    firn.maintain(name_of(table), "--only", "compact")
    (file,) = data_files(table)
    return file, firn.local_path(file.file_path)


def shown(rows):
    """So that NaN equals itself, and the zeros differ."""
    return repr(rows.sort_by("id").to_pydict())


@pytest.mark.parametrize("seed", range(12))
def test_both_paths_give_the_same_rows_and_metrics(firn, seed):
    pick = random.Random(seed)
    parts = [random_rows(pick, i * 10**4) for i in range(5)]
    layouts = [random_layout(pick) for _ in parts]
    properties = {
        "write.parquet.page-row-limit": pick.choice(["97", "20000"]),
        "write.parquet.dict-size-bytes": pick.choice(["2048", "2097152"]),
    }
    rows = pa.concat_tables(parts)
    gone = set(pick.sample(rows["id"].to_pylist(), rows.num_rows // 10 + 1))
    kept = rows.filter([each not in gone for each in rows["id"].to_pylist()])

    metrics = []
    for dictionary in (True, False):
        file, path = compact(firn, parts, layouts, properties, dictionary, gone)
        assert shown(pq.read_table(path)) == shown(kept)
        entries = pq.read_table(path, columns=["c9"], read_dictionary=["c9"])["c9"].chunks
        assert {value for chunk in entries for value in chunk.dictionary.to_pylist()} <= set(
            kept["c9"].to_pylist()
        )
        counts = (
            file.value_counts,
            file.null_value_counts,
            file.nan_value_counts,
            file.lower_bounds,
            file.upper_bounds,
        )
        metrics.append([dict(each) for each in counts])
    assert metrics[0] == metrics[1]
