"""Seeded Parquet files from several writers, and their compaction by either of firn's paths."""

import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq

from helpers import data_files, name_of, new_table, write_bytes

FLOATS = [0.0, -0.0, float("inf"), -1.5]
FLAT = {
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
POINT = pa.struct([("a", pa.int64()), ("b", pa.string())])
NESTED = {
    pa.list_(pa.string()): lambda n: [str(n), None, ""][: n % 4],
    POINT: lambda n: {"a": n or None, "b": str(n)},
    pa.list_(pa.list_(pa.float64())): lambda n: [[n / 2] * (n % 9), None, [], [None, 1]][: n % 5],
    pa.list_(POINT): lambda n: [{"a": n, "b": None}, None, {"a": None, "b": "b"}][n % 4 :],
    pa.struct([("flags", pa.list_(pa.bool_())), ("price", pa.decimal128(9, 2))]): lambda n: {
        "flags": [True, None, False][: n % 4] if n % 5 else None,
        "price": Decimal(n) / 100,
    },
}
# Polars writes a map as a list.
MAPS = {
    pa.map_(pa.string(), pa.list_(pa.int32())): lambda n: [(str(n), [n]), ("b", None)][: n % 3],
}
# The columns with a bloom filter, and a value that none of them has.
FILTERED = {"id": -1, "c0": 1, "c9": "absent"}
OTHER_ENCODINGS = {
    pa.int32(): ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    pa.int64(): ["DELTA_BINARY_PACKED"],
    pa.float64(): ["BYTE_STREAM_SPLIT"],
    pa.string(): ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"],
}


def random_rows(pick, makers, first):
    # PyArrow cannot read some of its own files with one row of a struct that has a list.
    count = pick.choice([1 if makers is FLAT else 2, 50, 700, 3000])
    columns = {"id": pa.array(range(first, first + count))}
    for i, (kind, make) in enumerate(makers.items()):
        distinct, nulls = pick.choice([1, 3, 200, 10**5]), pick.choice([0, 0, 0.3, 1])
        values = [
            None if pick.random() < nulls else make(pick.randrange(distinct)) for _ in range(count)
        ]
        columns[f"c{i}"] = pa.array(values, kind)
    return pa.table(columns)


def random_codec(pick):
    """Mostly the table's own, since only then can a page be carried over."""
    return pick.choice(["zstd"] * 4 + ["uncompressed", "snappy", "gzip"])


def write_with_pyarrow(pick, rows, path):
    coded = [field.name for field in rows.schema if pick.random() < 0.7]
    others = (field for field in rows.schema if field.name not in coded and field.type in FLAT)
    # One column in another encoding leaves the whole file to Arrow.
    encodings = {
        field.name: pick.choice(["PLAIN", *OTHER_ENCODINGS.get(field.type, [])]) for field in others
    }
    layouts = [{"use_dictionary": each} for each in (True, False, coded)]
    layouts.append({"use_dictionary": coded, "column_encoding": encodings})
    if pick.random() < 0.5:
        fields = (each.with_nullable(rows[each.name].null_count > 0) for each in rows.schema)
        rows = rows.cast(pa.schema(fields))
    pq.write_table(
        rows,
        path,
        **pick.choice(layouts),
        compression=random_codec(pick).replace("uncompressed", "none"),
        data_page_version=pick.choice(["1.0", "2.0"]),
        version=pick.choice(["1.0", "2.6"]),
        data_page_size=pick.choice([64, 2**12, 2**20]),
        dictionary_pagesize_limit=pick.choice([512, 2**20]),
        row_group_size=pick.choice([300, 10**6]),
        write_batch_size=100,
        write_page_checksum=pick.random() < 0.5,
        store_decimal_as_integer=pick.random() < 0.7,
    )


def write_with_duckdb(pick, rows, path):
    options = f"COMPRESSION {random_codec(pick)}, PARQUET_VERSION {pick.choice(['v1', 'v2'])}"
    with duckdb.connect() as connection:
        connection.register("given", rows).execute(f"COPY given TO '{path}' ({options})")


def write_with_polars(pick, rows, path):
    polars.from_arrow(rows).write_parquet(
        path, compression=random_codec(pick), data_page_size=pick.choice([2**10, 2**20])
    )


def shown(rows):
    """So that NaN equals itself, and the zeros differ."""
    return repr(rows.sort_by("id").to_pydict())


def table_of(server, schema, paths, properties):
    table = new_table(server, schema, properties=properties)
    uris = [f"{table.location()}/data/{path.name}" for path in paths]
    for uri, path in zip(uris, paths, strict=True):
        write_bytes(table, uri, path.read_bytes())
    table.add_files(uris, check_duplicate_files=False)
    return table


def compacted(server, schema, paths, properties, gone=(), sort_by=None):
    """The entry and the local path of the one file that results."""
    table = table_of(server, schema, paths, properties)
    if gone:
        # Leaves position deletes, and some entries of the dictionaries unused.
        rerun = ("--mode", "overwrite", "--where", f"id IN ({', '.join(map(str, gone))})")
        server.json("load", name_of(table), "-", *rerun, stdin="id\n")
    if sort_by:
        server.json("table", "alter", name_of(table), "--sort-by", sort_by)
    server.maintain(name_of(table), "--only", "compact")
    (file,) = data_files(table)
    return file, server.local_path(file.file_path)


def check_filters(connection, path, kept, gone):
    """No filter rules out a row, and few let through a deleted or an absent value."""

    def is_excluded(column, value):
        probe = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, ?, ?)"
        return connection.execute(probe, [str(path), column, value]).fetchone()[0]

    for column in FILTERED:
        values = sorted(set(kept[column].drop_null().to_pylist()))
        assert not any(is_excluded(column, value) for value in values[:: len(values) // 15 + 1])
    absent = [*FILTERED.items(), *(("id", each) for each in sorted(gone)[:10])]
    assert sum(not is_excluded(*each) for each in absent) <= 1


def check_metrics(file, schema, kept):
    """The manifest's counts, and its bounds of the integers."""
    for field_id, field in enumerate(schema, 1):
        if field.type not in FLAT:
            continue
        column = kept[field.name]
        counts = file.value_counts[field_id], file.null_value_counts[field_id]
        assert counts == (len(column), column.null_count)
        if pa.types.is_integer(field.type) and (values := column.drop_null().to_pylist()):
            bounds = file.lower_bounds[field_id], file.upper_bounds[field_id]
            numbers = [int.from_bytes(each, "little", signed=True) for each in bounds]
            assert numbers == [min(values), max(values)]


def check_both_paths(server, folder, seed, writers):
    """Bin-packing reads pages. A sort reads batches, and Arrow decodes its nested columns."""
    pick = random.Random(seed)
    makers = [FLAT, FLAT | NESTED, FLAT, FLAT | NESTED | MAPS][seed % 4]
    if MAPS.keys() <= makers.keys():
        writers = [each for each in writers if each is not write_with_polars]
    schema = random_rows(pick, makers, 0).schema
    paths = [folder / f"{i}.parquet" for i in range(5)]
    for i, path in enumerate(paths):
        pick.choice(writers)(pick, random_rows(pick, makers, i * 10**4), path)
    # Not the rows as they were made: a writer may take the two zeros for one.
    rows = pa.concat_tables(pq.read_table(path).cast(schema) for path in paths)
    ids = rows["id"].to_pylist()
    gone = set(pick.sample(ids, pick.choice([0, 2, len(ids) // 10])))
    kept = rows.filter([each not in gone for each in ids])
    properties = {
        "write.parquet.page-row-limit": pick.choice(["97", "400", "3000", "20000"]),
        "write.parquet.dict-size-bytes": pick.choice(["2048", "2097152"]),
        "write.parquet.compression-codec": pick.choice(["zstd", "zstd", random_codec(pick)]),
    }
    if filtered := seed % 3 > 0:
        properties |= {f"write.parquet.bloom-filter-enabled.column.{c}": "true" for c in FILTERED}

    loaded = new_table(server, schema, properties=properties)
    server.json("load", name_of(loaded), *paths)
    (file,) = data_files(loaded)
    assert shown(pq.read_table(server.local_path(file.file_path))) == shown(rows)
    check_metrics(file, schema, rows)

    results = []
    for sort_by in (None, pick.choice(["id", "c0", "c9"])):
        file, path = compacted(server, schema, paths, properties, gone, sort_by)
        stored = pq.read_table(path, page_checksum_verification=True)
        assert shown(stored) == shown(kept)
        with duckdb.connect() as connection:
            assert shown(connection.read_parquet(str(path)).to_arrow_table()) == shown(kept)
            footer = "path_in_schema, stats_null_count, bloom_filter_offset IS NOT NULL"
            chunks = connection.sql(f"SELECT {footer} FROM parquet_metadata('{path}')").fetchall()
            if filtered:
                check_filters(connection, path, kept, gone)
        assert chunks[0][2] == filtered
        check_metrics(file, schema, kept)
        entries = pq.read_table(path, columns=["c9"], read_dictionary=["c9"])["c9"].chunks
        assert {value for chunk in entries for value in chunk.dictionary.to_pylist()} <= set(
            kept["c9"].to_pylist()
        )
        if sort_by:
            keys = stored[sort_by].to_pylist()
            assert keys == sorted(keys, key=lambda key: (key is not None, key))
        metrics = (
            file.value_counts,
            file.null_value_counts,
            file.nan_value_counts,
            file.lower_bounds,
            file.upper_bounds,
        )
        results.append(([dict(each) for each in metrics], [each[:2] for each in chunks]))
    assert results[0] == results[1]
