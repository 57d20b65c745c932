"""Replicas in another bucket and on another server, with PyIceberg as the judge."""

import shutil

import pyarrow.parquet as pq
import pytest
from pyiceberg.exceptions import BadRequestError
from pyiceberg.types import StringType

from governance import flip_byte, load, new_user, send
from growth import (
    MANUAL,
    add_peer,
    catch_up,
    delete_sqlite,
    new_bucket,
    offline_json,
    replication_of,
    rows_by_snapshot,
    storage_flags,
)
from helpers import (
    append_each,
    data_files,
    failure,
    ids,
    name_of,
    new_table,
    read_ids,
    s3_error,
    set_properties,
    split,
)
from proxy import Gate
from tools.harness import Firn, wait_for

EXPIRE_ALL = ("--set", "history.expire.max-snapshot-age-ms=1")


@pytest.fixture(scope="module")
def far(start):
    with start("minio", MANUAL) as server:
        yield server


class Target:
    def __init__(self, source, server):
        self.server, self.bucket = server, new_bucket(server)
        self.flags = ("--bucket", self.bucket)
        self.name = self.bucket if server is source else f"{add_peer(source, server)}/{self.bucket}"

    def load(self, name):
        return self.server.catalog(warehouse=self.bucket).load_table(name)


@pytest.fixture(params=["bucket", "peer"])
def target(request, firn):
    return Target(firn, firn if request.param == "bucket" else request.getfixturevalue("far"))


def replicate(firn, target, table):
    firn.json("replica", "add", name_of(table), "--to", target.name)
    catch_up(firn, name_of(table))
    return target.load(table.name())


def test_a_change_of_the_replica_during_a_copy_is_no_failure(minio, tmp_path):
    with (
        Gate(minio.url, None) as gate,
        Firn(tmp_path, *storage_flags(), env=minio.env | {"AWS_ENDPOINT_URL": gate.url}) as server,
    ):
        table, target = new_table(server), Target(server, server)
        replica = replicate(server, target, table)
        gate.marker = f"PUT /{replica.location().removeprefix('s3://')}/data/".encode()
        append_each(table, [1])
        assert gate.reached.wait(60)
        retention = "history.expire.min-snapshots-to-keep=5"
        server.json("table", "alter", name_of(table), *target.flags, "--set", retention)
        gate.opened.set()
        catch_up(server, name_of(table))
        assert read_ids(replica.refresh()) == [1]
        page = send(server, "GET", "/metrics").text
        assert 'kind="replicate",outcome="succeeded"' in page
        assert 'kind="replicate",outcome="failed"' not in page


def test_a_replica_is_backfilled_and_kept_up(firn, target):
    table = new_table(firn)
    name = name_of(table)
    append_each(table, range(3))
    firn.json("table", "tag", name, "v1")
    firn.json("table", "branch", name, "audit")
    replica = replicate(firn, target, table)
    assert rows_by_snapshot(replica) == rows_by_snapshot(table)

    table.refresh().append(ids(7), branch="audit")
    firn.json("load", name, "-", "--mode", "upsert", "--key", "id", stdin="id\n1\n4\n")
    firn.maintain(name)
    table.refresh().update_schema().add_column("note", StringType()).commit()
    firn.json("table", "tag", name, "v1", "--drop")
    set_properties(table, owner="sales")
    assert catch_up(firn, name)[0]["lag_ms"] == 0
    replica.refresh()
    assert rows_by_snapshot(replica) == rows_by_snapshot(table)
    for fact in (lambda t: t.refs(), lambda t: t.schema(), lambda t: t.history()):
        assert fact(replica) == fact(table)
    assert replica.properties["owner"] == "sales"
    assert all(each.file_path.startswith(replica.location()) for each in data_files(replica))
    checked = target.server.json("verify", name, *target.flags)
    assert checked["details"]["files_without_checksum"] == 0
    assert target.server.json("status", name, *target.flags)["replica_of"].startswith("arn:")


def test_a_replica_is_read_only_until_it_is_promoted(firn, target):
    table = new_table(firn)
    table.append(ids(1))
    name, replica = name_of(table), replicate(firn, target, table)
    with pytest.raises(BadRequestError, match="promote"):
        set_properties(replica, a="b")
    assert "replica" in failure(target.server, "delete", name, "--where", "id = 1", *target.flags)
    assert "replica" in failure(target.server, "load", name, "-", *target.flags, stdin="id\n5\n")
    live = split(data_files(replica)[0].file_path)
    assert s3_error(target.server.s3().delete_object, **live)[0] == "AccessDenied"

    target.server.json("replica", "promote", name, *target.flags)
    replica.refresh().append(ids(2))
    table.append(ids(3))
    assert "promoted" in replication_of(firn, name, "failed")[0]["error"]
    assert target.server.maintain(name, *target.flags)["compact"]["state"] == "succeeded"
    assert (read_ids(replica), read_ids(table)) == ([1, 2], [1, 3])
    firn.json("replica", "remove", name, "--from", target.name)
    assert firn.json("status", name)["replication"] == []


