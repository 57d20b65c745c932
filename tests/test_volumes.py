"""Volumes through the commands, S3, the API and MCP, with no mount."""

import base64
import io
import json

import pytest
from boto3.s3.transfer import TransferConfig

from governance import audit, call_tool, new_user, send, user_with
from helpers import failure, s3_error, unique
from volumes import MB, Volume, noise

pytestmark = pytest.mark.xdist_group("volumes")


def test_s3_clients_work_in_a_volume(each_store):
    volume = Volume(each_store)
    s3, big = volume.s3, noise(11 * MB)
    s3.put_object(**volume.at("a/page"), Body=b"<p>", ContentType="text/html", Metadata={"k": "v"})
    s3.upload_fileobj(
        io.BytesIO(big), *volume.at("big").values(), Config=TransferConfig(5 * MB, 2, 5 * MB)
    )
    s3.copy_object(**volume.at("copy"), CopySource=volume.at("a/page"))
    head = s3.head_object(**volume.at("copy"))
    assert (head["ContentType"], head["Metadata"]) == ("text/html", {"k": "v"})
    assert volume.get("big") == big
    assert volume.objects() == {"a/page": 3, "big": len(big), "copy": 3}
    assert volume.usage() == (3, len(big) + 6)

    assert s3_error(s3.put_object, **volume.at("copy"), IfNoneMatch="*")[0] == "PreconditionFailed"
    s3.put_object(**volume.at("copy"), Body=b"longer", IfMatch=head["ETag"])
    bucket, prefix = volume.at("").values()
    upload = s3.create_multipart_upload(**volume.at("later"))["UploadId"]
    (listed,) = s3.list_multipart_uploads(Bucket=bucket, Prefix=prefix)["Uploads"]
    assert listed["Key"] == prefix + "later"
    s3.abort_multipart_upload(**volume.at("later"), UploadId=upload)
    keys = [{"Key": prefix + name} for name in ("a/page", "big", "missing")]
    assert "Errors" not in s3.delete_objects(Bucket=bucket, Delete={"Objects": keys})
    assert (volume.objects(), volume.usage()) == ({"copy": 6}, (1, 6))


def test_grants_hold_at_every_door(firn):
    volume = Volume(firn)
    sibling = Volume(firn, name=volume.name + "-2")
    volume.put("a", b"mine")
    sibling.put("a", b"not theirs")
    reader = user_with(firn, "read", "--volume", volume.name)
    writer = user_with(firn, "write", "--volume", volume.name)
    tables_only = user_with(firn, "admin", "--bucket", "default")

    assert reader.s3().get_object(**volume.at("a"))["Body"].read() == b"mine"
    writer.s3().put_object(**volume.at("b"), Body=b"x")
    for call, arguments in [
        (reader.s3().put_object, volume.at("c")),
        (reader.s3().delete_object, volume.at("a")),
        (writer.s3().get_object, sibling.at("a")),
        (writer.s3().copy_object, volume.at("c") | {"CopySource": sibling.at("a")}),
        (tables_only.s3().get_object, volume.at("a")),
    ]:
        assert s3_error(call, **arguments)[0] == "AccessDenied"
    bucket, prefix = volume.at("").values()
    listed = reader.s3().list_objects_v2(Bucket=bucket, Prefix=prefix.removesuffix("/"))
    assert [each["Key"] for each in listed["Contents"]] == [prefix + "a", prefix + "b"]
    assert [each["name"] for each in reader.json("volume", "list")["volumes"]] == [volume.name]
    assert "is denied" in failure(writer, "volume", "set", volume.name, "--quota", "1GB")
    assert not firn.json("access", "explain", reader.name, "write", "--volume", volume.name)[
        "allowed"
    ]
    assert f"volume {volume.name}" in firn.run("access", "list", reader.name).stdout

    records = audit(firn, f"name = 'volumes/{volume.name}'")
    assert {(each["principal"], each["action"], each["outcome"]) for each in records} >= {
        ("root", "firn:CreateVolume", "done"),
        ("root", "firn:Grant", "done"),
        (reader.name, "firn:ReadVolume", "done"),
        (reader.name, "firn:WriteVolume", "denied"),
        (writer.name, "firn:WriteVolume", "done"),
    }
    firn.json("revoke", reader.name, "--volume", volume.name)
    assert s3_error(reader.s3().get_object, **volume.at("a"))[0] == "AccessDenied"


