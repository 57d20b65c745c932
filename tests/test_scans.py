"""Each way in which a query skips rows, judged by DuckDB with its optimizer off on the same rows."""

import io
import random
import re
import uuid
from datetime import datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crafted import METRICS, commit_copy, commit_equality_delete
from governance import user_with
from helpers import Rest, data_files, fresh_name, unique, write_bytes
from tools.harness import Firn
from tools.relay import Relay

pytestmark = pytest.mark.files_only

FILE_ROWS = 4000
LONG = "a prefix that is longer than any bound "
SMALL_PAGES = ("--set", "write.parquet.page-row-limit=100")
FIELDS = [
    ("id", pa.int64()),
    ("k", pa.int64()),
    ("i", pa.int32()),
    ("f", pa.float64()),
    ("g", pa.float32()),
    ("d", pa.decimal128(9, 2)),
    ("s", pa.string()),
    ("t", pa.timestamp("us")),
    ("b", pa.bool_()),
    ("n", pa.struct([("x", pa.int64()), ("tags", pa.list_(pa.string()))])),
]
# As they are called once the schema has evolved.
COLUMNS = ["id", "k", "i", "f", "g", "d", "text", "t", "b", "n.x", "late"]


def make_rows(pick, first, count=FILE_ROWS):
    """Values drift with the row's number, so that pages differ. Nulls and NaN come in runs."""
    rows = []
    for start in range(first, first + count, 250):
        nulls = {name: pick.choice([0, 0, 0, 0.1, 1]) for name, _ in FIELDS[2:]}
        nans, base = pick.choice([0, 0, 0, 0, 0, 0.02]), pick.randrange(-500, 500)
        for number in range(start, min(start + 250, first + count)):
            near = base + pick.randrange(20)
            row = {
                "id": number,
                "k": number * 7919 % 100_003,
                "i": near,
                "f": float("nan")
                if pick.random() < nans
                else pick.choice([near / 4] * 30 + [-0.0]),
                "g": near / 8,
                "d": Decimal(near) / 100,
                "s": pick.choice(["", "é", LONG]) + str(near),
                "t": datetime(2026, 1, 1) + timedelta(seconds=number + pick.randrange(300)),
                "b": near > 0,
                "n": {"x": near, "tags": ["tag"] * (number % 3)},
            }
            rows.append(row | {name: None for name, p in nulls.items() if pick.random() < p})
    return pa.Table.from_pylist(rows, pa.schema(FIELDS))


def load(server, name, rows, folder, *flags):
    path = folder / f"{uuid.uuid4()}.parquet"
    pq.write_table(rows, path)
    return server.json("load", name, path, *flags)


def add_file(table, rows, with_ids, **options):
    """As PyArrow writes it, with pages that end at other rows in each column."""
    out = io.BytesIO()
    schema = table.refresh().schema().as_arrow() if with_ids else rows.schema
    layout = {"data_page_size": 700, "write_batch_size": 37, "row_group_size": 2500}
    pq.write_table(rows.cast(schema), out, **(layout | {"write_page_index": True} | options))
    uri = f"{table.location()}/data/{uuid.uuid4()}.parquet"
    write_bytes(table, uri, out.getvalue())
    table.add_files([uri])


