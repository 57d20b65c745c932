"""docs/limits.md: just past each limit comes a refusal, within a cap on time and memory."""

import gzip
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests

from flows import post
from governance import send
from growth import new_bucket
from helpers import (
    Rest,
    append_each,
    failure,
    name_of,
    new_table,
    read_ids,
    s3_error,
    split,
    unique,
)
from tools.setup_env import ROOT

pytestmark = [pytest.mark.files_only]

MB = 1 << 20
MOST_SECONDS = 60
MOST_MEMORY = 768 * MB


class Trial:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.table = new_table(server)
        append_each(self.table, [1])
        self.name, self.rest, self.s3 = name_of(self.table), Rest(server), server.s3()
        self.file = split(self.table.location() + "/data/f")

    def cli(self, *args, stdin=""):
        return failure(self.server, *args, stdin=stdin)

    def load(self, text, *flags):
        return self.cli("load", f"{unique()}.t", "-", *flags, stdin=text)

    def sql(self, text):
        return send(self.server, "POST", "/api/v1/buckets/default/sql", {"sql": text}).text

    def put(self, **more):
        return s3_error(self.s3.put_object, **self.file | more, Body=b"")[1]

    def announced(self, method, url, length):
        """The answer to a request whose body is never sent."""
        _, host, path, query, _ = urlsplit(url)
        bearer = "" if query else f"Authorization: Bearer {self.server.credential}\r\n"
        with socket.create_connection(host.split(":")) as connection:
            head = f"{method} {path}?{query} HTTP/1.1\r\nHost: {host}\r\n{bearer}Content-Length: {length}\r\n\r\n"
            connection.sendall(head.encode())
            return connection.recv(4096).decode()

    def signed(self, action, seconds=60, **where):
        s3 = self.server.s3(signature_version="s3v4")
        return s3.generate_presigned_url(action, where or self.file, seconds)

    def bulk_delete(self, keys):
        listed = {"Objects": [{"Key": key} for key in keys]}
        return s3_error(self.s3.delete_objects, Bucket=self.file["Bucket"], Delete=listed)[1]

    def late_part(self):
        upload = self.s3.create_multipart_upload(**self.file)["UploadId"]
        return s3_error(
            self.s3.upload_part, **self.file, UploadId=upload, PartNumber=10_001, Body=b""
        )[1]

    def metadata(self):
        table = new_table(self.server)
        for number in range(5):
            reply = self.rest.commit(
                table, {"action": "set-properties", "updates": {f"k{number}": "v" * 13 * MB}}
            )
        return reply.text

    def manifest_list(self):
        uri = self.table.location() + "/metadata/large.avro"
        with self.server.local_path(uri).open("wb") as file:
            file.truncate(256 * MB + 1)
        head = self.table.current_snapshot()
        more = {
            "snapshot-id": 7,
            "parent-snapshot-id": head.snapshot_id,
            "sequence-number": 2,
            "manifest-list": uri,
        }
        return self.rest.commit(
            self.table, {"action": "add-snapshot", "snapshot": head.model_dump(mode="json") | more}
        ).text

    def policy(self):
        api = self.server.s3tables()
        arn = api.list_table_buckets()["tableBuckets"][0]["arn"]
        return s3_error(
            api.put_table_bucket_policy, tableBucketARN=arn, resourcePolicy="{}".ljust(20_481)
        )[1]

    def many_files(self):
        for number in range(10_001):
            (self.folder / f"{number}.csv").write_text(f"id\n{number}\n")
        return self.cli("load", self.name, self.folder)

    def large_import(self):
        schema = {"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": True}]}
        actions = [
            {"protocol": {"minReaderVersion": 1}},
            {"metaData": {"schemaString": json.dumps(schema)}},
        ]
        actions += [{"add": {"path": f"{number}.parquet", "size": 9}} for number in range(250_001)]
        (self.folder / "_delta_log").mkdir()
        (self.folder / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))
        return self.cli("import", f"{unique()}.t", self.folder)


def each(form, count, between=","):
    return between.join(form.format(number) for number in range(count))


