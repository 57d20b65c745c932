"""The parts of the Iceberg REST API beyond plain tables."""

import gzip
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
import requests
from botocore.awsrequest import AWSRequest
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import BadRequestError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.io.fsspec import S3V4RestSigner

from helpers import (
    ID_SCHEMA,
    IDS,
    Rest,
    append_each,
    data_files,
    ids,
    name_of,
    new_table,
    pending_append,
    read_bytes,
    read_ids,
    refusal,
    s3_error,
    set_properties,
    split,
    unique,
    vended_s3,
    write_bytes,
)
from tools.harness import ACCESS_KEY, SECRET_KEY, wait_for


def keyed():
    return {"headers": {"Idempotency-Key": str(uuid.uuid4())}}


def change_of(table, body):
    namespace, name = table.name()
    return body | {"identifier": {"namespace": [namespace], "name": name}}


def test_the_config_lists_exactly_the_routes_that_are_served(rest):
    endpoints = rest.session.get(f"{rest.root}/config").json()["endpoints"]
    assert len(endpoints) == 31
    for endpoint in endpoints:
        method, path = endpoint.split()
        path = path.removeprefix("/v1/{prefix}/").replace("{", "").replace("}", "")
        assert rest.send(method, path, {} if method == "POST" else None).status_code != 406, (
            endpoint
        )
    assert refusal(rest.send("GET", "namespaces/n/functions"))[0] == 406


def test_a_transaction_lands_whole_or_not_at_all_and_once(firn, rest):
    one, two, three = (new_table(firn) for _ in range(3))
    stale = pending_append(two, ids(9))
    two.append(ids(0))
    marking = {
        "requirements": [{"type": "assert-ref-snapshot-id", "ref": "main"}],
        "updates": [{"action": "set-properties", "updates": {"k": "v"}}],
    }
    changes = [change_of(one, pending_append(one, ids(1))), change_of(three, marking)]
    assert (
        rest.send(
            "POST", "transactions/commit", {"table-changes": [*changes, change_of(two, stale)]}
        ).status_code
        == 409
    )
    assert (read_ids(one), "k" in three.refresh().properties) == ([], False)

    body = {"table-changes": [*changes, change_of(two, pending_append(two, ids(2)))]}
    assert rest.send("POST", "transactions/commit", body).status_code == 204
    three.refresh().append(ids(3))
    assert rest.send("POST", "transactions/commit", body).status_code == 204
    assert (read_ids(one), read_ids(two), three.refresh().properties["k"]) == ([1], [0, 2], "v")


def test_transactions_in_opposite_orders_do_not_wait_for_each_other(firn):
    tables = [new_table(firn), new_table(firn)]

    def commit(i):
        update = {"updates": [{"action": "set-properties", "updates": {"last": str(i)}}]}
        changes = [change_of(table, update) for table in tables[:: 1 if i % 2 else -1]]
        return (
            Rest(firn)
            .send("POST", "transactions/commit", {"table-changes": changes}, timeout=30)
            .status_code
        )

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(commit, range(60))) == {204}
    assert len({table.refresh().properties["last"] for table in tables}) == 1


def test_an_idempotency_key_gives_one_effect_even_across_a_crash(start):
    with start() as server:
        table, rest = new_table(server), Rest(server)
        path, key = rest.path_of(table), keyed()
        body = pending_append(table, ids(1))
        assert rest.send("POST", path, body, **key).ok
        server.kill()
        server.start()
        rest = Rest(server)
        assert len(rest.send("POST", path, body, **key).json()["metadata"]["snapshots"]) == 1
        assert (
            refusal(rest.send("POST", path, pending_append(table.refresh(), ids(2)), **key))[0]
            == 422
        )
        assert read_ids(table) == [1]

        drop, create = keyed(), keyed()
        tables, definition = path.removesuffix("/t"), {"name": "t", "schema": ID_SCHEMA}
        refused = keyed()
        assert rest.send("POST", tables, definition, **refused).status_code == 409
        assert rest.send("DELETE", path, **drop).status_code == 204
        assert rest.send("POST", tables, definition, **refused).status_code == 409
        made = [
            rest.send("POST", tables, definition, **create).json()["metadata"] for _ in range(2)
        ]
        assert made[0] == made[1]
        assert rest.send("DELETE", path, **drop).status_code == 204
        assert rest.send("HEAD", path).status_code == 204


def test_etags_and_only_the_snapshots_of_refs(firn, rest):
    table = new_table(firn)
    append_each(table, range(3))
    path = rest.path_of(table)
    whole, refs = (rest.send("GET", f"{path}?snapshots={which}") for which in ("all", "refs"))
    assert [len(reply.json()["metadata"]["snapshots"]) for reply in (whole, refs)] == [3, 1]

    def status(reply):
        return rest.send("GET", path, headers={"If-None-Match": reply.headers["ETag"]}).status_code

    assert (status(whole), status(refs)) == (304, 200)
    committed = rest.commit(table, {"action": "set-properties", "updates": {"k": "v"}})
    assert (status(whole), status(committed)) == (200, 304)


