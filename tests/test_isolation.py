"""A writer of one table gains nothing on another."""

import json
import uuid
from types import SimpleNamespace

import pytest
import requests
from pyiceberg.exceptions import BadRequestError, ForbiddenError

from crafted import commit_file, commit_list, write_avro
from governance import audit, call_tool, user_with
from helpers import (
    ID_SCHEMA,
    IDS,
    Rest,
    data_files,
    failure,
    ids,
    new_table,
    read_avro,
    read_bytes,
    read_ids,
    refusal,
    s3_error,
    split,
    stored,
    unique,
    vended_s3,
    write_bytes,
)


@pytest.fixture
def two(each_store):
    """The writer has a namespace with the table `own`. Afterwards `other` must be as it was."""
    server, own, other = each_store, new_table(each_store), new_table(each_store)
    own.append(ids(1))
    other.append(ids(777))
    space = own.name()[0]
    writer = user_with(server, "write", "--namespace", space)
    before = stored(server, other)
    yield SimpleNamespace(
        server=server,
        writer=writer,
        rest=Rest(writer),
        space=space,
        own=writer.catalog().load_table(own.name()),
        other=other,
        file=data_files(other)[0],
    )
    for _, name in writer.catalog().list_tables(space):
        assert "777" not in writer.run("sql", f"SELECT id FROM {space}.{name}").stdout
        writer.run("maintain", f"{space}.{name}", "--grace", "0s")
    assert stored(server, other) == before


def test_by_naming_its_files_in_a_manifest(two):
    own, other, rest = two.own, two.other, two.rest
    their_list = other.current_snapshot().manifest_list
    header, manifests = read_avro(other, their_list)
    _, mine = read_avro(own, own.current_snapshot().manifest_list)
    climbing = two.file.file_path.replace(
        other.location(), f"{own.location()}/../{other.location()[-36:]}"
    )
    size = {"file_size_in_bytes": two.file.file_size_in_bytes}
    statistics = {
        "snapshot-id": own.current_snapshot().snapshot_id,
        "statistics-path": two.file.file_path,
    }
    for reply in (
        commit_file(rest, own, size | {"file_path": two.file.file_path}),
        commit_file(rest, own, size | {"file_path": climbing}),
        commit_file(rest, own, size | {"file_path": two.file.file_path.replace("s3:", "s3a:")}),
        commit_list(rest, own, their_list),
        commit_list(rest, own, write_avro(own, header, mine + manifests)[0]),
        rest.commit(
            own,
            {
                "action": "set-partition-statistics",
                "partition-statistics": statistics | {"file-size-in-bytes": 1},
            },
        ),
    ):
        status, message = refusal(reply)
        assert status == 400
        assert "outside the table's location" in message or "'..'" in message


def test_by_naming_its_file_as_one_outside_the_storage(two):
    path = two.server.local_path(two.file.file_path)
    assert commit_file(two.rest, two.own, {"file_path": f"file://{path}"}).ok
    assert "outside the table's location" in failure(two.writer, "sql", f"FROM {two.space}.t")


def test_by_registering_its_metadata(two):
    catalog, own, other = two.writer.catalog(), two.own, two.other
    copy = f"{own.location()}/metadata/{uuid.uuid4()}.metadata.json"
    text = json.loads(read_bytes(other, other.metadata_location))
    text |= {"location": own.location(), "table-uuid": str(own.metadata.table_uuid)}
    write_bytes(own, copy, json.dumps(text).encode())
    for location in (other.metadata_location, copy):
        body = {"name": "t", "metadata-location": location, "overwrite": True}
        assert refusal(two.rest.send("POST", f"namespaces/{two.space}/register", body))[0] == 400

    for leave in (None, "unregister"):
        if leave:
            assert Rest(two.server).send("POST", f"{two.rest.path_of(other)}/{leave}").ok
        with pytest.raises(ForbiddenError) as raised:
            catalog.register_table((two.space, "stolen"), other.metadata_location)
        assert other.name()[0] not in str(raised.value)


def test_by_making_its_namespace_again_after_a_drop(two):
    root, (space, name) = two.server.catalog(), two.other.name()
    root.drop_table((space, name))
    root.drop_namespace(space)
    root.create_namespace(space)
    two.server.json("grant", two.writer.name, "admin", "--namespace", space)
    assert "denied" in failure(two.writer, "table", "undrop", f"{space}.{name}")
    assert s3_error(two.writer.s3().get_object, **split(two.file.file_path))[0] == "AccessDenied"


def test_by_setting_a_location(two):
    catalog, there = two.writer.catalog(), two.other.location()
    for update in (
        {"action": "set-location", "location": there},
        {"action": "set-properties", "updates": {"write.data.path": f"{there}/data"}},
    ):
        assert refusal(two.rest.commit(two.own, update))[0] == 400
    with pytest.raises(BadRequestError):
        catalog.create_table((two.space, "a"), IDS, properties={"write.metadata.path": there})
    made = catalog.create_table((two.space, "b"), IDS, location=there)
    assert made.location() != there
    assert s3_error(vended_s3(made).get_object, **split(two.file.file_path))[0] == "AccessDenied"


