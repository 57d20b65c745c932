"""The S3 endpoint, with real clients, on both stores."""

import base64
import hashlib
import random
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from io import BytesIO

import pyarrow.fs
import pytest
import requests

from helpers import (
    append_each,
    data_files,
    name_of,
    new_table,
    read_ids,
    s3_error,
    split,
    vended_s3,
)
from tools.harness import ACCESS_KEY, SECRET_KEY, s3_client, wait_for

MB = 1 << 20


class Place:
    """A table's folder, as its vended keys see it."""

    def __init__(self, server):
        self.table = new_table(server)
        self.s3 = vended_s3(self.table)
        self.bucket, self.root = split(self.table.location() + "/data/").values()

    def at(self, name):
        return {"Bucket": self.bucket, "Key": self.root + name}

    def put(self, name, body=b"x", **options):
        return self.s3.put_object(**self.at(name), Body=body, **options)

    def get(self, name, **options):
        return self.s3.get_object(**self.at(name), **options)["Body"].read()

    def names(self):
        listed = self.s3.list_objects_v2(Bucket=self.bucket, Prefix=self.root).get("Contents", [])
        return [item["Key"].removeprefix(self.root) for item in listed]


@pytest.fixture
def place(each_store):
    return Place(each_store)


def b64(data):
    return base64.b64encode(data).decode()


def crc32(data):
    return b64(zlib.crc32(data).to_bytes(4))


@pytest.mark.parametrize("size", [0, 1024, 20 * MB])
def test_boto3_and_pyarrow_round_trip_at_their_defaults(each_store, place, size):
    data = random.Random(size).randbytes(size)
    arrow = pyarrow.fs.S3FileSystem(
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        endpoint_override=each_store.url,
        region="us-east-1",
    )
    assert place.put("put", data)["ETag"] == f'"{hashlib.md5(data).hexdigest()}"'
    place.s3.upload_fileobj(BytesIO(data), **place.at("managed"))
    with arrow.open_output_stream(f"{place.bucket}/{place.root}arrow") as stream:
        stream.write(data)
    for name in ("put", "managed", "arrow"):
        assert place.s3.head_object(**place.at(name))["ContentLength"] == size
        assert place.get(name) == data
        assert arrow.open_input_file(f"{place.bucket}/{place.root}{name}").read() == data
    arrow.delete_file(f"{place.bucket}/{place.root}arrow")
    assert place.names() == ["", "managed", "put"]  # PyArrow marks the folder.


def test_checksums_and_metadata_are_recorded(place):
    data = b"123456789"
    sha256 = b64(hashlib.sha256(data).digest())
    place.put("a", data, ChecksumAlgorithm="SHA256", ContentType="text/csv", Metadata={"by": "me"})
    head = place.s3.head_object(**place.at("a"), ChecksumMode="ENABLED")
    assert (head["ChecksumSHA256"], head["ContentType"], head["Metadata"]) == (
        sha256,
        "text/csv",
        {"by": "me"},
    )
    # The check values of the two CRCs, from the catalogue of CRC algorithms.
    crc64 = b64(bytes.fromhex("ae8b14860a799888"))
    place.put("b", data, ChecksumCRC32C=b64(bytes.fromhex("e3069283")))
    place.put("c", data, ChecksumCRC64NVME=crc64)
    place.s3.copy_object(**place.at("d"), CopySource=place.at("a"))
    copy = place.s3.head_object(**place.at("d"), ChecksumMode="ENABLED")
    assert (copy["ChecksumCRC64NVME"], copy["Metadata"], place.get("d")) == (
        crc64,
        {"by": "me"},
        data,
    )
    for wrong in (
        {"ChecksumCRC32": crc32(b"")},
        {"ChecksumSHA1": b64(bytes(20))},
        {"ContentMD5": b64(bytes(16))},
    ):
        assert s3_error(place.put, name="e", body=data, **wrong)[0] == "BadDigest"
    assert place.names() == ["a", "b", "c", "d"]


