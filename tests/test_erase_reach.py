"""What erase reaches besides its table, judged by the bytes in the stores and the databases."""

import json
import subprocess

import pytest

from flows import event, lines, posted
from governance import audit, load, rebuild, user_with, wait_for_purge
from growth import MANUAL, catch_up, delete_sqlite, offline_json
from helpers import (
    Rest,
    edit_database,
    failure,
    name_of,
    new_table,
    read_ids,
    split,
    stored,
    stored_rows,
    unique,
)
from proxy import Gate
from test_repairs import PEOPLE, SECRET, WHERE, people, traces
from test_replication import Target
from tools.harness import Firn, wait_for
from tools.postgres import psql
from tools.setup_env import toolchain_folder

ERASE = (*WHERE, "--yes")
CSV = f"id,email\n1,{SECRET}\n2,b\n"


@pytest.fixture
def server(start):
    with start("folder", MANUAL) as server:
        yield server


def receipt_of_failure(server, *args):
    result = server.run("erase", *args, "--json")
    assert result.returncode == 1, result.stdout
    receipt = json.loads(result.stdout)["details"]
    assert all(each["location"] in result.stderr for each in receipt["left"])
    return receipt


def apply_events(server, name, *events):
    flags = ("--format", "jsonl", "--mode", "cdc", "--key", "id", "--keep-log", "--force")
    server.json("load", name, "-", *flags, stdin=lines(events))


@pytest.mark.parametrize("where", [WHERE[1], "id = 7", f"email IN ('{SECRET}') AND id > 5"])
@pytest.mark.parametrize("through", ["a.t", "a.t_quarantine"])
def test_the_quarantine_is_searched_by_the_tables_columns(server, where, through):
    header, aside = "id,email,age\n", ("--on-error", "quarantine")
    load(server, "a.t", header + "1,a,1\n")
    others = ["8,b,old", f"9,jo.{SECRET[:-1]},7x", "77,c,7,8"]
    own = [f"7,{SECRET},old", f'7,"{SECRET}",1,extra']
    load(server, "a.t", header + "\n".join([*own, *others, *["2,d,2"] * 9, ""]), *aside)
    other = {"id": 3, "email": "e", "age": "7 or so"}
    own = [{"id": 7, "Email": SECRET, "age": "x"}, f'{{"id": 7, "email": "{SECRET}", "age']
    posted(server, "a.t", [*own, other], on_error="quarantine")
    server.json("erase", through, "--where", where, "--yes")
    assert traces(server.data) == []
    kept = {raw for (raw,) in server.rows("SELECT raw FROM a.t_quarantine")}
    # The line with too many cells cannot be read by column, and mentions a 7.
    assert kept == {*others[: 2 if where == "id = 7" else 3], json.dumps(other)}


def test_rows_that_cannot_be_read_by_column_are_named(server):
    load(server, "a.t", CSV)
    posted(server, "a.t", ['{"id": 9, "em'], on_error="quarantine")
    (place,) = server.json("erase", "a.t", "--where", "id > 5", "--yes")["details"]["survives"]
    assert "a.t_quarantine has 1 row that cannot be read" in place["why"]