class Twins:
    """A table of firn's, and DuckDB's copy of its rows."""

    def __init__(self, server, name):
        self.server, self.name, self.session = server, name, Rest(server).session
        self.judge = duckdb.connect()
        self.judge.execute("PRAGMA disable_optimizer")

    def ask(self, sql):
        request = {"sql": sql.replace("TBL", self.name), "format": "arrow"}
        reply = self.session.post(f"{self.server.url}/api/v1/buckets/default/sql", json=request)
        assert reply.ok, (sql, reply.text)
        return pa.ipc.open_stream(reply.content).read_all()

    def check(self, sql):
        """To DuckDB's EXCEPT, NaN equals NaN and the two zeros are equal."""
        self.judge.register("ours", self.ask(sql))
        self.judge.register("theirs", self.judge.execute(sql).to_arrow_table())
        both = "(FROM ours EXCEPT ALL FROM theirs) UNION ALL (FROM theirs EXCEPT ALL FROM ours)"
        assert self.judge.execute(both).fetchmany(3) == [], sql

    def literal(self, pick, column):
        number = pick.randrange(4 * FILE_ROWS)
        found = f"SELECT {column}::VARCHAR, typeof({column}) FROM TBL WHERE id >= {number}"
        text, kind = self.judge.execute(f"{found} ORDER BY {column} IS NULL, id LIMIT 1").fetchone()
        return f"NULL::{kind}" if text is None else f"'{text}'::{kind}"

    def condition(self, pick, depth=1):
        if depth and pick.random() < 0.4:
            left, right = (self.condition(pick, depth - 1) for _ in range(2))
            return f"({left} {pick.choice(['AND', 'OR'])} {right})"
        column = pick.choice(COLUMNS)
        a, b = (self.literal(pick, column) for _ in range(2))
        operator = pick.choice(["<", "<=", ">", ">=", "<>"])
        tests = [f"= {a}", f"= {a}", f"IN ({a}, {b})", f"{operator} {a}", f"BETWEEN {a} AND {b}"]
        return f"{column} {pick.choice([*tests, 'IS NULL'])}"


@pytest.fixture(scope="module", params=[("folder", "2"), ("minio", "3")], ids="-".join)
def twins(request, start, tmp_path_factory):
    """Files of three writers, three kinds of deletes, a key index, and an evolved schema."""
    store, version = request.param
    pick, folder = random.Random(version), tmp_path_factory.mktemp("rows")
    parts = [make_rows(pick, number * FILE_ROWS) for number in range(5)]
    with start(store, "--no-auto-maintenance") as server:
        both = Twins(server, fresh_name())
        name, judge = both.name, both.judge
        groups = ("--set", "write.parquet.row-group-limit=3000")
        load(server, name, parts[1], folder, *SMALL_PAGES, *groups)
        table = server.catalog().load_table(name)
        add_file(table, parts[0], False)
        add_file(table, parts[2], True, data_page_version="2.0", use_dictionary=False)
        assert commit_equality_delete(Rest(server), table.refresh(), [0, 1, 4100, 9000]).ok
        blooms = [f"write.parquet.bloom-filter-enabled.column.{each}=true" for each in "kifgdst"]
        server.json("table", "alter", name, *(word for each in blooms for word in ("--set", each)))
        load(server, name, parts[3], folder)
        judge.register("given", pa.concat_tables(parts[:4]))
        judge.execute("CREATE TABLE TBL AS FROM given WHERE id NOT IN (0, 1, 4100, 9000)")

        for change, sql in [
            (("--format-version", version), "FROM TBL LIMIT 0"),
            (("--widen-column", "i long"), "ALTER TABLE TBL ALTER i TYPE BIGINT"),
            (("--widen-column", "g double"), "ALTER TABLE TBL ALTER g TYPE DOUBLE"),
            (("--rename-column", "s=text"), "ALTER TABLE TBL RENAME s TO text"),
            (("--add-column", "late long"), "ALTER TABLE TBL ADD late BIGINT"),
        ]:
            server.json("table", "alter", name, *change)
            judge.execute(sql)
        judge.register("given", parts[4])
        late = "SELECT *, id // 9 AS late FROM given"
        judge.execute(f"INSERT INTO TBL {late}; UPDATE TBL SET late = -id WHERE id % 50 = 7")
        changed = judge.execute("FROM TBL WHERE late IS NOT NULL ORDER BY id").to_arrow_table()
        load(server, name, changed, folder, "--mode", "upsert", "--key", "k")
        yield both


def test_filters_give_duckdbs_rows(twins):
    pick = random.Random(1)
    for _ in range(60):
        # Columns are read together or apart, by where their pages end.
        columns = pick.choice(["*", "id", "id, n", ", ".join(pick.sample(COLUMNS, 3))])
        twins.check(f"SELECT {columns} FROM TBL WHERE {twins.condition(pick)}")
    for key in (7, 4100, 5000, 9001, 12_057, 19_999, 10**6):
        twins.check(f"FROM TBL WHERE k = {key * 7919 % 100_003}")


