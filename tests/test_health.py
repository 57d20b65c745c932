"""Health, advice, cost, sign-in links and the demo."""

import pytest
import requests
from pyiceberg.transforms import IdentityTransform

from flows import new_orders, posted, route
from governance import flip_byte, load, new_user, send, user_with
from helpers import (
    Rest,
    append_each,
    data_files,
    failure,
    ids,
    name_of,
    new_table,
    refusal,
    stored_rows,
    unique,
)
from tools.harness import wait_for

BUCKET = "/api/v1/buckets/default"
GB = 1 << 30


def got(server, path, **query):
    reply = send(server, "GET", path, params=query)
    assert reply.ok, reply.text
    return reply.json()


def advice(server, name):
    return {each["kind"]: each["text"] for each in got(server, route(name, "health"))["advice"]}


@pytest.fixture
def own(start):
    with start("folder", "--no-auto-maintenance") as server:
        yield server


def test_tiny_commits_are_named_unless_firn_gathers_them(firn):
    name, gathered = new_orders(firn), new_orders(firn)
    for number in range(20):
        assert advice(firn, name) == {}
        load(firn, name, f"id\n{number}\n")
        posted(firn, gathered, [{"id": number}])
    assert "20 of the last 20 writes" in advice(firn, name)["tiny_commits"]
    assert advice(firn, gathered) == {}
    assert "20 of the last 20 writes" in firn.run("status", name).stdout
    assert firn.json("status", name)["health"] == "warning"


def test_over_partitioning(firn):
    table = new_table(firn)
    table.update_spec().add_field("id", IdentityTransform()).commit()
    posted(firn, name := name_of(table), [{"id": i} for i in range(120)])
    assert "120 partitions hold" in advice(firn, name)["over_partitioned"]
    files = got(firn, route(name, "files"), limit=7)
    assert (files["partition_count"], len(files["partitions"])) == (120, 7)


def test_a_tag_that_pins_most_of_the_storage(firn):
    name = new_orders(firn, properties={"history.expire.max-snapshot-age-ms": "2000"})
    posted(firn, name, [{"id": i, "status": unique()} for i in range(1000)])
    firn.json("table", "tag", name, "audit")
    load(firn, name, "id\n1\n", "--mode", "overwrite")
    # It comes with time alone.
    assert "The tag 'audit' keeps" in wait_for(lambda: advice(firn, name), "it")["pinned_storage"]
    firn.json("table", "tag", name, "audit", "--drop")
    assert advice(firn, name) == {}


def test_scan_reports_ask_for_a_sort_order(firn):
    name, rest = new_orders(firn), Rest(firn)
    for number in range(4):
        posted(firn, name, [{"id": number}])
    report = {
        "report-type": "scan-report",
        "filter": {
            "type": "and",
            "left": {"type": "not-null", "term": "amount"},
            "right": {"type": "eq", "term": "status", "value": "classified"},
        },
        "metrics": {"result-data-files": {"value": 4}, "skipped-data-files": {"value": 0}},
    }
    for _ in range(10):
        assert rest.send(
            "POST", rest.path_of(firn.catalog().load_table(name)) + "/metrics", report
        ).ok
    assert "10 scans filtered on 'status'" in advice(firn, name)["sort_order"]
    firn.json("table", "alter", name, "--sort-by", "status")
    assert advice(firn, name) == {}


def test_figures_follow_a_default(firn):
    name = load(firn, load(firn))
    assert got(firn, route(name, "health"))["figures"]["small_files"] == 2
    firn.json("defaults", name.split(".")[0], "--set", "write.target-file-size-bytes=100")
    assert got(firn, route(name, "health"))["figures"]["small_files"] == 0


def test_a_failed_compaction_stops_counting_once_its_files_are_gone(firn):
    table = new_table(firn)
    append_each(table, range(3))
    victim = firn.local_path(data_files(table)[0].file_path)
    flip_byte(victim, -1)
    assert firn.run("maintain", name_of(table), "--only", "compact").returncode == 1
    assert firn.json("status", name_of(table))["health"] == "failing"
    table.refresh().delete()
    assert firn.json("status", name_of(table))["problems"] == []