def test_each_side_has_its_own_retention(firn, target):
    table = new_table(firn)
    append_each(table, range(3))
    name, replica = name_of(table), replicate(firn, target, table)
    history = rows_by_snapshot(table)
    firn.json("table", "alter", name, *EXPIRE_ALL)
    firn.maintain(name, "--only", "compact")
    catch_up(firn, name)
    firn.maintain(name, "--grace", "0s")
    catch_up(firn, name)
    target.server.maintain(name, "--grace", "0s", *target.flags)
    assert len(table.refresh().snapshots()) == 1
    assert history.items() < rows_by_snapshot(replica.refresh()).items()

    set_properties(table, **{"history.expire.max-snapshot-age-ms": "99999999"})
    table.append(ids(3))
    catch_up(firn, name)
    target.server.json("table", "alter", name, *EXPIRE_ALL, *target.flags)
    target.server.maintain(name, "--grace", "0s", *target.flags)
    table.append(ids(4))
    catch_up(firn, name)
    assert (read_ids(replica), len(replica.snapshots())) == ([0, 1, 2, 3, 4], 2)

    # Back to a snapshot that the replica has let go, with its files.
    firn.json("table", "rollback", name, str(table.snapshots()[0].snapshot_id))
    catch_up(firn, name)
    assert read_ids(replica) == [0, 1, 2]
    assert target.server.run("verify", name, *target.flags).returncode == 0


def test_the_s3tables_calls(firn):
    api, source, copy = firn.s3tables(), new_bucket(firn), new_bucket(firn)
    arn, copy_arn = (f"arn:aws:s3tables:us-east-1:000000000000:bucket/{b}" for b in (source, copy))
    bucket = {"tableBucketARN": arn}

    def rule(*arns):
        rules = [{"destinations": [{"destinationTableBucketARN": each} for each in arns]}]
        return {"configuration": {"role": "arn:aws:iam::000000000000:role/r", "rules": rules}}

    put, get = api.put_table_bucket_replication, api.get_table_bucket_replication
    assert s3_error(get, **bucket)[0] == "NotFoundException"
    for arns in ([], [arn], [copy_arn] * 2, ["lake"], [copy_arn.replace("us-east-1", "nowhere")]):
        assert s3_error(put, **bucket, **rule(*arns))[0] == "BadRequestException", arns
    load(firn, "n.before", "id\n1\n", "--bucket", source)
    token = put(**bucket, **rule(copy_arn))["versionToken"]
    assert get(**bucket)["configuration"] == rule(copy_arn)["configuration"]
    assert s3_error(put, **bucket, **rule(copy_arn))[0] == "BadRequestException"
    assert s3_error(put, **bucket, **rule(copy_arn), versionToken="x")[0] == "ConflictException"
    load(firn, "n.after", "id\n2\n", "--bucket", source)

    for name in ("before", "after"):
        catch_up(firn, f"n.{name}", "--bucket", source)
    table = api.get_table(**bucket, namespace="n", name="after")
    (status,) = api.get_table_replication_status(tableArn=table["tableARN"])["destinations"]
    assert status["replicationStatus"] == "completed"
    assert status["lastSuccessfulReplicatedUpdate"]["metadataLocation"] == table["metadataLocation"]
    replica = {"tableArn": status["destinationTableArn"]}
    shown = api.get_table(**replica)["managedTableInformation"]["replicationInformation"]
    assert shown["sourceTableARN"] == table["tableARN"]

    api.delete_table_bucket_replication(**bucket, versionToken=token)
    assert firn.rows("FROM n.before UNION FROM n.after ORDER BY id", "--bucket", copy) == [
        (1,),
        (2,),
    ]
    api.disassociate_table_replication(**replica)
    load(firn, "n.after", "id\n3\n", "--bucket", copy)


def test_a_name_that_is_taken_is_left_alone(firn, target):
    name = load(firn)
    load(target.server, name, "id\n9\n", *target.flags)
    firn.json("replica", "add", name, "--to", target.name)
    assert "another table named" in replication_of(firn, name, "failed")[0]["error"]
    assert "another table named" in firn.run("status", name).stdout
    assert read_ids(target.load(name)) == [9]
    target.server.catalog(warehouse=target.bucket).drop_table(name)
    catch_up(firn, name)
    assert read_ids(target.load(name)) == [1, 2, 3, 4]


def test_damage_is_not_copied(firn, target):
    table = new_table(firn)
    table.append(ids(1))
    path = firn.local_path(data_files(table)[0].file_path)
    flip_byte(path)
    firn.json("replica", "add", name_of(table), "--to", target.name)
    assert path.name in replication_of(firn, name_of(table), "failed")[0]["error"]
    flip_byte(path)
    catch_up(firn, name_of(table))
    assert read_ids(target.load(table.name())) == [1]


