"""firn sql, and the API behind it."""

import contextlib
import csv
import io
import json
import os
import pty
import random
import re
import select
import signal
import subprocess
import time
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests

from helpers import Rest, failure, fresh_name, ids, name_of, new_table, unique
from tools.harness import BINARY, wait_for
from tools.tpch import answers_match, generate, queries

ENDLESS = "SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1"


def post(server, sql, session=None, **options):
    url = f"{server.url}/api/v1/buckets/default/sql"
    return (session or Rest(server).session).post(url, json={"sql": sql, **options})


def scan_facts(server, sql):
    ((_, plan),) = server.rows(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}")
    return dict(re.findall(r'"((?:Files|Bytes|Row groups) [a-z ]+)": "([^"]*)"', plan))


@pytest.mark.files_only
def test_tpch_gives_duckdbs_answers(firn, tmp_path):
    space, plain = unique(), duckdb.connect()
    for path in generate(tmp_path, 0.05):
        layout = ["--partition-by", "year(l_shipdate)"] if path.stem == "lineitem" else []
        firn.json("load", f"{space}.{path.stem}", path, *layout)
        plain.execute(f"CREATE VIEW {path.stem} AS FROM '{path}'")
    for number, sql in queries().items():
        reply = post(firn, sql, namespace=space, format="arrow")
        assert reply.ok, (number, reply.text)
        expected = plain.execute(sql).to_arrow_table()
        assert answers_match(pa.ipc.open_stream(reply.content).read_all(), expected), number


VALUES = {
    "i": (pa.int32(), [-(2**31), -10001, -1, 0, 1, 7, 9999, 10000, 2**31 - 1]),
    "f": (pa.float64(), [float("-inf"), -1.5, -0.0, 0.0, 2.5, float("nan")]),
    "d": (pa.decimal128(9, 2), [Decimal(text) for text in ("-99.99", "-0.01", "0", "10.50")]),
    "s": (pa.string(), ["", "a", "ab", "abc" * 9, "abc" * 9 + "d", "B", "é", "\U0010ffff"]),
    "t": (
        pa.timestamp("us"),
        [datetime(1969, 12, 31, 23, 59, 59), datetime(1970, 1, 1), datetime(2026, 3, 4, 5)],
    ),
    "b": (pa.bool_(), [False, True]),
}
CASTS = {
    "i": "INTEGER",
    "f": "DOUBLE",
    "d": "DECIMAL(9, 2)",
    "s": "VARCHAR",
    "t": "TIMESTAMP",
    "b": "BOOLEAN",
}


def random_filter(pick, depth=2):
    if depth and pick.random() < 0.6:
        left, right = random_filter(pick, depth - 1), random_filter(pick, depth - 1)
        return f"{pick.choice(['', '', 'NOT '])}({left} {pick.choice(['AND', 'OR'])} {right})"
    column = pick.choice(list(VALUES))
    a, b = (f"'{pick.choice(VALUES[column][1])}'::{CASTS[column]}" for _ in range(2))
    name = pick.choice([column, column, f"n.{column}"])
    operator = pick.choice(["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"])
    tests = [
        f"{name} {operator} {a}",
        f"{a} {operator} {name}",
        f"{name} BETWEEN {a} AND {b}",
        f"{name} {pick.choice(['', 'NOT'])} IN ({a}, {b})",
        f"{name} IS {pick.choice(['', 'NOT'])} NULL",
    ]
    odd = [
        "s LIKE 'ab%'",
        "s COLLATE NOCASE = 'b'",
        "b",
        "NOT n.b",
        "i < 0.5",
        "d > -0.005",
        "t::DATE = '1969-12-31'",
        "t < 'infinity'",
        f"t::DATE {operator} '{pick.choice(VALUES['t'][1])}'::DATE",
        f"year(n.t) {operator} {pick.choice([1969, 1970, 2026])}",
        f"t {operator} TIMESTAMPTZ '{pick.choice(VALUES['t'][1])}+00'",
    ]
    return pick.choice(odd if pick.random() < 0.25 else tests)