def test_a_rollback_can_insist_on_the_head_that_was_seen(firn):
    name = new_orders(firn)
    first, seen, last = (str(posted(firn, name, [{"id": i}])["snapshot_id"]) for i in range(3))
    stale = send(firn, "POST", route(name, "rollback"), {"to": first, "from": seen})
    assert (refusal(stale)[0], len(stored_rows(firn, name))) == (409, 3)
    assert send(firn, "POST", route(name, "rollback"), {"to": first, "from": last}).ok
    assert len(stored_rows(firn, name)) == 1


def test_files_trend_and_schemas(firn):
    table = new_table(firn)
    append_each(table, range(3))
    table.append(ids(*(i * 7919**3 % (1 << 62) for i in range(30_000))))
    sizes, name = sorted(each.file_size_in_bytes for each in data_files(table)), name_of(table)
    bars = [each for each in got(firn, route(name, "files"))["histogram"] if each["files"]]
    assert [(each["files"], each["bytes"]) for each in bars] == [(3, sum(sizes[:3])), (1, sizes[3])]
    assert bars[1]["from_bytes"] <= sizes[3] < bars[1]["below_bytes"]
    firn.maintain(name, "--only", "compact")
    samples = got(firn, route(name, "trend"))["samples"]
    assert [each["data_files"] for each in samples] == [1, 2, 3, 4, 1]
    firn.json("table", "alter", name, "--add-column", "city string")
    old, new = got(firn, route(name, "schemas"))["schemas"]
    assert (old["current"], new["current"], new["first_used_at"]) == (False, True, None)
    assert new["changes"] == [{"class": "compatible", "change": "add column 'city' (string)"}]


def test_the_overview_and_jobs_page_and_show_what_the_caller_may_see(own):
    for number, name in enumerate(("a.one", "a.two", "b.three"), 1):
        for _ in range(number + 1):
            load(own, name)
    shown = got(own, BUCKET + "/overview", sort="files", offset=1, limit=1, q="")
    assert [each["name"] for each in shown["tables"]] == ["two"]
    assert (shown["matched"], shown["totals"]["data_files"], shown["healths"]["ok"]) == (3, 9, 3)
    assert got(own, BUCKET + "/overview", q="A.T")["matched"] == 1
    for query in ({"sort": "size"}, {"limit": 1001}, {"health": "bad"}, {"offset": "x"}):
        assert refusal(send(own, "GET", BUCKET + "/overview", params=query))[0] == 400

    for name in ("a.one", "a.two", "b.three"):
        own.maintain(name, "--only", "compact")
    first = got(own, BUCKET + "/jobs", limit=2)
    rest = got(own, BUCKET + "/jobs", before=first["next"])
    jobs = [each["table"]["name"] for each in first["jobs"] + rest["jobs"]]
    assert jobs == ["three"] * 3 + ["two"] * 3 + ["one"] * 3
    assert rest["next"] is None

    reader = user_with(own, "read", "a.one")
    own.json("grant", reader.name, "read", "a.two", "--rows", "id = 1")
    shown = got(reader, BUCKET + "/overview", sort="name")
    assert [(each["name"], each["figures"] is None) for each in shown["tables"]] == [
        ("one", False),
        ("two", True),
    ]
    assert (shown["totals"]["data_files"], shown["work"]["files_compacted"]) == (1, 2)
    assert [
        each["table"]["name"] for each in got(reader, BUCKET + "/jobs", state="succeeded")["jobs"]
    ] == ["one"]
    assert [each["name"] for each in reader.json("cost")["groups"]] == ["a.one"]

    own.json("grant", reader.name, "read", "--namespace", "a")
    own.catalog().purge_table("a.two")
    own.json("erase", "a.two", "--dropped", "--yes")
    assert len(reader.json("access", "list")["grants"]) == 2
    assert {each["table"]["name"] for each in got(reader, BUCKET + "/jobs")["jobs"]} == {"one"}


