"""Metrics, the rules and the dashboard as a real Prometheus sees them; and logs."""

import json
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest
import requests
import yaml
from botocore.exceptions import ClientError

from crafted import commit_position_delete
from flows import event, new_orders, posted, set_contract
from following import Followed
from governance import load, new_user, send, user_with
from helpers import (
    ID_SCHEMA,
    Rest,
    append_each,
    data_files,
    ids,
    name_of,
    new_table,
    pending_append,
    s3_error,
    split,
    unique,
)
from test_access_matrix import mock_kafka
from tools.harness import free_port, wait_for
from tools.setup_env import ROOT, java_folder

pytestmark = pytest.mark.xdist_group("monitoring")

MONITORING = ROOT / "monitoring"
MANUAL = (ROOT / "docs/monitoring.md").read_text()
GROUPS = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
RULES = [rule for group in GROUPS for rule in group["rules"]]
DASHBOARD = json.loads((MONITORING / "grafana.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
DEFAULT_ARN = "arn:aws:s3tables:us-east-1:000000000000:bucket/default"
# Each name, and its label.
ODD_NAMES = {
    'a"} 1\nfirn_forged{b="': 'odd."a""} 1\nfirn_forged{b="""',
    "é.\\n # \\": 'odd."é.\\n # \\"',
}
# conda-forge's Prometheus comes without it.
PROMTOOL = shutil.which("promtool")


class Scrape:
    def __init__(self, user):
        reply = send(user, "GET", "/metrics")
        assert reply.ok, reply.text
        self.text = reply.text
        self.types = dict(re.findall(r"^# TYPE (\w+) (\w+)$", self.text, re.MULTILINE))
        self.samples = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(.*) (\S+)$", self.text, re.MULTILINE)
        ]

    def matching(self, name, **labels):
        return [
            (own, value)
            for each, own, value in self.samples
            if each == "firn_" + name and labels.items() <= own.items()
        ]

    def __call__(self, name, **labels):
        """The sum of the series that match, or None."""
        found = self.matching(name, **labels)
        return sum(value for _, value in found) if found else None

    def values_of(self, label, name, **labels):
        return {own[label] for own, _ in self.matching(name, **labels)}


def scrape_when(user, name, value, **labels):
    """A scrape may be short of time for a table that has changed."""

    def probe():
        now = Scrape(user)
        return now(name, **labels) == value and now

    return wait_for(probe, f"{name} {labels} to be {value}", 20)


def names_in(text):
    return {re.sub("_bucket$", "", name) for name in re.findall(r"\bfirn_\w+", text)}


def damaged_table(server):
    """Its compaction has failed. Also gives what mends the file."""
    table = new_table(server)
    append_each(table, range(3))
    path = server.local_path(data_files(table)[0].file_path)
    whole = path.read_bytes()
    path.write_bytes(b"x" * len(whole))
    assert server.run("maintain", name_of(table), "--only", "compact").returncode == 1
    return table, lambda: path.write_bytes(whole)


@pytest.fixture(scope="module")
def server(start):
    """Nothing happens on it but what a test does."""
    with start("folder", "--no-auto-maintenance") as server:
        yield server


@pytest.fixture(scope="module")
def busy(start, logical):
    """A server that has had every kind of work, and some trouble."""
    with start("folder", "--no-auto-maintenance") as server:
        server.s3tables().put_table_bucket_metrics_configuration(tableBucketARN=DEFAULT_ARN)
        server.damaged = name_of(damaged_table(server)[0])

        load(server, "a.broken", "id\n1\n1\n")
        set_contract(server, "a.broken", "{key: id, freshness: 1s}")

        load(server, "a.copied")
        server.s3tables().create_table_bucket(name="spare")
        server.json("replica", "add", "a.copied", "--to", "spare")

        server.json("volume", "create", "files", "--quota", "1GB")

        load(server, "a.streamed")
        (broker,) = mock_kafka().list_topics("t").brokers.values()
        source = ("--brokers", f"{broker.host}:{broker.port}", "--topic", "t")
        server.json("stream", "add", "s", "a.streamed", *source)
        database = Followed(server, logical)
        database.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
        database.follow()
        database.sql("INSERT INTO t VALUES (2)")
        database.settle()

        for _ in range(20):
            path = "/api/v1/buckets/default/namespaces/a/tables/dripped/load"
            assert send(server, "POST", path, files={"file": ("a.csv", f"id\n{unique()}\n")}).ok

        rest = Rest(server)
        assert rest.send("POST", "namespaces", {"namespace": ["odd"]}).ok
        for name in ODD_NAMES:
            path = f"/api/v1/buckets/default/namespaces/odd/tables/{quote(name, safe='')}/load"
            assert send(server, "POST", path, files={"file": ("a.csv", "id\n1\n")}).ok
        assert rest.send("GET", "namespaces/missing").status_code == 404

        scrape_when(server, "table_problem", 1, table="a.broken", kind="stale")
        scrape_when(server, "table_stream_lag_records", 0, table="a.streamed")
        scrape_when(server, "table_replication_lag_seconds", 0, table="a.copied")
        scrape_when(server, "table_advice", 1, table="a.dripped", kind="tiny_commits")
        scrape_when(server, "tables", 0, health="unknown")
        yield server


@pytest.fixture(scope="module")
def prometheus(busy, tmp_path_factory):
    """Asks a Prometheus that is set up as the manual says, but scrapes more often."""
    folder = tmp_path_factory.mktemp("prometheus")
    config = yaml.safe_load(re.search("```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["scrape_configs"][0]["static_configs"] = [{"targets": [busy.url.partition("//")[2]]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    (folder / "firn.key").write_text(user_with(busy, "read", "--all").credential)
    shutil.copy(MONITORING / "alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"

    def ask(path, **params):
        reply = requests.get(f"http://{address}/api/v1/{path}", params)
        assert reply.ok, (params, reply.text)
        return reply.json()["data"]

    def has_scraped_twice():
        assert process.poll() is None, "Prometheus has ended"
        try:
            is_ready = requests.get(f"http://{address}/-/ready").ok
        except requests.ConnectionError:
            return False
        return is_ready and ask("query", query="sum_over_time(up[1m]) > 1")["result"]

    command = [java_folder() / "bin/prometheus", f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_for(has_scraped_twice, "Prometheus to accept two scrapes")
            yield ask
        finally:
            process.kill()


@pytest.mark.files_only
def test_prometheus_reads_odd_names_back(prometheus):
    found = prometheus("query", query='firn_table_data_files{table=~"(?s)odd.*"}')["result"]
    assert {each["metric"]["table"] for each in found} == set(ODD_NAMES.values())
    assert prometheus("query", query="firn_forged")["result"] == []


@pytest.mark.files_only
def test_prometheus_runs_the_rules_and_they_find_the_trouble(prometheus, busy):
    def evaluated():
        return [rule for group in prometheus("rules")["groups"] for rule in group["rules"]]

    def about_tables():
        labels = [alert["labels"] for rule in evaluated() for alert in rule["alerts"]]
        return {(each["alertname"], each["table"]) for each in labels if "table" in each}

    expected = {
        ("FirnCompactionFailing", busy.damaged),
        ("FirnTableDamaged", busy.damaged),
        ("FirnQualityFailing", "a.broken"),
        ("FirnTableStale", "a.broken"),
    }
    wait_for(lambda: about_tables() >= expected, "the alerts", 20)
    assert about_tables() == expected
    assert {r["name"]: r["health"] for r in evaluated()} == {r["alert"]: "ok" for r in RULES}


@pytest.mark.files_only
def test_each_query_of_the_dashboard_has_data(prometheus):
    chosen = {"$job": "firn", "$bucket": "default", "$table": ".*", "$__rate_interval": "1m"}

    def filled(text):
        return re.sub(r"\$\w+", lambda found: chosen[found[0]], text)

    assert [q for q in QUERIES if not prometheus("query", query=filled(q))["result"]] == []
    source, *variables = DASHBOARD["templating"]["list"]
    assert {"$" + each["name"] for each in variables} == chosen.keys() - {"$__rate_interval"}
    for each in variables:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", each["query"]).groups()
        assert prometheus(f"label/{label}/values", **{"match[]": filled(series)})
    sources = {panel["datasource"]["uid"] for panel in DASHBOARD["panels"] if "targets" in panel}
    assert sources == {"${" + source["name"] + "}"}


@pytest.mark.files_only
@pytest.mark.skipif(not PROMTOOL, reason="promtool is not on the PATH")
@pytest.mark.parametrize(
    "command", ["check metrics", "check rules alerts.yml", "test rules alerts_test.yml"]
)
def test_promtool(busy, command):
    result = subprocess.run(
        [PROMTOOL, *command.split()],
        cwd=MONITORING,
        input=Scrape(busy).text,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_manual_has_each_metric_and_nothing_names_another(busy):
    types = Scrape(busy).types
    assert names_in(MANUAL) == types.keys()
    assert names_in(" ".join(QUERIES + [rule["expr"] for rule in RULES])) <= types.keys()
    for name, kind in types.items():
        assert name.endswith("_total") == (kind == "counter"), name


def test_each_problem_has_a_rule_and_each_rule_a_remedy_and_a_test(server):
    watched = re.findall(r'problem\{kind=~?"(.*?)"', " ".join(rule["expr"] for rule in RULES))
    assert set("|".join(watched).split("|")) == Scrape(server).values_of("kind", "problems")
    for text in (MANUAL, (MONITORING / "alerts_test.yml").read_text()):
        assert set(re.findall(r"Firn[A-Z]\w+", text)) == {rule["alert"] for rule in RULES}
    assert all(rule["annotations"].keys() == {"summary", "remedy"} for rule in RULES)


def test_quality_and_replication_lag(busy):
    assert Scrape(busy)("table_quality_passing", table="a.broken") == 0
    name = load(busy, "b.sound")
    set_contract(busy, name, "key: id")
    scrape_when(busy, "table_quality_passing", 1, table=name)

    # A table of that name is in the way, so the replica never gets the commit.
    load(busy, name, "id\n1\n", "--bucket", "spare")
    busy.json("replica", "add", name, "--to", "spare")
    try:
        now = scrape_when(busy, "table_problem", 1, table=name, kind="replication")
        lag = now("table_replication_lag_seconds", table=name)
        wait_for(lambda: Scrape(busy)("table_replication_lag_seconds", table=name) > lag, "lag")
    finally:
        busy.json("replica", "remove", name, "--from", "spare")
    scrape_when(busy, "table_replication_lag_seconds", None, table=name)


@pytest.mark.parametrize(
    ("mode", "health", "kind"),
    [("append", "warning", "quarantine"), ("cdc", "failing", "rejected_changes")],
)
def test_quarantined_rows_show_until_they_are_replayed_or_deleted(server, mode, health, kind):
    name = new_orders(server)
    rows = [{"id": 1}, {"id": 2, "city": "Oslo"}, {"id": "x"}]
    keyed = {"key": "id"} if mode == "cdc" else {}
    if keyed:
        rows = [event("c", 1, row) for row in rows]
    posted(server, name, rows, mode=mode, on_error="quarantine", **keyed)

    def shown(count):
        scrape_when(server, "table_quarantined_rows", count, table=name)
        status = server.json("status", name)
        assert status["quarantine"] == {"table": f"{name}_quarantine", "rows": count}
        return status["health"], [each["kind"] for each in status["problems"]]

    assert shown(2) == (health, [kind])
    assert Scrape(server)("table_problem", table=name, kind=kind) == 1
    assert f"in {name}_quarantine" in server.run("status").stdout
    server.json("table", "replay", name, "--evolve", *(("--key", "id") if keyed else ()))
    assert shown(1) == (health, [kind])
    server.json("delete", f"{name}_quarantine", "--where", "line > 0")
    assert shown(0) == ("ok", [])


def test_a_tables_gauges_follow_its_files(server):
    began = time.time()
    table = new_table(server, properties={"firn.compaction.min-input-files": "3"})
    table.append(ids(1, 2))
    append_each(table, [3, 4])
    name, files = name_of(table), data_files(table)
    size = sum(file.file_size_in_bytes for file in files)
    before = scrape_when(server, "table_data_files", 3, table=name)
    expected = {
        "small_files": 3,
        "manifests": 3,
        "snapshots": 3,
        "average_file_size_bytes": size / 3,
        "compaction_backlog_bytes": size,
        "deleted_rows_ratio": 0,
    }
    assert {key: before("table_" + key, table=name) for key in expected} == pytest.approx(expected)
    assert before("table_storage_bytes", table=name, kind="live") == size
    oldest = before("table_oldest_snapshot_age_seconds", table=name)
    assert 0 < before("table_last_write_age_seconds", table=name) < oldest < time.time() - began

    assert commit_position_delete(Rest(server), table, files[0], 0).ok
    deleted = scrape_when(server, "table_delete_files", 1, table=name)
    assert deleted("table_deleted_rows_ratio", table=name) == 0.25

    job = server.maintain(name, "--only", "compact")["compact"]
    after = scrape_when(server, "table_data_files", 1, table=name)
    assert after("table_compaction_backlog_bytes", table=name) == 0
    assert after("data_files") == after("table_data_files")
    written = data_files(table)[0].file_size_in_bytes
    for key, rise in (("input_bytes_total", job["bytes_in"]), ("output_bytes_total", written)):
        assert after("job_" + key, kind="compact") - before("job_" + key, kind="compact") == rise


def test_commits_conflicts_and_rebases_are_counted(server):
    rest, table = Rest(server), new_table(server)
    append_each(table, range(2))

    def counted(body):
        before = Scrape(server)
        status = str(rest.send("POST", rest.path_of(table), body).status_code)
        after = Scrape(server)
        for name, labels in (
            ("commit_duration_seconds_count", {}),
            ("requests_total", {"door": "iceberg", "status": status}),
        ):
            assert after(name, **labels) - (before(name, **labels) or 0) == 1
        return {
            value: rise
            for name, label in (("commits_total", "outcome"), ("commit_rebases_total", "over"))
            for value in after.values_of(label, name)
            if (rise := after(name, **{label: value}) - before(name, **{label: value}))
        }

    first, second = (pending_append(table, ids(value)) for value in (2, 3))
    assert counted(first) == {"committed": 1}
    assert counted(second) == {"conflict": 1}
    assert counted({"updates": [{"action": "set-current-schema", "schema-id": 9}]}) == {
        "refused": 1
    }

    stale = pending_append(table.refresh(), ids(4))
    server.maintain(name_of(table), "--only", "compact")
    assert counted(stale) == {"committed": 1, "maintenance": 1}

    server.json("table", "alter", name_of(table), "--set", "firn.commit.blind-appends=true")
    stale = pending_append(table.refresh(), ids(5))
    table.append(ids(6))
    assert counted(stale) == {"committed": 1, "appends": 1}


def test_bytes_scanned_leave_out_what_was_pruned(server):
    rest, table = Rest(server), new_table(server)
    append_each(table, range(3))
    (file,) = data_files(table, row_filter="id = 1")
    before = Scrape(server)
    assert server.rows(f"FROM {name_of(table)} WHERE id = 1") == [(1,)]
    counters = {"total-file-size-in-bytes": {"unit": "bytes", "value": 12345}}
    report = {"report-type": "scan-report", "metrics": counters}
    assert rest.send("POST", rest.path_of(table) + "/metrics", report).ok
    after = Scrape(server)
    for name, rise in (("sql", file.file_size_in_bytes), ("engine", 12345)):
        assert after(f"{name}_scanned_bytes_total") - before(f"{name}_scanned_bytes_total") == rise


def test_a_failed_compaction_shows_everywhere_until_a_good_one(server):
    failed = {"kind": "compact", "state": "failed"}
    before = Scrape(server)("jobs_total", **failed)
    table, mend = damaged_table(server)
    name = name_of(table)

    def in_s3tables():
        return server.s3tables().get_table_maintenance_job_status(
            tableBucketARN=DEFAULT_ARN, namespace=table.name()[0], name="t"
        )["status"]["icebergCompaction"]

    def in_overview():
        reply = send(server, "GET", "/api/v1/buckets/default/overview", params={"q": name})
        (found,) = reply.json()["tables"]
        return found["health"], {each["kind"] for each in found["problems"]}

    now = scrape_when(server, "table_problem", 1, table=name, kind="integrity")
    assert now("jobs_total", **failed) == before + 1
    assert now("table_problem", table=name, kind="compaction") == 1
    assert now("problems", kind="compaction") == now("tables", health="failing") == 1
    assert in_overview() == ("failing", {"compaction", "integrity"})
    assert in_s3tables()["status"] == "Failed"
    assert ".parquet" in in_s3tables()["failureMessage"]

    mend()
    assert server.maintain(name, "--only", "compact")["compact"]["state"] == "succeeded"
    now = scrape_when(server, "table_problem", None, table=name)
    assert now("jobs_total", **failed) == before + 1
    assert now("problems") == now("tables", health="failing") == 0
    assert in_overview() == ("ok", set())
    assert in_s3tables()["status"] == "Successful"


def test_a_scraper_sees_only_what_it_may_inspect(server):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert requests.get(server.url + "/metrics", headers=headers).status_code == 401
    shown, limited, hidden = (load(server) for _ in range(3))
    user = new_user(server)
    nothing = Scrape(user)
    assert (nothing("tables"), nothing("storage_bytes"), nothing("writable")) == (0, 0, 1)

    server.json("grant", user.name, "read", shown)
    server.json("grant", user.name, "read", limited, "--rows", "id = 1")
    seen = scrape_when(user, "table_data_files", 1, table=shown)
    assert (seen("tables"), seen("data_files")) == (1, 1)
    assert limited not in seen.text
    assert hidden not in seen.text


@pytest.mark.files_only
def test_500_tables_get_series_the_failing_and_largest_first(start):
    with start("folder", "--no-auto-maintenance") as server:
        server.catalog().create_namespace("a")

        def create(number):
            body = {"name": f"t{number}", "schema": ID_SCHEMA}
            return send(server, "POST", "/iceberg/v1/namespaces/a/tables", body).ok

        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(create, range(503)))
        # Both are last by name, and the failing one is as empty as the rest.
        largest, failing = load(server, "z.largest"), load(server, "z.failing")
        server.json("delete", failing, "--where", "id > 0")
        set_contract(server, failing, "checks: [{assert: SELECT false}]")
        scrape_when(server, "table_storage_bytes", 0, table=failing, kind="live")
        now = scrape_when(server, "tables", 0, health="unknown")
        tables = {labels["table"] for _, labels, _ in now.samples if "table" in labels}
        assert (len(tables), now("tables"), now("tables_without_series")) == (500, 505, 5)
        assert {largest, failing} <= tables


def test_the_metrics_configuration_switches_requests_by_table(server):
    client, bucket = server.s3tables(), unique()
    arn = {"tableBucketARN": client.create_table_bucket(name=bucket)["arn"]}
    load(server, "a.t", "id\n1\n", "--bucket", bucket)
    load(server)
    assert s3_error(client.get_table_bucket_metrics_configuration, **arn)[0] == "NotFoundException"
    assert "firn_table_request" not in Scrape(server).text

    client.put_table_bucket_metrics_configuration(**arn)
    assert client.get_table_bucket_metrics_configuration(**arn).items() >= arn.items()
    before = Scrape(server)
    assert before.values_of("bucket", "table_requests_total") == {bucket}
    path = f"/iceberg/v1/{bucket}/namespaces/a/tables/t"
    server.s3().get_object(**split(send(server, "GET", path).json()["metadata-location"]))
    assert send(server, "POST", path, {"updates": [{"action": "none"}]}).status_code == 400
    after = Scrape(server)

    def rise(name, **labels):
        return after(name, **labels) - before(name, **labels)

    assert [rise("table_requests_total", kind=kind) for kind in ("read", "write")] == [2, 1]
    assert rise("table_request_errors_total") == 1
    assert rise("table_request_seconds_total") > 0

    client.delete_table_bucket_metrics_configuration(**arn)
    assert s3_error(client.get_table_bucket_metrics_configuration, **arn)[0] == "NotFoundException"
    assert "firn_table_request" not in Scrape(server).text


def json_log(server):
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert all(line.keys() >= {"time", "level", "message"} for line in lines)
    return lines


def test_an_errors_request_id_leads_to_its_log_line(start):
    with start("folder", "--log-format", "json", "--log-level", "debug") as server:
        said = {}
        for root in ("/iceberg/v1", "/api/v1/buckets/default"):
            reply = send(server, "GET", root + "/namespaces/a%0A%22b/tables/t")
            error = reply.json()["error"]
            assert error["request_id"] == reply.headers["X-Request-Id"]
            said[error["request_id"]] = "a%0A%22b"
        for call, arguments, word in (
            (server.s3().get_object, {"Bucket": "missing", "Key": "k"}, "/missing/k"),
            (server.s3tables().get_table_bucket, {"tableBucketARN": DEFAULT_ARN + "x"}, "defaultx"),
        ):
            with pytest.raises(ClientError) as raised:
                call(**arguments)
            said[raised.value.response["ResponseMetadata"]["RequestId"]] = word
    assert len(said) == 4
    log = json_log(server)
    for request_id, word in said.items():
        assert any(word in line["message"] for line in log if line.get("request_id") == request_id)


def test_faults_of_requests_and_jobs_are_logged_at_the_usual_level(start):
    with start("folder", "--log-format", "json", "--no-auto-maintenance") as server:
        table, _ = damaged_table(server)
        jobs = server.json("table", "jobs", name_of(table))["jobs"]
        (job,) = (each for each in jobs if each["state"] == "failed")
        metadata = server.local_path(table.refresh().metadata_location)
        server.stop()
        metadata.unlink()
        server.start()
        error = send(server, "GET", "/iceberg/v1/" + Rest(server).path_of(table)).json()["error"]
    assert error["code"] >= 500
    assert error["request_id"] in error["message"]
    log = json_log(server)
    (line,) = (each for each in log if each.get("request_id") == error["request_id"])
    assert line["level"] == "error"
    assert any(job["error"] in each["message"] for each in log if each.get("job_id") == job["id"])