@pytest.mark.parametrize(
    "partition_by", ["", "truncate(10000, i), hour(t)", "f, bucket(2, d), truncate(2, s)"]
)
@pytest.mark.files_only
def test_pruning_never_changes_the_rows(firn, tmp_path, partition_by):
    pick, name, files = random.Random(partition_by), fresh_name(), []
    flat = [(column, kind) for column, (kind, _) in VALUES.items()]
    schema = pa.schema([("id", pa.int64()), *flat, ("n", pa.struct(flat))])
    layout = ("--partition-by", partition_by, "--set", "write.parquet.row-group-limit=3")
    for file in range(6):
        some = {column: pick.sample([None, *values], 2) for column, (_, values) in VALUES.items()}
        rows = [{column: pick.choice(values) for column, values in some.items()} for _ in range(9)]
        rows = [
            {"id": file * 9 + i, "n": pick.choice([row, row, None]), **row}
            for i, row in enumerate(rows)
        ]
        files.append(pa.Table.from_pylist(rows, schema))
        pq.write_table(files[-1], tmp_path / "rows.parquet")
        firn.json("load", name, tmp_path / "rows.parquet", *layout)
    firn.json(
        "load", name, "--query", f"FROM {name} WHERE id % 4 = 0", "--mode", "upsert", "--key", "id"
    )

    judge, session = duckdb.connect(), Rest(firn).session
    judge.register("given", pa.concat_tables(files))
    judge.execute("CREATE TABLE plain AS FROM given; PRAGMA disable_optimizer")
    for _ in range(8):
        # Many scans of one table in one query, which must not share their pruning.
        filters = [random_filter(pick) for _ in range(25)]
        sql = " UNION ALL ".join(
            f"SELECT {i} AS k, id FROM TBL WHERE {each}" for i, each in enumerate(filters)
        )
        expected = set(judge.execute(sql.replace("TBL", "plain")).fetchall())
        for prune in (True, False):
            rows = post(firn, sql.replace("TBL", name), session, prune=prune).json()["rows"]
            wrong = {(row["k"], row["id"]) for row in rows} ^ expected
            assert not wrong, (prune, filters[min(wrong)[0]])
            assert len(rows) == len(expected)


def test_explain_counts_what_is_pruned(firn):
    name = fresh_name()
    sql = "SELECT range AS id, range // 1000 AS part FROM range(4000)"
    firn.json(
        "load",
        name,
        "--query",
        sql,
        "--partition-by",
        "part",
        "--set",
        "write.parquet.row-group-limit=100",
    )
    facts = scan_facts(firn, f"FROM {name} WHERE id BETWEEN 1250 AND 1349")
    assert (facts["Files to read"], facts["Files pruned"], facts["Row groups pruned"]) == (
        "1",
        "3",
        "8",
    )
    assert facts["Bytes pruned"].endswith("KB")
    assert "Files pruned: 2" in firn.run("sql", f"EXPLAIN FROM {name} WHERE part IN (0, 3)").stdout
    assert (
        "Files pruned: 0"
        in firn.run("sql", f"EXPLAIN FROM {name} WHERE part = 0", "--no-pruning").stdout
    )


def test_everyday_tests_of_dates_prune(firn):
    name = fresh_name()
    days = "SELECT DATE '2025-12-30' + range::INT AS d, d::TIMESTAMPTZ AS ts FROM range(4)"
    firn.json("load", name, "--query", days, "--partition-by", "day(ts)")
    for where, rows in [
        ("ts::DATE = '2025-12-31'", 1),
        ("year(ts) = 2026", 2),
        ("d > DATE '2026-01-03' - INTERVAL 30 HOUR", 1),
    ]:
        assert len(firn.rows(f"FROM {name} WHERE {where}")) == rows
        assert scan_facts(firn, f"FROM {name} WHERE {where}")["Files to read"] == str(rows), where