def test_by_creating_a_table_in_its_folder(two):
    tables, space = two.server.s3tables(), two.other.name()[0]
    empty = {
        "tableBucketARN": "arn:aws:s3tables:us-east-1:000000000000:bucket/default",
        "namespace": space,
        "name": "empty",
    }
    tables.create_table(**empty, format="ICEBERG")
    snapshot = two.own.current_snapshot().model_dump(mode="json")
    for there in (two.other.location(), tables.get_table(**empty)["warehouseLocation"]):
        updates = [
            {"action": "add-schema", "schema": ID_SCHEMA},
            {"action": "set-location", "location": there},
            {"action": "add-snapshot", "snapshot": snapshot},
        ]
        body = {"requirements": [{"type": "assert-create"}], "updates": updates}
        assert refusal(two.rest.send("POST", f"namespaces/{two.space}/tables/new", body))[0] == 403


def test_by_a_transaction_or_a_rename(two):
    update = {"updates": [{"action": "set-properties", "updates": {"a": "b"}}]}
    names = [{"namespace": [each.name()[0]], "name": "t"} for each in (two.own, two.other)]
    changes = [update | {"identifier": name} for name in names]
    assert (
        two.rest.send("POST", "transactions/commit", {"table-changes": changes}).status_code == 403
    )
    assert "a" not in two.own.refresh().properties

    catalog = two.writer.catalog()
    with pytest.raises(ForbiddenError):
        catalog.rename_table(two.other.name(), (two.space, "stolen"))
    home = new_table(two.server).name()[0]
    two.server.json("grant", two.writer.name, "admin", "--namespace", home)
    with pytest.raises(ForbiddenError, match="would add to the caller's rights"):
        catalog.rename_table(two.own.name(), (home, "mine"))


def test_by_renaming_through_another_bucket(two):
    bucket, space = unique(), two.other.name()[0]
    two.server.s3tables().create_table_bucket(name=bucket)
    two.server.catalog(warehouse=bucket).create_namespace(space)
    two.server.json("grant", two.writer.name, "write", "--bucket", bucket)
    failed, text = call_tool(
        two.writer, "rename_table", table=f"{two.space}.t", to=f"{bucket}.{space}.planted"
    )
    assert failed
    assert "another bucket" in text


def test_by_copying_listing_or_deleting_an_object(two):
    theirs, mine = split(two.file.file_path), split(f"{two.own.location()}/data/copy")
    tables = split(two.own.location())["Key"][:-36]
    for s3 in (two.writer.s3(), vended_s3(two.own)):
        upload = mine | {
            "UploadId": s3.create_multipart_upload(**mine)["UploadId"],
            "PartNumber": 1,
        }
        for call, arguments in (
            (s3.get_object, theirs),
            (s3.copy_object, mine | {"CopySource": theirs}),
            (s3.upload_part_copy, upload | {"CopySource": theirs}),
            (
                s3.copy_object,
                split(f"{two.other.location()}/x")
                | {"CopySource": split(two.own.metadata_location)},
            ),
            (s3.delete_object, theirs),
            (s3.list_objects_v2, {"Bucket": mine["Bucket"], "Prefix": tables}),
            (
                s3.list_objects_v2,
                {"Bucket": mine["Bucket"], "Prefix": tables + two.other.location()[-36]},
            ),
            (s3.list_multipart_uploads, {"Bucket": mine["Bucket"]}),
        ):
            assert s3_error(call, **arguments)[0] == "AccessDenied"
        climbing = f"{mine['Key']}/../../../{theirs['Key'].removeprefix(tables)}"
        assert (
            s3_error(s3.copy_object, **mine, CopySource=theirs | {"Key": climbing})[0]
            == "InvalidArgument"
        )


def test_by_asking_for_a_signature(two):
    def sign(table, method, uri, **headers):
        body = {
            "region": "us-east-1",
            "method": method,
            "uri": uri,
            "headers": {k: [v] for k, v in headers.items()},
        }
        return two.rest.send("POST", f"{two.rest.path_of(table)}/sign", body)

    def send_signed(method, uri, **headers):
        signed = sign(two.own, method, uri, **headers).json()["headers"]
        return requests.request(method, uri, headers=headers | {k: v[0] for k, v in signed.items()})

    def url_of(uri):
        return uri.replace("s3:/", two.server.url)

    theirs = url_of(two.file.file_path)
    assert send_signed("GET", url_of(two.own.metadata_location)).ok
    assert [sign(table, "GET", theirs).status_code for table in (two.own, two.other)] == [403, 403]
    source = {"x-amz-copy-source": two.file.file_path.removeprefix("s3://")}
    assert send_signed("PUT", url_of(f"{two.own.location()}/copy"), **source).status_code == 403
    assert (
        send_signed("GET", url_of(f"s3://{split(two.file.file_path)['Bucket']}")).status_code == 403
    )
    assert read_ids(two.other) == [777]
    denied = audit(two.server, f"principal = '{two.writer.name}' AND outcome = 'denied'")
    assert [each["namespace"] for each in denied] == [two.other.name()[0]] * 3 + [None]