def test_a_name_that_is_used_again_inherits_nothing(each_store):
    volume = Volume(each_store)
    volume.put("deep/down/a", b"old")
    upload = volume.s3.create_multipart_upload(**volume.at("b"))["UploadId"]
    user = user_with(each_store, "read", "--volume", volume.name)
    assert "exists already" in failure(each_store, "volume", "create", volume.name)
    assert "--force" in failure(each_store, "volume", "delete", volume.name)
    each_store.json("volume", "delete", volume.name, "--force")
    assert "firn volume create" in s3_error(volume.s3.put_object, **volume.at("a"))[1]

    again = Volume(each_store, name=volume.name)
    assert (again.objects(), again.usage()) == ({}, (0, 0))
    assert s3_error(again.s3.list_parts, **again.at("b"), UploadId=upload)[0] == "NoSuchUpload"
    assert user.json("volume", "list") == {"volumes": []}
    each_store.json("volume", "delete", volume.name)


def test_the_quota_counts_what_is_replaced_and_what_came_past_firn(each_store, minio):
    volume = Volume(each_store, "--quota", "1000")
    volume.put("a", bytes(900))
    volume.put("a", bytes(1000))
    code, message = s3_error(volume.s3.put_object, **volume.at("b"), Body=b"x")
    assert (code, "--quota" in message) == ("QuotaExceeded", True)
    part = volume.at("b") | {"PartNumber": 1, "Body": b"x"}
    part["UploadId"] = volume.s3.create_multipart_upload(**volume.at("b"))["UploadId"]
    assert s3_error(volume.s3.upload_part, **part)[0] == "QuotaExceeded"

    volume.put_straight(minio, "a", bytes(10))
    volume.put_straight(minio, "d/e", bytes(5))
    counted = each_store.json("volume", "set", volume.name, "--recount")
    assert (counted["files"], counted["bytes"], counted["quota_bytes"]) == (2, 15, 1000)
    assert each_store.json("volume", "set", volume.name, "--quota", "none")["quota_bytes"] is None
    volume.put("b", bytes(2000))


def test_objects_that_are_there_already_are_taken_only_when_asked(each_store, minio):
    volume = Volume(each_store)
    each_store.json("volume", "delete", volume.name)
    volume.put_straight(minio, "found/here", b"abc")
    assert "--adopt" in failure(each_store, "volume", "create", volume.name)
    assert Volume(each_store, "--adopt", name=volume.name).usage() == (1, 3)


def test_bad_names_and_paths_are_refused(firn):
    for name in ("Upper", "a/b", "..", "x" * 64, "0b0e6f0c-9e0d-4c0e-8a55-1c1f3f6f7a10"):
        assert "lower-case" in failure(firn, "volume", "create", name)
    volume = Volume(firn)
    for path in ("../other/x", "a//b", "/a", "a/.", "a\n", "x" * 256, "d/" * 600 + "x", "d/", ""):
        reply = send(firn, "PUT", volume.api + "/content", params={"path": path}, data=b"x")
        assert reply.status_code == 400, path
    assert volume.objects() == {}
    stranger = new_user(firn)
    for name in (volume.name, unique()):
        assert send(stranger, "GET", f"/api/v1/volumes/{name}").status_code == 403


def test_a_server_that_encrypts_says_that_volumes_are_plain(start, tmp_path):
    with start("folder", "--encryption-key", tmp_path / "key") as server:
        assert "--unencrypted" in failure(server, "volume", "create", "plain")
        volume = Volume(server, "--unencrypted")
        volume.put("a", b"readable")
        assert (
            server.local_path(volume.location + "a").read_bytes() == volume.get("a") == b"readable"
        )


def test_an_agent_lists_reads_and_writes(each_store):
    volume = Volume(each_store)

    def tool(name, **arguments):
        failed, text = call_tool(each_store, name, volume=volume.name, **arguments)
        return text if failed else json.loads(text)

    first = tool("write_file", path="notes/é.md", content="aé€", replaces="")
    assert volume.get("notes/é.md") == "aé€".encode()
    piece = tool("read_file", path="/notes/é.md", length=4)
    assert (piece["content"], piece["next_offset"]) == ("aé", 3)
    assert tool("read_file", path="notes/é.md", offset=3)["content"] == "€"
    assert (
        tool("write_file", path="notes/é.md", content="b", replaces=first["version"])["size"] == 1
    )
    assert "someone else" in tool(
        "write_file", path="notes/é.md", content="c", replaces=first["version"]
    )
    assert "is a folder" in tool("write_file", path="notes", content="")

    binary = base64.b64encode(b"\0\xff").decode()
    for name in ("notes.bin", "z"):
        tool("write_file", path=name, content=binary, encoding="base64")
    assert tool("read_file", path="z")["content"] == binary
    names, after = [], ""
    while after is not None:
        page = tool("list_files", limit=1, after=after)
        names += [(each["name"], each["kind"]) for each in page["entries"]]
        after = page.get("next_after")
    assert names == [("notes.bin", "file"), ("notes", "folder"), ("z", "file")]
    assert "has no" in tool("list_files", path="missing")