def test_ranges_and_conditions(place):
    etag = place.put("a", b"0123456789", IfNoneMatch="*")["ETag"]
    for asked, expected in (
        ("2-4", b"234"),
        ("7-", b"789"),
        ("-2", b"89"),
        ("8-99", b"89"),
        ("-99", b"0123456789"),
    ):
        assert place.get("a", Range=f"bytes={asked}") == expected
    assert s3_error(place.get, name="a", Range="bytes=10-")[0] == "InvalidRange"
    assert s3_error(place.get, name="b")[0] == "NoSuchKey"

    hour = timedelta(hours=1)
    assert place.get("a", IfMatch=etag, IfModifiedSince=datetime.now(UTC) - hour) == b"0123456789"
    assert s3_error(place.get, name="a", IfNoneMatch=etag)[0] == "304"
    assert s3_error(place.get, name="a", IfModifiedSince=datetime.now(UTC) + hour)[0] == "304"
    for call, condition in (
        (place.get, {"IfMatch": '"other"'}),
        (place.get, {"IfUnmodifiedSince": datetime.now(UTC) - hour}),
        (place.put, {"IfNoneMatch": "*"}),
        (place.put, {"IfMatch": '"other"'}),
    ):
        assert s3_error(call, name="a", **condition)[0] == "PreconditionFailed"
    assert (
        s3_error(place.s3.delete_object, **place.at("a"), IfMatch='"other"')[0]
        == "PreconditionFailed"
    )
    place.put("a", b"new", IfMatch=etag)
    assert place.get("a") == b"new"


def test_one_of_many_racing_creates_wins(place):
    def create(i):
        try:
            return place.put("lock", b"%d" % i, IfNoneMatch="*") and i
        except place.s3.exceptions.ClientError:
            return None

    with ThreadPoolExecutor(8) as pool:
        (winner,) = (i for i in pool.map(create, range(8)) if i is not None)
    assert place.get("lock") == b"%d" % winner


def test_listing_pages_in_byte_order_with_odd_names(place):
    names = [
        "a b",
        "a+b",
        "a%2Fb",
        "a.x",
        "a/1",
        "a/2",
        "a0",
        "b/c/d",
        "é<&>\"'",
        "日本/x?y#z",
        " lead",
    ]
    for name in names:
        place.put(name, name.encode())
    assert [place.get(name).decode() for name in names] == names
    assert place.names() == sorted(names, key=str.encode)
    for operation in ("list_objects_v2", "list_objects"):
        pages = place.s3.get_paginator(operation).paginate(
            Bucket=place.bucket, Prefix=place.root, Delimiter="/", PaginationConfig={"PageSize": 1}
        )
        found = [
            item.get("Key") or item["Prefix"]
            for page in pages
            for item in page.get("Contents", []) + page.get("CommonPrefixes", [])
        ]
        expected = {"".join(name.partition("/")[:2]) for name in names}
        assert found == [place.root + name for name in sorted(expected, key=str.encode)]
    after = place.s3.list_objects_v2(
        Bucket=place.bucket, Prefix=place.root + "a", StartAfter=place.root + "a/1"
    )
    assert [item["Key"] for item in after["Contents"]] == [place.root + "a/2", place.root + "a0"]