def test_the_first_rows_in_an_order_are_duckdbs(twins):
    pick = random.Random(2)
    for column in COLUMNS * 3:
        order = f"{column} {pick.choice(['ASC', 'DESC'])} NULLS {pick.choice(['FIRST', 'LAST'])}"
        where = pick.choice(["", "", f"WHERE {twins.condition(pick)}"])
        limit = pick.choice(["LIMIT 1", "LIMIT 10", "LIMIT 700 OFFSET 5"])
        twins.check(
            pick.choice(
                [
                    f"SELECT {column} AS value FROM TBL {where} ORDER BY {order} {limit}",
                    f"FROM TBL {where} ORDER BY {order}, id {limit}",
                ]
            )
        )


JOINS = [
    "SELECT a.id, a.t, b.id AS b FROM {a} a JOIN {b} b ON a.v = b.v",
    "SELECT a.id, b.id AS b FROM {a} a RIGHT JOIN {b} b ON a.v = b.v",
    "SELECT a.id, b.id AS b FROM {a} a FULL JOIN {b} b ON a.v = b.v",
    "SELECT a.id, b.id AS b FROM {a} a JOIN {b} b ON a.v IS NOT DISTINCT FROM b.v",
    "SELECT id FROM {a} WHERE v IN (SELECT v FROM {b})",
    "SELECT id FROM {a} a ANTI JOIN {b} b USING (v)",
    "SELECT a.id FROM {a} a JOIN {b} b USING (v) ORDER BY a.t DESC, a.id LIMIT 5",
    # A join's keys must not reach a scan through these.
    "SELECT a.id FROM (FROM {a} ORDER BY id DESC LIMIT 9000) a JOIN {b} b USING (v)",
    "SELECT a.id FROM (SELECT DISTINCT ON (id // 2) * FROM {a} ORDER BY id) a JOIN {b} b USING (v)",
    "SELECT n FROM (SELECT v, count(*) n FROM {a} GROUP BY ROLLUP (v)) a"
    " JOIN {b} b ON a.v IS NOT DISTINCT FROM b.v",
    "SELECT r FROM (SELECT v, rank() OVER (ORDER BY id) r FROM {a}) a JOIN {b} b USING (v)",
    "SELECT n FROM (SELECT v, count(*) n FROM {a} GROUP BY v) a JOIN {b} b USING (v)",
]


def test_joins_give_duckdbs_rows(twins):
    pick = random.Random(3)
    for sql in JOINS * 3:
        column = pick.choice([each for each in COLUMNS if each != "b"])
        rows = f"SELECT id, t, {column} AS v FROM TBL"
        few = pick.choice([f"id % 4999 = {pick.randrange(99)}", "id BETWEEN 7000 AND 7002"])
        many = f"id % 97 = 7 AND {column} IS NOT NULL"
        twins.check(sql.format(a=f"({rows})", b=f"({rows} WHERE {pick.choice([few, few, many])})"))
    twins.check("SELECT a.id FROM TBL a JOIN (VALUES (5::INT), (9001)) b(v) ON a.id::INT = v")


def test_counts_and_extremes_are_duckdbs(twins):
    for _ in range(2):  # The second answer is a remembered one.
        for column in COLUMNS:
            twins.check(f"SELECT min({column}) a, max({column}) b, count(*) c FROM TBL")
    twins.check("SELECT count(late) a, count(NULL) b, count(1) c, count(DISTINCT 1) d FROM TBL")
    twins.check("SELECT max(id) FILTER (i < 0) a, min(text COLLATE NOCASE) b FROM TBL")
    twins.check("SELECT max(id) a, count(*) b FROM (FROM TBL ORDER BY id LIMIT 5)")
    twins.check("SELECT i, text, count(*) a, sum(d) b, min(t) c FROM TBL GROUP BY ALL")


@pytest.mark.parametrize("version", ["2", "3"])
def test_extremes_follow_each_delete(firn, tmp_path, version):
    both, pick = Twins(firn, fresh_name()), random.Random(version)
    parts = [make_rows(pick, number * 1000, 1000) for number in range(3)]
    for rows in parts:
        load(firn, both.name, rows, tmp_path, *SMALL_PAGES, "--format-version", version)
    both.judge.register("given", pa.concat_tables(parts))
    both.judge.execute("CREATE TABLE TBL AS FROM given")
    extremes = ", ".join(
        f"min({each}) min_{each}, max({each}) max_{each}" for each, _ in FIELDS[:-1]
    )
    for where in ["id = 2999", "i > 300 OR i < -300", "f IS NAN", "s > 'a'", "id >= 0"]:
        both.check(f"SELECT count(*) n, {extremes} FROM TBL")
        firn.json("delete", both.name, "--where", where)
        both.judge.execute(f"DELETE FROM TBL WHERE {where.replace('f IS NAN', 'isnan(f)')}")
    both.check(f"SELECT count(*) n, {extremes} FROM TBL")


