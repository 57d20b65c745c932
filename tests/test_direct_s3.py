"""Engines that go to the store itself, and a store that is not always well."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import requests

from governance import user_with
from growth import MANUAL, storage_flags
from helpers import (
    Rest,
    append_each,
    data_files,
    failure,
    ids,
    name_of,
    new_table,
    pending_append,
    read_ids,
    s3_error,
    split,
    vended_s3,
)
from proxy import StrictStore
from tools.harness import Firn
from tools.relay import LOSE, Relay, reply

ROLE = ("--sts-role", "arn:aws:iam::000000000000:role/tables")
SIGNING = {"header.X-Iceberg-Access-Delegation": "remote-signing"}


@pytest.fixture(scope="module")
def with_role(start):
    with start("minio", MANUAL, *ROLE) as server:
        yield server


def test_vended_keys_reach_one_table_in_the_store_and_never_delete(with_role, minio):
    table, other = new_table(with_role), new_table(with_role)
    assert table.io.properties["s3.endpoint"] == minio.url
    append_each(table, range(3))
    other.append(ids(9))
    s3, own, foreign = (
        vended_s3(table),
        *(split(data_files(t)[0].file_path) for t in (table, other)),
    )
    assert s3.get_object(**own)["Body"].read(4) == b"PAR1"
    assert s3.list_objects_v2(Bucket="lake", Prefix=own["Key"])["KeyCount"] == 1
    root = own["Key"].partition("tables/")[0]
    for call, arguments in [
        (s3.delete_object, own),
        (s3.get_object, foreign),
        (s3.put_object, foreign),
        (s3.copy_object, own | {"CopySource": foreign}),
        (s3.list_objects_v2, {"Bucket": "lake", "Prefix": root}),
        (s3.put_object, {"Bucket": "lake", "Key": f"{root}catalog/x"}),
    ]:
        # A new client each time, as MinIO ends the connection after some refusals.
        assert s3_error(getattr(vended_s3(table), call.__name__), **arguments)[0] == "AccessDenied"

    name = name_of(table)
    assert with_role.maintain(name, "--grace", "0s")["compact"]["state"] == "succeeded"
    assert (read_ids(table), with_role.run("verify", name).returncode) == ([0, 1, 2], 0)
    seen = user_with(with_role, "read", name).catalog().load_table(name)
    assert read_ids(seen) == [0, 1, 2]
    assert s3_error(vended_s3(seen).put_object, **own)[0] == "AccessDenied"


def test_an_encrypted_table_passes_through_firn(with_role):
    api = with_role.s3tables()
    aes = {"sseAlgorithm": "AES256"}
    api.create_table_bucket(name="sealed", encryptionConfiguration=aes)
    catalog = with_role.catalog(warehouse="sealed")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", ids().schema)
    table.append(ids(1))
    assert (table.io.properties["s3.endpoint"], read_ids(table)) == (with_role.url, [1])


def test_without_keys_from_sts_clients_pass_through_firn(minio, tmp_path):
    with Relay(minio.url, lambda _: reply(403, "AccessDenied")) as sts:
        env = minio.env | {"AWS_ENDPOINT_URL_STS": sts.url}
        with Firn(tmp_path, *storage_flags(), *ROLE, env=env) as server:
            table = new_table(server)
            table.append(ids(1))
            assert (table.io.properties["s3.endpoint"], read_ids(table)) == (server.url, [1])
            assert "STS gave no keys" in server.log.read_text()


def sign(user, table, method, uri, **headers):
    rest = Rest(user)
    request = {
        "region": "us-east-1",
        "method": method,
        "uri": f"{user.url}/{uri.removeprefix('s3://')}",
        "headers": {name: [value] for name, value in headers.items()},
    }
    return rest.send("POST", f"{rest.path_of(table)}/sign", request)


@pytest.mark.parametrize("is_strict", [True, False], ids=["as AWS", "MinIO"])
def test_signatures_go_to_the_store_only_where_that_is_safe(minio, tmp_path, is_strict):
    with (
        StrictStore(minio.url, is_strict) as store,
        Firn(
            tmp_path,
            *storage_flags(),
            MANUAL,
            "--direct-s3",
            env=minio.env | {"AWS_ENDPOINT_URL": store.url},
        ) as server,
    ):
        table, other = new_table(server), new_table(server)
        table.append(ids(1))
        live, new = data_files(table)[0].file_path, f"{table.location()}/data/new"

        def host(method, uri, **headers):
            return re.match(
                "http://[^/]+", sign(server, table, method, uri, **headers).json()["uri"]
            )[0]

        assert host("GET", live) == store.url
        assert host("PUT", new) == (store.url if is_strict else server.url)
        assert ("only reads go straight" in server.log.read_text()) != is_strict
        assert {host("PUT", live), host("DELETE", live), host("DELETE", new)} == {server.url}
        assert host("PUT", new, **{"x-amz-copy-source": "lake/x"}) == server.url
        assert sign(server, table, "GET", f"{other.location()}/x").status_code == 403
        reader = user_with(server, "read", name_of(table))
        assert sign(reader, table, "PUT", new).status_code == 403
        signed = sign(reader, table, "GET", live).json()
        headers = {name: value for name, (value,) in signed["headers"].items()}
        assert requests.get(signed["uri"], headers=headers).content[:4] == b"PAR1"


def test_direct_access_needs_s3(start):
    with pytest.raises(RuntimeError, match="need tables on S3"):
        start("folder", "--direct-s3")


@pytest.mark.parametrize(
    "fault", [LOSE, reply(503, "SlowDown"), reply(500, "InternalError")], ids=["lost", "503", "500"]
)
def test_every_store_call_that_fails_once_is_tried_again(minio, tmp_path, fault):
    tries = Counter()

    def meddle(request):
        line = request.partition(b"\r\n")[0]
        tries[line] += 1
        return fault if tries[line] == 1 else None

    with Relay(minio.url, meddle) as store:
        env = minio.env | {"AWS_ENDPOINT_URL": store.url}
        with Firn(tmp_path, *storage_flags(), MANUAL, env=env) as server:
            for value in range(3):
                server.json("load", "a.t", "-", stdin=f"id\n{value}\n")
            table = server.catalog().load_table("a.t")
            table.append(ids(3))
            server.json("table", "alter", "a.t", "--set", "history.expire.max-snapshot-age-ms=1")
            jobs = server.maintain("a.t", "--grace", "0s")
            assert {jobs[kind]["state"] for kind in ("compact", "expire", "sweep")} == {"succeeded"}
            assert (read_ids(table), server.run("verify", "a.t").returncode) == ([0, 1, 2, 3], 0)


@pytest.mark.files_only
def test_a_rebased_commit_asks_the_store_once_for_each_file(minio, tmp_path):
    calls = []
    with Relay(minio.url, lambda request: calls.append(request.split()[:2])) as store:
        env = minio.env | {"AWS_ENDPOINT_URL": store.url}
        with Firn(tmp_path, *storage_flags(), MANUAL, env=env) as server:
            table, rest = (
                new_table(server, properties={"firn.commit.blind-appends": "true"}),
                Rest(server),
            )
            table.append(ids(0))
            bodies = [pending_append(table, ids(value)) for value in range(1, 10)]
            send = partial(rest.send, "POST", rest.path_of(table))
            calls.clear()
            with ThreadPoolExecutor(len(bodies)) as pool:
                assert all(answer.ok for answer in pool.map(send, bodies))
            theirs = re.compile(rb"\.parquet$|-m0\.avro$")
            asked = Counter(path for _, path in calls if theirs.search(path))
            assert (len(asked), set(asked.values())) == (2 * len(bodies), {1})
            assert read_ids(table.refresh()) == list(range(10))


@pytest.mark.files_only
def test_a_store_that_is_down_fails_the_commit_and_loses_nothing(minio, tmp_path):
    down = []
    with Relay(minio.url, lambda _: reply(503, "SlowDown") if down else None) as store:
        env = minio.env | {"AWS_ENDPOINT_URL": store.url}
        with Firn(tmp_path, *storage_flags(), MANUAL, env=env) as server:
            table = new_table(server)
            table.append(ids(1))
            down.append(True)
            assert "SlowDown" in failure(server, "table", "tag", name_of(table), "v1")
            down.clear()
            assert (read_ids(table), list(table.refs())) == ([1], ["main"])