# By the page's first column: how to pass it, and what the refusal says.
LIMITS = {
    "A JSON body": (
        lambda t: t.announced("POST", f"{t.rest.root}/default/namespaces", 16 * MB + 1),
        "16 ?MB",
    ),
    "JSON's nesting": (
        lambda t: t.rest.send("POST", "namespaces", data="[" * 201 + "]" * 201).text,
        "200",
    ),
    "An XML body": (lambda t: t.bulk_delete(["k" * 4 * MB]), "4 ?MB"),
    "A URL with its headers": (
        lambda t: send(t.server, "GET", "/health?" + "a" * 65_536).text,
        "65536",
    ),
    "An object's metadata": (lambda t: t.put(Metadata={"a": "b" * 8192}), "8 ?KB|8192"),
    "One PUT or part": (
        lambda t: t.announced("PUT", t.signed("put_object"), 5120 * MB + 1),
        "5 ?GB",
    ),
    "Parts of an upload": (Trial.late_part, "10,?000"),
    "Keys in a bulk delete": (lambda t: t.bulk_delete(map(str, range(1001))), "1,?000"),
    "A key": (lambda t: t.put(Key=(t.file["Key"] + "/abc" * 300)[:1024] + "d"), "1,?024"),
    "A key's segment": (lambda t: t.put(Key=t.file["Key"] + "f" * 255), "255"),
    "A presigned URL's life": (
        lambda t: requests.get(t.signed("get_object", 7 * 86_400 + 1)).text,
        "604800|7 days",
    ),
    "A table's name": (lambda t: t.cli("load", "a." + "t" * 1025, "-", stdin="id\n1\n"), "1,?024"),
    "A table's metadata file": (Trial.metadata, "64 ?MB"),
    "A manifest or manifest list": (Trial.manifest_list, "256 ?MB"),
    "A policy": (Trial.policy, "20,?480"),
    "Tags": (lambda t: t.cli("table", "annotate", t.name, *each("--tag=k{}", 51).split(",")), "50"),
    "A user's name": (lambda t: t.cli("user", "add", "u" * 257), "256"),
    "`EXPR`'s nesting": (
        lambda t: t.cli("delete", t.name, "--where", "(" * 101 + "id = 1" + ")" * 101),
        "100",
    ),
    "A query's text": (lambda t: t.sql("SELECT 1".ljust(8 * MB + 1)), "8 ?MB"),
    "Tables in a query": (
        lambda t: t.sql("SELECT 1 WHERE 1 IN (" + each(f"(FROM {t.name} t{{}})", 1001) + ")"),
        "1,?000",
    ),
    "Files in a load": (Trial.many_files, "10,?000"),
    "Columns in a load": (lambda t: t.load(each("c{}", 5001) + "\n" + each("{}", 5001)), "5,?000"),
    "Keys in a nested JSON object": (
        lambda t: t.load('{"a": {' + each('"k{}": 1', 1001) + "}}"),
        "1,?000",
    ),
    "A JSON record's nesting": (lambda t: t.load('{"a":' * 49 + "1" + "}" * 49), "48"),
    "One record": (lambda t: t.load("id,text\n1,a\n2," + "a" * 64 * MB + "\n3,b\n"), "64 ?MB"),
    "Partitions in a load": (
        lambda t: t.load("id\n" + each("{}", 100_001, "\n"), "--partition-by", "id"),
        "100,?000",
    ),
    "Rows in a request": (
        lambda t: post(t.server, t.name, gzip.compress(b'{"id":1}\n' * 4_000_001, 1)).text,
        "4,?000,?000",
    ),
    "A request's rows, unpacked": (
        lambda t: (
            post(
                t.server, t.name, gzip.compress(b'{"id":1}\n'.rjust(1024) * (128 * 1024 + 1), 1)
            ).text
        ),
        "128 ?MB",
    ),
    "An `Idempotency-Key` for rows": (
        lambda t: post(t.server, t.name, [{"id": 2}], "k" * 1025).text,
        "1,?024",
    ),
    "A contract": (
        lambda t: t.cli("contract", "set", t.name, "-", stdin="owner: " + "a" * 65_536),
        "64 ?KB",
    ),
    "A contract's checks": (
        lambda t: t.cli(
            "contract",
            "set",
            t.name,
            "-",
            stdin="checks:\n" + each("- assert: SELECT {} >= 0\n", 201, ""),
        ),
        "200",
    ),
    "A replication rule's destinations": (
        lambda t: t.cli(
            "replica", "add", t.name, *(f"--to={new_bucket(t.server)}" for _ in range(6))
        ),
        "5",
    ),
    "Files in an import": (Trial.large_import, "250,?000"),
    "Versions in an import": (
        lambda t: t.cli("import", "a.t", t.folder, "--history", "1001"),
        "1,?000",
    ),
    "A CloudFormation template": (
        lambda t: t.cli("apply", "-", stdin="{}".ljust(4 * MB + 1)),
        "4 ?MB",
    ),
    "A volume's name": (lambda t: t.cli("volume", "create", "v" * 64), "63"),
}


def test_each_limit_on_the_page_is_tried():
    rows = re.findall(r"^\| (.*?) \|", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    assert rows[1:] == list(LIMITS)


@pytest.mark.parametrize("what", LIMITS)
def test_just_past_a_limit_comes_a_refusal(start, tmp_path, what):
    attempt, says = LIMITS[what]
    with (
        ThreadPoolExecutor() as pool,
        start("folder", "--memory=64MB", "--no-auto-maintenance") as server,
    ):
        trial = Trial(server, tmp_path)
        refusal = pool.submit(attempt, trial).result(MOST_SECONDS)
        assert re.search(rf"\b({says})\b", refusal), refusal[:500]
        assert server.peak_memory() < MOST_MEMORY
        assert read_ids(trial.table) == [1]