def rows_read(server, sql):
    """The most that one of the query's scans has handed to the engine."""
    ((_, plan),) = server.rows(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}")
    counts = re.findall(r'"Rows read": "([^"]*)"', plan)
    return max((int(each.replace(",", "")) for each in counts), default=0)


@pytest.fixture(scope="module")
def numbers(firn):
    """One row group, which is large enough for threads to share."""
    name = fresh_name()
    rows = "SELECT range AS id, range * 7919 % 200003 AS k, range % 2 AS odd FROM range(200000)"
    bloom = ("--set", "write.parquet.bloom-filter-enabled.column.k=true")
    firn.json("load", name, "--query", rows, "--set", "write.parquet.page-row-limit=1000", *bloom)
    return name


@pytest.mark.parametrize(
    ("sql", "answer", "most_rows"),
    [
        ("SELECT count(*), min(k), max(id) FROM {t}", [(200_000, 0, 199_999)], 0),
        ("SELECT sum(id), count(DISTINCT k) FROM {t}", [(19_999_900_000, 200_000)], 200_000),
        ("SELECT id FROM {t} WHERE id = 77777", [(77_777,)], 1000),
        ("SELECT id FROM {t} WHERE k = 15838", [(2,)], 1),
        # Only the bloom filter knows that this value is missing.
        (f"SELECT k FROM {{t}} WHERE k = {200_001 * 7919 % 200_003}", [], 0),
        ("SELECT id, odd FROM {t} ORDER BY id DESC LIMIT 1", [(199_999, 1)], 1000),
        ("SELECT odd FROM {t} JOIN (VALUES (5), (150001)) v(id) USING (id)", [(1,), (1,)], 2),
    ],
)
def test_a_query_reads_few_rows(firn, numbers, sql, answer, most_rows):
    assert firn.rows(sql.format(t=numbers)) == answer
    assert rows_read(firn, sql.format(t=numbers)) <= most_rows


def test_the_key_index_spares_a_file(firn):
    name = fresh_name()
    firn.json("load", name, "--query", "SELECT range * 7919 % 9973 AS k, 0 AS v FROM range(9000)")
    assert rows_read(firn, f"SELECT k FROM {name} WHERE k = 7919") == 9000
    firn.json("load", name, "-", "--mode", "upsert", "--key", "k", stdin="k,v\n0,1\n")
    assert rows_read(firn, f"SELECT k FROM {name} WHERE k = 7919") == 1
    assert firn.rows(f"FROM {name} WHERE k IN (0, 7919) ORDER BY k") == [(0, 1), (7919, 0)]


def test_the_rows_that_a_scan_counts_tell_nothing_of_hidden_ones(firn, numbers):
    user = user_with(firn, "read", numbers, "--rows", "odd = 0 OR odd IS NULL")

    def scanned(number):
        sql = f"SELECT k FROM {numbers} WHERE k = {number * 7919 % 200_003}"
        ((_, plan),) = user.rows(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}")
        return re.findall(r'"operator_cardinality": (\d+)', plan)

    hidden, missing = scanned(3), scanned(200_001)
    assert hidden == missing
    assert "100000" in hidden


def test_times_that_are_stored_as_int96_pass_a_bloom_filter(firn):
    name, times = fresh_name(), [datetime(2026, 1, day) for day in range(1, 20)]
    firn.json("load", name, "--query", "SELECT TIMESTAMP '2001-01-01' AS t")
    table = firn.catalog().load_table(name)
    options = {"use_deprecated_int96_timestamps": True, "bloom_filter_options": {"t": {"ndv": 99}}}
    out = io.BytesIO()
    pq.write_table(pa.table([times], schema=table.schema().as_arrow()), out, **options)
    changes = dict.fromkeys(METRICS) | {"record_count": len(times), "split_offsets": None}
    commit_copy(Rest(firn), table, data_files(table)[0], changes, data=out.getvalue())
    assert firn.rows(f"SELECT day(t) FROM {name} WHERE t = '2026-01-07'") == [(7,)]