def test_multipart_uploads(each_store, place):
    s3, where = place.s3, place.at("big")
    first, second = random.Random(1).randbytes(5 * MB), b"the end"
    place.put("source", b"not " + second)
    upload = where | {
        "UploadId": s3.create_multipart_upload(
            **where, ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT"
        )["UploadId"]
    }

    def part(number, body):
        return {
            "PartNumber": number,
            "ETag": s3.upload_part(**upload, PartNumber=number, Body=body)["ETag"],
        }

    def complete(*parts, **options):
        return s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts}, **options)

    small = part(1, b"small")
    copied = s3.upload_part_copy(
        **upload, PartNumber=3, CopySource=place.at("source"), CopySourceRange="bytes=4-10"
    )
    last = {"PartNumber": 3, "ETag": copied["CopyPartResult"]["ETag"]}
    assert s3_error(lambda: complete(small, last))[0] == "EntityTooSmall"
    large = part(1, first)

    each_store.kill()
    each_store.start()
    assert [p["Size"] for p in s3.list_parts(**upload)["Parts"]] == [5 * MB, len(second)]
    assert [
        u["Key"]
        for u in s3.list_multipart_uploads(Bucket=place.bucket, Prefix=place.root)["Uploads"]
    ] == [where["Key"]]
    assert s3_error(lambda: complete(small, last))[0] == "InvalidPart"
    assert s3_error(lambda: complete(last, large))[0] == "InvalidPartOrder"
    assert s3_error(lambda: complete(large, last, ChecksumCRC32=crc32(first)))[0] == "BadDigest"
    assert place.names() == ["source"]

    for _ in range(2):  # The second is a client that lost the reply.
        done = complete(large, last, ChecksumCRC32=crc32(first + second))
        md5s = hashlib.md5(first).digest() + hashlib.md5(second).digest()
        assert done["ETag"] == f'"{hashlib.md5(md5s).hexdigest()}-2"'
    assert place.get("big", ChecksumMode="ENABLED") == first + second

    upload["UploadId"] = s3.create_multipart_upload(**where)["UploadId"]
    part(1, b"unwanted")
    s3.abort_multipart_upload(**upload)
    assert s3_error(lambda: part(2, b"late"))[0] == "NoSuchUpload"
    assert place.get("big", Range="bytes=-7") == second


@pytest.mark.parametrize("header", ["x-amz-checksum-crc32", "Content-MD5"])
def test_bulk_delete_with_one_kind_of_digest(place, header):
    def delete(spoil):
        def set_digest(request, **_):
            for name in [name for name in request.headers if "checksum" in name.lower()]:
                del request.headers[name]
            body = request.body + spoil
            request.headers[header] = (
                crc32(body) if "crc32" in header else b64(hashlib.md5(body).digest())
            )

        s3 = vended_s3(place.table)
        s3.meta.events.register("before-sign.s3.DeleteObjects", set_digest)
        keys = [{"Key": place.root + name} for name in ("a", "b & c", "absent")]
        return s3.delete_objects(Bucket=place.bucket, Delete={"Objects": keys})

    for name in ("a", "b & c", "kept"):
        place.put(name)
    assert s3_error(delete, spoil=b"!")[0] == "BadDigest"
    assert place.names() == ["a", "b & c", "kept"]
    assert len(delete(b"")["Deleted"]) == 3
    assert place.names() == ["kept"]


def test_files_that_a_table_needs_cannot_be_deleted_or_replaced(each_store, place):
    table, root = place.table, each_store.s3()
    append_each(table, range(3))
    old = [file.file_path for file in data_files(table)]
    each_store.json("maintain", name_of(table))
    head = table.refresh().current_snapshot()
    needed = [*old, data_files(table)[0].file_path, head.manifest_list, table.metadata_location]
    needed += [manifest.manifest_path for manifest in head.manifests(table.io)]
    place.put("stray")
    for uri in needed:
        where = split(uri)
        for code, message in (
            s3_error(root.delete_object, **where),
            s3_error(root.put_object, **where, Body=b"other"),
            s3_error(root.copy_object, **where, CopySource=place.at("stray")),
        ):
            assert code == "AccessDenied"
            assert "is needed by its table" in message
    with (
        pytest.raises(OSError, match="is needed by its table"),
        table.io.new_output(old[0]).create(overwrite=True) as stream,
    ):
        stream.write(b"through a multipart upload")
    keys = [{"Key": split(uri)["Key"]} for uri in needed] + [{"Key": place.root + "stray"}]
    reply = root.delete_objects(Bucket=place.bucket, Delete={"Objects": keys})
    assert (len(reply["Errors"]), len(reply["Deleted"])) == (len(needed), 1)
    assert read_ids(table, snapshot_id=head.parent_snapshot_id) == [0, 1, 2]

    # Once no snapshot uses them, they can go; the merged file still cannot.
    table.maintenance.expire_snapshots().by_ids(
        [s.snapshot_id for s in table.snapshots()[:-1]]
    ).commit()
    for uri in old:
        root.delete_object(**split(uri))
    assert s3_error(root.delete_object, **split(needed[3]))[0] == "AccessDenied"
    assert read_ids(table) == [0, 1, 2]