def test_tables_of_one_name_stay_apart(firn):
    p, q = unique(), unique()
    firn.json("load", f"{p}.t", "--query", "SELECT range AS id FROM range(4)")
    firn.json("load", f"{q}.t", "--query", "SELECT range AS id FROM range(2)")
    for sql, expected in [
        (f"SELECT id FROM {p}.t WHERE NOT EXISTS (FROM {q}.t WHERE {q}.t.id = {p}.t.id)", [2, 3]),
        (f"SELECT t.* FROM {p}.t WHERE NOT EXISTS (FROM {q}.t AS t WHERE t.id = {p}.t.id)", [2, 3]),
        (f"SELECT {p}.t.id FROM {p}.t JOIN {q}.t ON {p}.t.id = {q}.t.id + 1", [1, 2]),
        (f"SELECT id FROM {p}.t JOIN {q}.t USING (id)", [0, 1]),
    ]:
        assert sorted(value for (value,) in firn.rows(sql)) == expected, sql
    assert "more than one table" in failure(firn, "sql", f"SELECT t.id FROM {p}.t, {q}.t")
    cased = new_table(firn, pa.schema([("a", pa.int64()), ("A", pa.int64())]))
    assert "but for their case" in failure(firn, "sql", f'SELECT "A" FROM {name_of(cased)}')


def test_the_past_and_what_changed(firn):
    name = fresh_name()
    first = firn.json("load", name, "-", stdin="id,v\n1,a\n2,b\n")["snapshot_id"]
    firn.json("table", "tag", name, "v1")
    ((then,),) = firn.rows(f"SELECT committed_at FROM {name}$snapshots")
    upsert = ("--mode", "upsert", "--key", "id", "--evolve")
    second = firn.json("load", name, "-", *upsert, stdin="id,v,w\n2,B,\n3,c,x\n")["snapshot_id"]
    firn.maintain(name, "--only", "compact")

    for at in (f"VERSION => {first}", "VERSION => 'v1'", f"TIMESTAMP => '{then}'"):
        assert firn.rows(f"FROM {name} AT ({at}) ORDER BY id") == [(1, "a"), (2, "b")]
    assert firn.rows(
        f"SELECT (SELECT count(*) FROM {name} AT (VERSION => 'v1')), count(*) FROM {name}"
    ) == [(2, 3)]
    changed = [("delete", 2, "b", None), ("insert", 2, "B", None), ("insert", 3, "c", "x")]
    assert firn.rows(f"FROM changes('{name}', 'v1') ORDER BY ALL") == changed
    assert firn.rows(f"FROM changes('{name}', {first}, {second}) ORDER BY ALL") == changed
    assert firn.rows(f"FROM changes('{name}', {second})") == []
    assert firn.rows(f"SELECT operation FROM {name}.snapshots") == [
        ("append",),
        ("overwrite",),
        ("replace",),
    ]
    assert firn.rows(f"SELECT name, snapshot_id FROM {name}$refs WHERE type = 'TAG'") == [
        ("v1", first)
    ]
    assert firn.rows(f"SELECT record_count, file_count FROM {name}$partitions") == [(3, 1)]
    assert firn.rows(f"SELECT record_count FROM {name}$files AT (VERSION => 'v1')") == [(2,)]
    assert "does not reach back" in failure(
        firn, "sql", f"FROM {name} AT (TIMESTAMP => '2001-01-01')"
    )


def test_names_reach_other_buckets_deep_namespaces_and_odd_tables(firn):
    space = unique()
    firn.s3tables().create_table_bucket(name=space)
    firn.json("load", f"{space}.t", "-", "--bucket", space, stdin="id\n1\n")
    for number, name in enumerate(["t", "b.c.Deep", '"x.""y"'], start=2):
        firn.json("load", f"{space}.{name}", "-", stdin=f"id\n{number}\n")
    sql = f'FROM {space}.{space}.t a, {space.upper()}.T b, "{space}.b.c".deep, {space}."x.""y"'
    assert firn.rows(sql) == [(1, 2, 3, 4)]
    assert firn.rows(f"SELECT {space}.t.id FROM {space}.t", "--bucket", space) == [(1,)]
    assert firn.rows("WITH t AS (SELECT id + 1 AS id FROM t) FROM t", "--namespace", space) == [
        (3,)
    ]
    assert firn.rows(f"SHOW TABLES FROM {space}") == [(space, "t"), (space, 'x."y')]
    assert firn.rows(f"DESCRIBE {space}.t")[0][:2] == ("id", "BIGINT")
    assert f"there is {space}.b.c.Deep" in failure(firn, "sql", "FROM deep")