@pytest.mark.parametrize("key", ["noted", "as an earlier version left it"])
def test_change_events_go_with_their_key_and_a_replay_does_not_bring_them_back(server, key):
    history = [
        event("c", 1, {"id": "key-of-ann", "email": "ann@earlier.me"}),
        event("u", 2, {"id": "key-of-ann", "email": SECRET}),
        event("d", 3, {"id": "key-of-ann"}),
        event("c", 4, {"id": "key-of-twin", "email": SECRET}),
        event("c", 5, {"id": "moved", "email": SECRET}),
        event("u", 6, {"id": "moved", "email": "m"}),
        event("c", 7, {"id": "gone", "email": "g"}),
        event("d", 8, {"id": "gone"}),
    ]
    apply_events(server, "a.t", *history[:5])
    apply_events(server, "a.t", *history[5:])
    if key != "noted":
        edit_database(server, "DELETE FROM attributes WHERE kind = 'change-key'")
    plan = server.json("erase", "a.t", *WHERE, "--dry-run")["tables"]
    assert {each["role"]: each["rows"] for each in plan} == {
        "deleted_keys": 1,
        "changes": 5,
        "table": 1,
    }
    server.json("erase", "a.t", *ERASE)
    assert [row[0] for row in stored_rows(server, "a.t_deleted_keys")] == ["gone"]
    assert len(stored_rows(server, "a.t_changes")) == 3
    if not (server.data / "database").exists():
        server.stop()
        delete_sqlite(server)
        offline_json(server, "recover")
        server.start()

    apply_events(server, "a.t", *history[:2], *history[3:])
    for text in (SECRET, "ann@earlier.me", "key-of-ann", "key-of-twin"):
        assert traces(server.data, text) == []
    apply_events(server, "a.t", event("c", 9, {"id": "key-of-ann", "email": "back"}))
    assert [row[:2] for row in stored_rows(server, "a.t")] == [
        ("key-of-ann", "back"),
        ("moved", "m"),
    ]


def test_dropped_tables_that_had_the_name_lose_the_rows_and_can_still_come_back(server):
    catalog, mirrored = server.catalog(), ("--set", "firn.mirror.delta=true")
    load(server, "a.t", CSV, "--partition-by", "email", *mirrored)
    posted(server, "a.t", [{"id": "x", "email": SECRET}], on_error="quarantine")
    wait_for(lambda: list(server.data.glob("objects/*/tables/*/_delta_log/*")), "the Delta log")
    # As dbt swaps a table.
    catalog.rename_table("a.t", "a.t_backup")
    load(server, "a.t", CSV)
    posted(server, "a.t", [{"id": "y", "email": SECRET}], on_error="quarantine")
    catalog.purge_table("a.t_backup")
    catalog.drop_table("a.t")
    catalog.create_table_transaction("a.t", PEOPLE).append(people(0))
    dropped = server.json("table", "list", "--dropped")

    assert server.json("erase", "a.t", *ERASE)["details"]["summary"].startswith("erased 4 rows")
    assert traces(server.data) == []
    assert server.json("table", "list", "--dropped") == dropped
    for name in ("a.t", "a.t_backup"):
        server.json("table", "undrop", name)
        assert stored_rows(server, name) == [(2, "b")]
        assert server.json("status", name)["records"] == 1


def test_dropped_tables_in_another_case_and_those_of_dbt_lose_the_rows(server):
    catalog = server.catalog()
    for name in ("a.T", "A.t", "a.t__dbt_tmp", "a.t__dbt_backup", "a.t__dbt"):
        catalog.drop_table(load(server, name, CSV))
    load(server, "a.t", CSV)
    live = catalog.load_table(load(server, "a.t__dbt_tmp", "id,email\n2,b\n"))
    receipt = server.json("erase", "a.t", *ERASE)["details"]
    assert receipt["summary"].startswith("erased 5 rows")
    assert live.location() in [each["location"] for each in receipt["survives"]]
    server.json("table", "undrop", "a.t__dbt")
    server.json("erase", "a.t__dbt", *ERASE)
    assert traces(server.data) == []


def test_a_dropped_table_that_the_caller_may_not_erase_is_left(firn):
    name = load(firn, None, CSV)
    old = firn.catalog().load_table(name)
    firn.catalog().drop_table(name)
    load(firn, name, CSV)
    receipt = receipt_of_failure(user_with(firn, "admin", name), name, *ERASE)
    assert [each["location"] for each in receipt["left"]] == [old.location()]
    assert stored_rows(firn, name) == [(2, "b")]


def test_a_renamed_table_still_leads_to_its_quarantine_after_its_purge(auto):
    waits = ("--set=firn.sweep.unreferenced-for=0s", "--set=firn.sweep.noncurrent-for=0s")
    name = load(auto, None, "id,email\n2,b\n", *waits)
    posted(auto, name, [{"id": "x", "email": SECRET}], on_error="quarantine")
    table_id = auto.json("table", "describe", name)["id"]
    auto.catalog().rename_table(name, f"{name}_backup")
    load(auto, name, CSV)
    auto.catalog().drop_table(f"{name}_backup")
    wait_for_purge(auto, table_id)
    auto.json("erase", name, *ERASE)
    assert stored_rows(auto, f"{name}_quarantine") == []