def test_a_repeated_query_makes_no_call_to_the_store(minio, tmp_path):
    calls = []
    with Relay(minio.url, calls.append) as store:
        flags = ("--no-auto-maintenance", "--storage", f"s3://lake/{unique()}")
        with Firn(tmp_path, *flags, env=minio.env | {"AWS_ENDPOINT_URL": store.url}) as server:
            server.json("load", "a.t", "--query", "SELECT range AS id FROM range(9000)")
            for sql, answer in [
                ("SELECT sum(id) FROM a.t", 40_495_500),
                ("FROM a.t WHERE id = 77", 77),
                ("FROM a.t ORDER BY id DESC LIMIT 1", 8999),
            ]:
                assert server.rows(sql) == [(answer,)]
                before = len([each for each in calls if b"/audit/" not in each])
                assert server.rows(sql) == [(answer,)]
                assert len([each for each in calls if b"/audit/" not in each]) == before > 0


def test_cached_columns_keep_their_values(firn):
    """Integers are packed by their range, so these ranges lie around each width's limit."""
    spans = [2**bits + step for bits in (8, 16, 32) for step in (-1, 0)] + [2**64 - 1]
    columns = [
        f"(CASE range % 3 WHEN 0 THEN {-(2**63)} WHEN 1 THEN {span - 2**63} "
        f"ELSE {-(2**63)} + range::HUGEINT % {span} END)::BIGINT AS c{i}"
        for i, span in enumerate(spans)
    ]
    columns += [
        "(range - 150)::INT * 14000000 AS wide_int",
        "nullif(range - 150, 7) * 0.01::DECIMAL(3, 2) AS wide_decimal",
        "((range - 150) * 1e13)::DECIMAL(18, 2) AS money",
        "DATE '1969-12-01' + range::INT AS day",
        "if(range % 5 = 0, NULL, range % 2 = 0) AS flag",
    ]
    rows = f"SELECT {', '.join(columns)} FROM range(300)"
    for dictionary_bytes in (1, 100_000):
        both = Twins(firn, fresh_name())
        setting = f"write.parquet.dict-size-bytes={dictionary_bytes}"
        firn.json("load", both.name, "--query", rows, "--set", setting, *SMALL_PAGES)
        both.judge.execute(f"CREATE TABLE TBL AS {rows}")
        for _ in range(2):
            both.check("FROM TBL")


def test_a_table_that_is_larger_than_the_cache_stays_within_the_memory(start):
    with start("folder", "--no-auto-maintenance", "--query-memory", "64MB") as server:
        rows = "SELECT repeat(range::TEXT, 300) AS text FROM range(100000, 280000)"
        server.json("load", "a.t", "--query", rows)
        # Its 324 MB would end the process, whose limit is 288 MB.
        for _ in range(2):
            assert server.rows("SELECT sum(strlen(text)) FROM a.t") == [(324_000_000,)]


def test_deeply_nested_values_stay_with_their_rows(firn):
    name = fresh_name()
    shapes = {
        "a": "{'y': {'z': i}}",
        "b": "[{'y': {'z': 't' || i}}, NULL]",
        "c": "{'x': [{'y': {'z': nullif(i % 3, 0)}}], 'm': MAP {i: {'y': {'z': i % 2 = 0}}}}",
        "d": "{'x': if(i % 5 = 0, NULL, {'y': {'z': [i]}})}",
    }
    columns = ", ".join(f"{value} AS {column}" for column, value in shapes.items())
    firn.json("load", name, "--query", f"SELECT i, {columns} FROM range(300000) t(i)")
    differs = " OR ".join(f"{column} IS DISTINCT FROM {value}" for column, value in shapes.items())
    for where, rows in (
        ("true", 300_000),
        ("i = 777", 1),
        ("i BETWEEN 123456 AND 223455", 100_000),
    ):
        assert firn.rows(
            f"SELECT count(*), count_if({differs})::INT FROM {name} WHERE {where}"
        ) == [(rows, 0)]