def test_views_run_where_their_dialect_means_the_same(firn, rest):
    table = new_table(firn)
    table.append(ids(1, 2, 3))
    space = table.name()[0]

    def view(dialect, sql, name=None):
        schema = {
            "type": "struct",
            "schema-id": 0,
            "fields": [{"id": 1, "name": "x", "type": "long", "required": False}],
        }
        version = {
            "version-id": 1,
            "timestamp-ms": 0,
            "schema-id": 0,
            "summary": {},
            "default-namespace": [space],
            "representations": [{"type": "sql", "sql": sql, "dialect": dialect}],
        }
        body = {
            "name": name or unique(),
            "schema": schema,
            "view-version": version,
            "properties": {},
        }
        assert rest.send("POST", f"namespaces/{space}/views", body).ok
        return f"SELECT x FROM {space}.{body['name']}"

    assert firn.rows(view("duckdb", "SELECT list_sum(list(id)) FROM t")) == [(6,)]
    assert firn.rows(
        "WITH t AS (SELECT 0 AS id) " + view("spark", "SELECT max(`id`) * 0.5 FROM t")
    ) == [(1.5,)]
    for dialect, sql, says in [
        ("trino", "SELECT id / 2 FROM t", "'/'"),
        ("spark", 'SELECT "id" FROM t', "double quotes"),
        ("spark", "SELECT (SELECT CAST(1.5 AS INT)) FROM t", "CAST"),
        ("hive", "SELECT 1", "no SQL of the dialects"),
        ("duckdb", "FROM read_text('/etc/hostname')", "turned off"),
    ]:
        assert says in failure(firn, "sql", view(dialect, sql))
    assert "refers to itself" in failure(firn, "sql", view("duckdb", "FROM again", "again"))


def test_a_query_reaches_nothing_but_tables(firn, tmp_path):
    secret, out = tmp_path / "secret.csv", tmp_path / "out"
    secret.write_text("word\nsesame\n")
    for sql in [
        f"FROM '{secret}'",
        f"FROM read_csv('{secret}')",
        f"FROM glob('{tmp_path}/*')",
        f"FROM query('FROM read_text(''{secret}'')')",
        f"FROM read_parquet('{firn.url}/health')",
        f"COPY (SELECT 1) TO '{out}'",
        f"EXPLAIN ANALYZE COPY (SELECT 1) TO '{out}'",
        f"ATTACH '{out}'",
        f"IMPORT DATABASE '{tmp_path}'",
        f"FROM enable_logging(storage = 'file', storage_path = '{out}')",
        "INSTALL httpfs",
        "SET enable_external_access = true",
        "PRAGMA database_list",
        "SELECT current_setting('temp_directory')",
        "FROM duckdb_settings()",
        "FROM histogram(nothing, id)",
        "FROM firn_scan(NULL)",
        "FROM firn_scan(1)",
        f"CREATE TEMP TABLE t AS FROM '{secret}'",
    ]:
        reply = post(firn, sql)
        assert reply.status_code in (400, 404, 406), sql
        assert "sesame" not in reply.text
    assert not out.exists()


def query_processes(server):
    count = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):  # It may have ended meanwhile.
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
            count += state != "Z" and int(parent) == server.process.pid
    return count


@pytest.mark.files_only
def test_limits_end_a_query_and_not_the_server(start):
    with start("folder", "--query-memory", "128MB", "--query-timeout", "30s") as server:
        for slow in (ENDLESS, "SELECT sleep_ms(600000)"):
            assert "limit of 300ms" in failure(server, "sql", slow, "--timeout", "300ms")
        deep = "SELECT json_structure(repeat('[', 200000) || repeat(']', 200000))"
        assert "crashed DuckDB" in failure(server, "sql", deep)
        assert len(failure(server, "sql", "SELECT repeat('x', 2000000)::INT")) < 3000
        for greedy in (
            "repeat('x', 1000000000) FROM range(99)",
            "len(range(3000000000))",
            "list(range) FROM range(1000000000)",
        ):
            assert "--query-memory" in failure(server, "sql", f"SELECT {greedy}")
        assert server.peak_memory() < 200 * 2**20
        spilled = "SELECT count(*) FROM (SELECT DISTINCT md5(range::TEXT) FROM range(3000000))"
        assert server.rows(spilled) == [(3_000_000,)]
        assert not list((server.data / "scratch").iterdir())

        env = server.env | {"FIRN_URL": server.url}
        clients = [subprocess.Popen([BINARY, "sql", ENDLESS], env=env) for _ in range(6)]
        wait_for(lambda: query_processes(server) >= 4, "the queries to start")
        new_table(server).append(ids(1))
        assert [client.poll() for client in clients] == [None] * 6
        for client in clients:
            client.send_signal(signal.SIGINT)
            client.wait()
        wait_for(lambda: query_processes(server) == 0, "the queries to end", 10)