def test_a_dropped_table_is_erased_whole_with_its_side_tables(server):
    apply_events(server, "a.t", event("c", 1, {"id": SECRET}), event("d", 2, {"id": SECRET}))
    admin, writer = (user_with(server, level, "a.t") for level in ("admin", "write"))
    assert "no dropped table" in failure(server, "erase", "a.t", "--dropped", "--yes")
    server.catalog().purge_table("a.t")
    load(server, "a.t")
    assert "denied" in failure(writer, "erase", "a.t", "--dropped", "--yes")
    assert "all of a.t_changes" in admin.run("erase", "a.t", "--dropped", "--dry-run").stdout
    assert traces(server.data)
    admin.json("erase", "a.t", "--dropped", "--yes")
    assert traces(server.data) == []
    assert [each["name"] for each in server.json("table", "list")["tables"]] == ["t"]
    assert server.json("status")["drops"] == []


@pytest.mark.parametrize("place", ["bucket", "peer"])
@pytest.mark.parametrize("rule", ["kept", "removed"])
def test_replicas_and_those_of_side_tables_lose_the_rows(start, server, place, rule):
    with start("folder", MANUAL) as peer:
        target = Target(server, server if place == "bucket" else peer)
        server.json("replica", "add", "--to", target.name)
        apply_events(server, "a.t", event("c", 1, {"id": 1, "email": SECRET}))
        apply_events(server, "a.t", event("c", 2, {"id": 2, "email": "b"}))
        for name in ("a.t", "a.t_changes"):
            catch_up(server, name)
        assert "erase them in arn:" in failure(target.server, "erase", "a.t", *ERASE, *target.flags)
        if rule == "removed":
            server.json("replica", "remove", "--from", target.name)
        server.json("erase", "a.t", *ERASE)
        assert traces(server.data) + traces(peer.data) == []
        assert read_ids(target.load("a.t")) == [2]
        if rule == "kept":
            apply_events(server, "a.t", event("c", 3, {"id": 3, "email": "c"}))
            catch_up(server, "a.t")
            assert read_ids(target.load("a.t")) == [2, 3]


def test_a_replica_that_is_down_or_locked_is_named_until_it_is_reached(start, server):
    with start("folder", MANUAL) as peer:
        target, name = Target(server, peer), load(server, None, CSV)
        server.json("replica", "add", name, "--to", target.name)
        catch_up(server, name)
        peer.json("table", "lock", name, "--until", "1h", *target.flags)
        peer.stop()
        (left,) = receipt_of_failure(server, name, *ERASE)["left"]
        assert (target.bucket in left["location"], traces(server.data)) == (True, [])
        peer.start()
        (left,) = receipt_of_failure(server, name, *ERASE, "--override-locks")["left"]
        assert "locked" in left["why"]
        peer.json("erase", name, *ERASE, "--override-locks", *target.flags)
        server.json("erase", name, *ERASE)
        assert traces(peer.data) == []


def test_a_promoted_replica_takes_the_right_to_erase_there(server):
    target, name = Target(server, server), load(server, None, CSV)
    server.json("replica", "add", name, "--to", target.name)
    catch_up(server, name)
    server.json("replica", "promote", name, *target.flags)
    (left,) = receipt_of_failure(user_with(server, "admin", name), name, *ERASE)["left"]
    assert ("promoted" in left["why"], read_ids(target.load(name))) == (True, [1, 2])
    server.stop()
    offline_json(server, "erase", name, *ERASE)
    assert traces(server.data) == []


def every_version(minio, bucket, folder):
    """Writes each version of each object into the folder, and returns it."""
    folder.mkdir()
    for page in minio.s3.get_paginator("list_object_versions").paginate(Bucket=bucket):
        for i, each in enumerate(page.get("Versions", []) + page.get("DeleteMarkers", [])):
            (folder / f"{i}.key").write_text(each["Key"])
            if "Size" in each:
                place = {"Bucket": bucket, "Key": each["Key"], "VersionId": each["VersionId"]}
                (folder / str(i)).write_bytes(minio.s3.get_object(**place)["Body"].read())
    return folder