def test_while_the_peer_is_down_the_lag_grows_and_expiry_waits(firn, start):
    with start("folder", MANUAL) as peer:
        target, table = Target(firn, peer), new_table(firn)
        table.append(ids(0))
        name, replica = name_of(table), replicate(firn, target, table)
        peer.kill()
        append_each(table, (1, 2))
        history = rows_by_snapshot(table)
        firn.json("table", "alter", name, *EXPIRE_ALL)
        firn.maintain(name, "--only", "expire")
        wait_for(lambda: replication_of(firn, name, "failed")[0]["lag_ms"] > 500, "lag")
        peer.start()
        catch_up(firn, name)
        assert rows_by_snapshot(replica.refresh()) == history


def test_peers_need_good_keys_and_an_admin(firn, far):
    add = ("peer", "add", "eu", far.url, "--access-key", "a", "--secret-key", "b")
    assert "refused the keys" in failure(firn, *add)
    assert "https://" in failure(firn, *add[:3], "ftp://127.0.0.1", *add[4:])
    name, bucket, weak = load(firn), new_bucket(far), new_user(far)
    assert "firn peer add" in failure(firn, "replica", "add", name, "--to", f"eu/{bucket}")
    peer = add_peer(firn, weak)
    assert weak.keys["FIRN_SECRET_KEY"] not in firn.run("peer", "list", "--json").stdout

    owner = new_user(firn)
    firn.json("grant", owner.name, "admin", name)
    for place in (f"{peer}/{bucket}", new_bucket(firn)):
        assert "is denied" in failure(owner, "replica", "add", name, "--to", place)
    firn.json("replica", "add", name, "--to", f"{peer}/{bucket}")
    assert "is denied" in replication_of(firn, name, "failed")[0]["error"]
    far.json("grant", weak.name, "admin", "--bucket", bucket)
    catch_up(firn, name)
    far.json("user", "remove", weak.name)
    load(firn, name)
    parts = replication_of(firn, name, "failed")[0]["error_parts"]
    assert "firn peer add" in [part.get("command") for part in parts]


def test_a_name_that_is_used_again_is_not_taken_for_the_same_file(firn, target):
    table = new_table(firn)
    name, uri = name_of(table), f"{table.location()}/data/daily.parquet"

    def add(value):
        with table.io.new_output(uri).create() as out:
            pq.write_table(ids(value), out)
        table.refresh().add_files([uri])

    add(1)
    replicate(firn, target, table)
    firn.json("delete", name, "--where", "id = 1")
    catch_up(firn, name)
    firn.json("table", "alter", name, *EXPIRE_ALL)
    firn.maintain(name, "--grace", "0s")
    add(2)
    replication_of(firn, name, "failed")
    target.server.json("table", "alter", name, *EXPIRE_ALL, *target.flags)
    target.server.maintain(name, "--only", "expire", *target.flags)
    catch_up(firn, name)
    assert read_ids(target.load(name)) == [2]


def test_putting_the_rule_again_replaces_a_lost_replica(firn, target):
    table = new_table(firn)
    append_each(table, [1])
    replicate(firn, target, table)
    target.server.catalog(warehouse=target.bucket).purge_table(table.name())
    replicate(firn, target, table)
    assert read_ids(target.load(table.name())) == [1]


def test_a_tables_first_rule_keeps_its_buckets_destinations(start):
    with start() as server:
        name, first, second = load(server), new_bucket(server), new_bucket(server)
        server.json("replica", "add", "--to", first)
        assert len(server.json("replica", "add", name, "--to", second)["destinations"]) == 2


@pytest.mark.own_database
def test_replicas_stay_known_through_a_rename_a_recovery_and_a_restore(start, far, tmp_path):
    with start("folder", MANUAL) as source:
        target, table = Target(source, far), new_table(source)
        first, name = name_of(table), name_of(table) + "2"
        append_each(table, [1])
        replicate(source, target, table)
        table = source.catalog().rename_table(first, name)
        source.stop()
        delete_sqlite(source)
        offline_json(source, "recover")
        source.start()
        plan = source.json("erase", name, "--where", "id = 1", "--dry-run")
        assert [each["role"] for each in plan["tables"]] == ["table", "replica"]
        keys = dict(zip(("--access-key", "--secret-key"), far.keys.values(), strict=True))
        source.json(
            "peer", "add", target.name.partition("/")[0], far.url, *map("=".join, keys.items())
        )
        source.stop()
        shutil.copytree(source.data, tmp_path / "backup")
        source.start()
        append_each(table.refresh(), [2])
        catch_up(source, name)
        assert read_ids(target.load(first)) == [1, 2]

        source.stop()
        shutil.rmtree(source.data)
        shutil.move(tmp_path / "backup", source.data)
        source.start()
        append_each(table.refresh(), [10, 11])
        wait_for(lambda: "its source lacks" in source.run("status", name).stdout, "the refusal")
        assert read_ids(target.load(first)) == [1, 2]