def test_each_format_keeps_the_values(firn):
    sql = (
        "SELECT 12345678901234567890.10 AS d, 'nan'::DOUBLE AS f, -1 AS n, NULL AS z, '' AS e, "
        "'a,\"b\"' || chr(10) || chr(27) AS t, '=1+1' AS \"@x\", {'l': [0.5]} AS s, 'ab'::BLOB AS n"
    )
    text = 'a,"b"\n\x1b'
    (row,) = json.loads(firn.run("sql", sql, "--format", "json").stdout, parse_float=str)
    assert row == {
        "d": "12345678901234567890.10",
        "f": "nan",
        "n": -1,
        "z": None,
        "e": "",
        "t": text,
        "@x": "=1+1",
        "s": {"l": ["0.5"]},
        "n_1": "6162",
    }
    out = firn.run("sql", sql, "--format", "csv").stdout
    header, cells = csv.reader(io.StringIO(out))
    assert (header[6], cells[2:8]) == ("'@x", ["-1", "", "", text, "'=1+1", '{"l":[0.5]}'])
    assert ',,"",' in out
    assert ",=1+1," in firn.run("sql", sql, "--format", "csv", "--verbatim").stdout
    assert "\x1b" not in firn.run("sql", sql).stdout
    assert firn.json("sql", "SELECT 1 WHERE false") == []
    script = "SELECT ';' AS a; -- it's ;\nSELECT $$;$$ AS b;\n"
    assert firn.run("sql", "--format", "csv", stdin=script).stdout == "a\n;\nb\n;\n"


def test_a_late_failure_never_passes_for_a_whole_result(firn):
    table = new_table(firn)
    table.append(ids(7))
    whole = post(firn, f"SELECT id, range AS n FROM {name_of(table)}, range(100000)").json()
    assert (whole["row_count"], len(whole["rows"])) == (100_000, 100_000)
    assert whole["snapshots"][0]["snapshot_id"] == table.current_snapshot().snapshot_id
    late = "SELECT if(range < 3000000, range, error('too far')) FROM range(4000000)"
    for form in ("json", "arrow"):
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            post(firn, late, format=form)
    result = firn.run("sql", late, "--json")
    assert (result.returncode, "too far" in result.stderr) == (1, True)
    assert not result.stdout.rstrip().endswith("]")


def test_the_prompt_remembers_and_cancels(firn, tmp_path):
    env = firn.env | {"FIRN_URL": firn.url, "XDG_STATE_HOME": str(tmp_path), "TERM": "xterm"}

    def converse(*turns):
        ours, theirs = pty.openpty()
        command = ["setsid", "--ctty", BINARY, "sql"]
        with subprocess.Popen(
            command, env=env, stdin=theirs, stdout=theirs, stderr=theirs
        ) as prompt:
            try:
                for keys, answer in [("", "firn> "), *turns]:
                    os.write(ours, keys.encode())
                    seen = ""
                    while not re.search(answer, seen, re.DOTALL):
                        assert select.select([ours], [], [], 20)[0], seen
                        seen += os.read(ours, 4096).decode(errors="replace")
                    time.sleep(0.2)
                os.write(ours, b"\x04")
                assert prompt.wait(20) == 0
            finally:
                prompt.kill()

    converse(
        (f"{ENDLESS};\n", "= 1;"),
        ("\x03", "cancelled.*firn> "),
        ("half typed", "typed"),
        ("\x03", "firn> "),
        ("SELECT 6\n* 7;\n", "42.*firn> "),
    )
    converse(("\x1b[A\n", "42.*firn> "))