def test_old_versions_and_unfinished_uploads_go_unless_the_store_refuses(minio, tmp_path):
    bucket = unique()
    minio.s3.create_bucket(Bucket=bucket, ObjectLockEnabledForBucket=True)
    with Firn(tmp_path, "--storage", f"s3://{bucket}/a b", MANUAL, env=minio.env) as server:
        table = new_table(server, PEOPLE)
        table.update_spec().add_identity("email").commit()
        table.append(people(0, 1))
        place = split(f"{table.location()}/data/direct upload")
        upload = place | {"UploadId": minio.s3.create_multipart_upload(**place)["UploadId"]}
        minio.s3.upload_part(**upload, PartNumber=1, Body=SECRET.encode())
        minio.s3.create_multipart_upload(Bucket=bucket, Key="not-firns")
        (held,) = (split(uri) for uri in stored(server, table, "data/") if "zz9" in uri)
        held["VersionId"] = minio.s3.head_object(**held)["VersionId"]
        minio.s3.put_object_legal_hold(**held, LegalHold={"Status": "ON"})

        left, *others = receipt_of_failure(server, name_of(table), *ERASE)["left"]
        assert others == []
        assert (left["location"], "old versions of 1 file" in left["why"]) == (
            table.location(),
            True,
        )
        assert not any("zz9" in uri for uri in stored(server, table))
        uploads = minio.s3.list_multipart_uploads(Bucket=bucket)["Uploads"]
        # MinIO also lists the uploads of other buckets.
        assert {each["Key"] for each in uploads} & {place["Key"], "not-firns"} == {"not-firns"}

        minio.s3.put_object_legal_hold(**held, LegalHold={"Status": "OFF"})
        server.json("erase", name_of(table), *ERASE)
        assert traces(every_version(minio, bucket, tmp_path / "versions")) == []
        assert read_ids(table) == [1]