def test_unregister_and_register(firn, rest):
    table, catalog = new_table(firn), firn.catalog()
    append_each(table, [1])
    older = table.metadata_location
    append_each(table, [2])
    other = (table.name()[0], "other")
    with pytest.raises(BadRequestError, match="cannot share a folder"):
        catalog.register_table(other, table.metadata_location)
    with pytest.raises(BadRequestError, match="only a metadata file under"):
        catalog.register_table(other, "s3://elsewhere/t/metadata/1.metadata.json")
    with pytest.raises(TableAlreadyExistsError):
        catalog.register_table(table.name(), older)

    file = split(data_files(table)[0].file_path)
    location = rest.send("POST", f"{rest.path_of(table)}/unregister").json()["metadata-location"]
    with pytest.raises(NoSuchTableError):
        table.refresh()
    assert s3_error(firn.s3().delete_object, **file)[0] == "AccessDenied"
    again = catalog.register_table(other, location)
    append_each(again, [3])
    assert read_ids(again) == [1, 2, 3]

    zipped = f"{table.location()}/metadata/by-hand.gz.metadata.json"
    write_bytes(again, zipped, gzip.compress(read_bytes(again, older)))
    assert rest.send(
        "POST",
        f"namespaces/{other[0]}/register",
        {"name": "other", "metadata-location": zipped, "overwrite": True},
    ).ok
    assert read_ids(again) == [1]


def test_a_folder_that_another_catalog_wrote_can_be_registered(start, minio):
    with start("minio") as first:
        table = new_table(first)
        append_each(table, range(2))
        flags = first.flags[:2]
    records = split(f"{flags[1]}/catalog/")["Key"]
    for each in minio.s3.list_objects_v2(Bucket="lake", Prefix=records)["Contents"]:
        minio.s3.delete_object(Bucket="lake", Key=each["Key"])
    with type(first)(first.data.parent / "second", *flags, env=minio.env) as second:
        catalog = second.catalog()
        catalog.create_namespace("n")
        again = catalog.register_table("n.t", table.metadata_location)
        second.maintain("n.t", "--grace", "0s")
        assert read_ids(again) == [0, 1]


@pytest.mark.files_only
def test_a_large_plan_comes_in_pages_that_keep_their_snapshot(firn, rest):
    table = new_table(firn)
    table.update_spec().add_identity("id").commit()
    for first in (0, 1100, 2200):
        table.append(ids(*range(first, first + 1100)))
    path = rest.path_of(table)
    request = {"filter": {"type": "gt-eq", "term": "id", "value": 50}, "stats-fields": ["id"]}
    plan = rest.send("POST", f"{path}/plan", request).json()
    table.delete("id < 3000")
    pages = [
        plan,
        *(
            rest.send("POST", f"{path}/tasks", {"plan-task": each}).json()
            for each in plan["plan-tasks"]
        ),
    ]
    files = [task["data-file"] for page in pages for task in page["file-scan-tasks"]]
    assert sorted(file["partition"][0] for file in files) == list(range(50, 3300))
    assert files[0]["value-counts"] == {"keys": [1], "values": [1]}

    by_id = f"{path}/plan/{plan['plan-id']}"
    assert rest.send("GET", by_id).json()["file-scan-tasks"] == plan["file-scan-tasks"]
    assert rest.send("DELETE", by_id).status_code == 204
    assert rest.send("GET", by_id).json() == {"status": "cancelled"}
    assert rest.send("GET", f"{path}/plan/none").json()["error"]["type"] == "NoSuchPlanIdException"
    assert refusal(rest.send("POST", f"{path}/tasks", {"plan-task": "junk"}))[0] == 404
    assert (
        "Cannot find field 'nope'"
        in refusal(
            rest.send("POST", f"{path}/plan", {"filter": {"type": "is-null", "term": "nope"}})
        )[1]
    )

    first, second, *_ = (each.snapshot_id for each in table.snapshots())
    between = rest.send(
        "POST", f"{path}/plan", {"start-snapshot-id": first, "end-snapshot-id": second}
    ).json()
    assert {task["data-file"]["partition"][0] for task in between["file-scan-tasks"]} == set(
        range(1100, 2200)
    )


def test_pyiceberg_reads_through_the_servers_plan(firn):
    table = new_table(firn, pa.schema([("id", pa.int64()), ("day", pa.date32())]))
    firn.json("table", "alter", name_of(table), "--partition-by", "day")
    table.refresh().append(
        pa.table({"id": range(4), "day": pa.array(range(4), pa.int32()).cast(pa.date32())})
    )
    planned = firn.catalog(**{"scan-planning-mode": "server"}).load_table(table.name())
    assert planned.scan()._should_use_server_side_planning()
    assert read_ids(planned, row_filter="day >= '1970-01-03'") == [2, 3]