def test_vended_keys_reach_one_table_only(each_store, place):
    other = Place(each_store)
    other.put("secret")
    mine, theirs = place.s3, other.at("secret")
    for call, arguments in (
        (mine.get_object, theirs),
        (mine.put_object, theirs),
        (mine.delete_object, theirs),
        (mine.create_multipart_upload, theirs),
        (mine.copy_object, place.at("copy") | {"CopySource": theirs}),
        (mine.list_objects_v2, {"Bucket": place.bucket}),
        (mine.list_objects_v2, {"Bucket": place.bucket, "Prefix": other.root}),
        (mine.list_multipart_uploads, {"Bucket": place.bucket}),
    ):
        assert s3_error(call, **arguments)[0] == "AccessDenied"
    reply = mine.delete_objects(Bucket=place.bucket, Delete={"Objects": [{"Key": theirs["Key"]}]})
    assert reply["Errors"][0]["Code"] == "AccessDenied"
    sideways = f"../../{other.table.metadata.table_uuid}/data/secret"
    assert s3_error(place.get, name=sideways)[0] == "InvalidArgument"
    assert other.get("secret") == b"x"


def test_vended_keys_expire(start):
    with start("folder", "--key-lifetime", "1s") as server:
        place = Place(server)
        wait_for(lambda: s3_error(place.get, name="a")[0] == "ExpiredToken", "the keys to expire")
        assert "load the table again" in s3_error(place.get, name="a")[1]


def test_no_key_leaves_the_table(firn):
    place, root = Place(firn), firn.s3()
    for name in (
        "../x",
        "../../../../../escape",
        "a//b",
        "./a",
        "a/..",
        "a\0b",
        "x" * 256,
        "y/" * 600,
    ):
        for call in (root.put_object, root.get_object, root.delete_object):
            assert s3_error(call, **place.at(name))[0] in ("InvalidArgument", "KeyTooLongError"), (
                name
            )
    for key in ("../../master.key", "/etc/passwd"):
        assert s3_error(root.get_object, Bucket=place.bucket, Key=key)[0] == "InvalidArgument"
    assert root.list_objects_v2(Bucket=place.bucket, Prefix="../")["KeyCount"] == 0
    for key in ("loose", "tables/unknown/file"):
        assert "no table's location" in s3_error(root.put_object, Bucket=place.bucket, Key=key)[1]
    assert not list(firn.data.parent.rglob("escape"))


def test_wrong_keys_and_unserved_operations_say_so(firn):
    place = Place(firn)
    where = place.at("a")
    place.put("a", b"kept")
    assert (
        s3_error(s3_client(firn.url, ACCESS_KEY, "wrong").put_object, **where)[0]
        == "SignatureDoesNotMatch"
    )
    assert (
        s3_error(s3_client(firn.url, "nobody", SECRET_KEY).get_object, **where)[0]
        == "InvalidAccessKeyId"
    )
    assert s3_error(place.s3.get_object, Bucket="other", Key="a")[0] == "NoSuchBucket"
    assert (
        s3_error(place.s3.put_object_tagging, **where, Tagging={"TagSet": []})[0]
        == "NotImplemented"
    )
    assert s3_error(place.put, name="a", ServerSideEncryption="AES256")[0] == "NotImplemented"

    url = firn.s3(signature_version="s3v4").generate_presigned_url("get_object", where)
    assert requests.get(url).content == b"kept"
    for refused in (
        requests.get(url.partition("?")[0]),
        requests.delete(url),
        requests.get(url.replace("/a?", "/b?")),
    ):
        assert refused.status_code == 403
        assert "<Error><Code>" in refused.text