@pytest.mark.own_database
def test_postgresql_keeps_nothing_in_its_pages_or_statistics(postgres, tmp_path):
    url, secret = postgres.new_database(), unique()
    files = (
        postgres.folder
        / "data/base"
        / psql(url, "SELECT oid FROM pg_database WHERE datname = current_database()")
    )

    def holders():
        psql(url, "CHECKPOINT")
        return [path for path in files.iterdir() if secret.encode() in path.read_bytes()]

    with Firn(tmp_path, "--db", url, MANUAL) as server:
        for i in range(3):
            load(server, "a.t", f"id,email\n{i},{secret}\n{i},b\n", "--partition-by", "email")
        server.json("status", "a.t")
        psql(url, "ANALYZE")
        in_statistics = (
            f"SELECT count(*) FROM pg_stats WHERE pg_stats::text LIKE '%{secret.encode().hex()}%'"
        )
        assert (psql(url, in_statistics) != "0", holders() != []) == (True, True)
        erase = ("a.t", "--where", f"email = '{secret}'", "--yes")

        command = [f"{toolchain_folder()}/bin/psql", "-XqAt", url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as backup:
            backup.stdin.write(b"BEGIN; SELECT count(*) FROM live_files;\n")
            backup.stdin.flush()
            backup.stdout.readline()
            (left,) = receipt_of_failure(server, *erase)["left"]
            assert "database" in left["location"]
        server.json("erase", *erase)
        assert (psql(url, in_statistics), holders()) == ("0", [])
        load(server, "a.t", "id,email\n5,b\n")


def test_a_tag_erases_across_tables_with_one_receipt(server):
    load(server, "a.people", CSV)
    load(server, "b.orders", f"n,buyer,seller\n1,{SECRET},s\n2,b,{SECRET}\n3,b,s\n")
    load(server, "b.old", CSV)
    load(server, "b.counts", "n\n1\n")
    load(server, "b.untagged", "id,email\n1,kept\n")
    for name in ("a.people", "b.old", "b.counts"):
        server.json("table", "annotate", name, "--tag", "pii=email")
    tags = ("--column-tag", "buyer:pii=email", "--column-tag", "seller:pii=email")
    server.json("table", "annotate", "b.orders", *tags)
    server.catalog().drop_table("b.old")
    reader = user_with(server, "read", "a.people")
    assert "denied" in failure(
        user_with(server, "admin", "a.people"), "erase", "--tag", "pii", *ERASE
    )
    assert "has the tag" in failure(server, "erase", "--tag", "pi", *ERASE)
    assert server.run("erase", "a.people", "--tag", "pii", *ERASE).returncode == 2

    job = server.json("erase", "--tag", "pii", *ERASE)
    assert traces(server.data) == []
    receipt = job["details"]
    rows = {each["name"]: each["rows"] for each in receipt["tables"]}
    assert rows == {"a.people": 1, "b.orders": 2, "b.old": 1}
    assert ["b.counts" in each["why"] for each in receipt["survives"]] == [True]
    assert server.json("table", "jobs", "a.people")["jobs"][0]["details"] == receipt
    assert "orders" not in reader.run("table", "jobs", "a.people", "--json").stdout
    (request,) = audit(server, f"action = 'firn:Erase' AND detail LIKE '%{job['id']}%'")
    assert (request["detail"]["tag"], len(request["detail"]["tables"])) == ("pii", 3)


def test_a_tag_that_passed_on_with_a_name_is_erased_by_too(server):
    server.json("table", "annotate", load(server, "a.rebuilt", CSV), "--tag", "pii")
    rebuild(server, "a.rebuilt", CSV)
    load(server, "a.readded", "id,buyer\n2,b\n")
    server.json("table", "annotate", "a.readded", "--column-tag", "buyer:pii=email")
    server.json("table", "alter", "a.readded", "--drop-column", "buyer")
    load(server, "a.readded", f"id,buyer\n1,{SECRET}\n", "--evolve")
    receipt = server.json("erase", "--tag", "pii", *ERASE)["details"]
    assert traces(server.data) == []
    assert stored_rows(server, "a.rebuilt") == [(2, "b")]
    assert stored_rows(server, "a.readded") == [(2, None)]
    assert any("dropped column 'buyer'" in each["why"] for each in receipt["survives"])


def test_a_condition_on_several_tagged_columns_misses_no_table(server):
    load(server, "a.both", f"id,buyer,tel\n1,{SECRET},x\n2,b,x\n3,b,ann-tel\n")
    tags = ("--column-tag", "buyer:pii=email", "--column-tag", "tel:pii=phone")
    server.json("table", "annotate", "a.both", *tags)
    server.json("table", "annotate", load(server, "a.one", CSV), "--tag", "pii")
    where = f"email = '{SECRET}' OR Phone = 'ann-tel'"
    (left,) = receipt_of_failure(server, "--tag", "pii", "--where", where, "--yes")["left"]
    assert left["why"].startswith("a.one could not be searched")
    assert stored_rows(server, "a.both") == [(2, "b", "x")]


def test_an_erasure_by_tag_goes_on_after_a_crash(minio, tmp_path):
    flags = ("--storage", f"s3://lake/{unique()}", MANUAL)
    with (
        Gate(minio.url, None) as gate,
        Firn(tmp_path, *flags, env=minio.env | {"AWS_ENDPOINT_URL": gate.url}) as server,
    ):
        for name in ("a.first", "a.second"):
            server.json("table", "annotate", load(server, name, CSV), "--tag", "pii")
        gate.marker = server.catalog().load_table("a.second").location()[-36:].encode() + b"/data/"
        body = {"where": WHERE[1], "tag": "pii"}
        job = Rest(server).session.post(f"{server.url}/api/v1/buckets/default/erase", json=body)
        assert gate.reached.wait(60)
        server.kill()
        gate.opened.set()
        server.start()
        url = f"{server.url}/api/v1/jobs/{job.json()['id']}?wait_ms=30000"
        ended = Rest(server).session.get(url).json()
        assert [each["rows"] for each in ended["details"]["tables"]] == [1, 1]
        assert (ended["state"], stored_rows(server, "a.second")) == ("succeeded", [(2, "b")])