def test_pyicebergs_signer_reaches_its_own_table_only(firn, rest):
    table, other = new_table(firn), new_table(firn)
    reply = rest.send(
        "GET", rest.path_of(table), headers={"X-Iceberg-Access-Delegation": "remote-signing"}
    ).json()
    assert "secret" not in json.dumps(reply)
    signer = S3V4RestSigner(
        reply["config"] | {"uri": "", "token": rest.session.headers["Authorization"].split()[1]}
    )

    def send(method, uri):
        request = AWSRequest(method, f"{firn.url}/{uri.removeprefix('s3://')}")
        request.context["client_region"] = "us-east-1"
        signer(request)
        return requests.request(method, request.url, headers=dict(request.headers))

    assert send("GET", table.metadata_location).json()["table-uuid"] == str(
        table.metadata.table_uuid
    )
    assert send("DELETE", table.metadata_location).status_code == 403
    with pytest.raises(Exception, match="403"):
        send("GET", other.metadata_location)


def test_expired_keys_are_refused_and_fresh_ones_are_given(start):
    with start("folder", "--key-lifetime", "1s") as server:
        table, rest = new_table(server), Rest(server)
        old, file = vended_s3(table), split(table.metadata_location)
        expiry = int(table.io.properties["s3.session-token-expires-at-ms"])
        wait_for(lambda: time.time() * 1000 > expiry, "the keys to expire")
        assert s3_error(old.get_object, **file)[0] == "ExpiredToken"
        (fresh,) = rest.send("GET", f"{rest.path_of(table)}/credentials").json()[
            "storage-credentials"
        ]
        assert int(fresh["config"]["s3.session-token-expires-at-ms"]) > expiry


def test_pyiceberg_signs_with_sigv4_and_an_arn(firn, monkeypatch):
    settings = firn.json("connect", "aws")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, settings[name])
    signing = {
        "rest.sigv4-enabled": "true",
        "rest.signing-name": "s3tables",
        "rest.signing-region": "us-east-1",
    }
    catalog = RestCatalog(
        "aws", uri=f"{firn.url}/iceberg", warehouse=settings["TABLE_BUCKET_ARN"], **signing
    )
    namespace = unique() + " +é"
    catalog.create_namespace(namespace)
    table = catalog.create_table((namespace, "t"), IDS)
    append_each(table, [1])
    assert read_ids(table) == [1]


def test_a_token_is_exchanged_by_itself_or_with_the_keys_once_it_has_expired(rest):
    def exchange(token, **more):
        form = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token": token,
        }
        return requests.post(f"{rest.root}/oauth/tokens", form, **more).status_code

    assert exchange(rest.session.headers["Authorization"].split()[1]) == 200
    assert exchange("stale") == 401
    assert exchange("stale", auth=(ACCESS_KEY, SECRET_KEY)) == 200


def test_a_resend_finds_its_table_after_a_rename(firn, rest):
    table, catalog, key = new_table(firn), firn.catalog(), keyed()
    namespace = table.name()[0]
    create = ("POST", f"namespaces/{namespace}/tables", {"name": "u", "schema": ID_SCHEMA})
    commit = ("POST", rest.path_of(table), pending_append(table, ids(1)))
    first = [rest.send(*create, **key).json()["metadata"], rest.send(*commit).json()["metadata"]]
    for name in "tu":
        catalog.rename_table((namespace, name), (namespace, name * 2))
        catalog.create_table((namespace, name), IDS)
    assert [
        rest.send(*create, **key).json()["metadata"],
        rest.send(*commit).json()["metadata"],
    ] == first


def test_pyiceberg_lists_below_odd_namespaces(firn):
    catalog, top = firn.catalog(), unique()
    names = ["q r", "q%20r", "é/+"]
    for number, name in enumerate(names):
        catalog.create_namespace((top, name, str(number)))
    assert [catalog.list_namespaces((top, name))[0][2] for name in names] == ["0", "1", "2"]
    with pytest.raises(BadRequestError, match="clients drop it"):
        catalog.create_namespace(("..",))


def test_the_property_format_version_upgrades(firn, rest):
    reply = rest.commit(
        new_table(firn), {"action": "set-properties", "updates": {"format-version": "3"}}
    )
    assert (
        reply.json()["metadata"]["format-version"],
        "format-version" in reply.json()["metadata"]["properties"],
    ) == (3, False)


def test_the_remedy_for_a_long_partition_value_works(firn):
    table = new_table(firn, pa.schema([("city", pa.string())]))
    table.update_spec().add_identity("city").commit()
    rows = pa.table({"city": ["東" * 40]})
    with pytest.raises(OSError, match="partitioned-paths=false"):
        table.append(rows)
    set_properties(
        table,
        **{
            "write.object-storage.enabled": "true",
            "write.object-storage.partitioned-paths": "false",
        },
    )
    table.append(rows)
    assert table.scan().count() == 1