def test_cost_adds_up_to_what_is_on_the_disk(own):
    table = new_table(own)
    append_each(table, range(5))
    name, before = name_of(table), sum(each.file_size_in_bytes for each in data_files(table))
    own.maintain(name, "--only", "compact")
    own.json("table", "annotate", name, "--tag", "team=maps")
    own.catalog().drop_table(load(own, "other.gone"))
    (live,) = data_files(table)
    on_disk = [p.stat().st_size for p in own.local_path(table.location()).rglob("*") if p.is_file()]

    own.json("prices", "--set", "own.storage_gb_month=2", "--set", "own.get_per_1000=0")
    groups = {each["name"]: each for each in own.json("cost")["groups"]}
    cost, gone = groups[name], groups["other.gone (dropped)"]
    assert (cost["live_bytes"], cost["objects"]) == (live.file_size_in_bytes, len(on_disk))
    assert cost["live_bytes"] + cost["history_bytes"] + cost["noncurrent_bytes"] == sum(on_disk)
    assert (cost["files_compacted"], cost["bytes_compacted"]) == (5, before)
    # Each append stores a file, a manifest and a list, and commits.
    assert cost["put_requests"] >= 20
    assert cost["own"]["total"] == pytest.approx(
        sum(on_disk) / GB * 2 + cost["put_requests"] * 0.005 / 1000
    )
    assert cost["s3_tables"]["monitoring"] == pytest.approx(len(on_disk) * 0.025 / 1000)
    assert cost["s3_tables"]["compaction"] == pytest.approx(5 * 0.002 / 1000 + before / GB * 0.005)
    assert (gone["live_bytes"], gone["noncurrent_bytes"] > 0) == (0, True)

    by_tag = {
        each["name"]: each["tables"] for each in own.json("cost", "--by", "tag:team")["groups"]
    }
    assert by_tag == {"maps": 1, None: 1}
    assert "other " in own.run("cost", "--by", "namespace").stdout
    assert own.json("prices", "--unset", "own.storage_gb_month")["own"]["storage_gb_month"] == 0.023
    for flags, says in [
        (("prices", "--set", "own.storage_gb_month=0,02"), "as in 0.023"),
        (("prices", "--set", "own.storage_gb_month=nan"), "as in 0.023"),
        (("prices", "--set", "storage=1"), "no price 'storage'"),
        (("cost", "--by", "team"), "tag:KEY"),
    ]:
        assert says in failure(own, *flags)


def redeem(server, link):
    form = {"grant_type": "authorization_code", "code": link.partition("#code=")[2]}
    return requests.post(f"{server.url}/iceberg/v1/oauth/tokens", data=form)


def test_a_link_signs_its_maker_in_once(firn):
    user = new_user(firn)
    link, spare = (user.run("ui").stdout.strip() for _ in range(2))
    assert link.startswith(f"{firn.url}/ui/#code=")
    headers = {"Authorization": "Bearer " + redeem(firn, link).json()["access_token"]}
    assert send(firn, "GET", "/api/v1/whoami", headers=headers).json()["name"] == user.name
    assert "has been used" in redeem(firn, link).json()["error_description"]
    firn.json("user", "revoke", user.name)
    assert redeem(firn, spare).status_code == 401


def test_the_demo(auto):
    space = unique()
    steps = {
        each["step"]: each
        for each in auto.json("demo", "--namespace", space, "--pause", "0s")["steps"]
    }
    assert steps["stream"]["data_files"] > 100
    assert steps["compact"]["data_files"] == 4
    assert steps["erase"]["rows"] < steps["load"]["rows"] < steps["stream"]["rows"]
    assert steps["stream"]["rows"] == steps["upsert"]["rows"] > steps["mistake"]["rows"]
    rows = stored_rows(auto, f"{space}.rides")
    assert len(rows) == steps["rollback"]["rows"] == steps["upsert"]["rows"]
    assert "rider-42@example.com" not in {row[3] for row in rows}
    assert any(row[-1] for row in rows)
    assert "exists already" in failure(auto, "demo", "--namespace", space)
