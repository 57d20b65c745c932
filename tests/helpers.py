import io
import subprocess
import sys
import uuid

import fastavro
import pyarrow as pa
import pytest
import requests
from botocore.exceptions import ClientError

from tools.harness import s3_client
from tools.postgres import psql

IDS = pa.schema([("id", pa.int64())])
ID_SCHEMA = {
    "type": "struct",
    "fields": [{"id": 1, "name": "id", "type": "long", "required": False}],
}


def unique():
    return "n" + uuid.uuid4().hex[:12]


def fresh_name():
    """Of a table whose namespace does not exist either."""
    return f"{unique()}.t"


def stored_rows(server, name):
    """As PyIceberg reads them, by the first column."""
    rows = server.catalog().load_table(name).scan().to_arrow().to_pylist()
    return sorted((tuple(row.values()) for row in rows), key=lambda row: row[0])


def stored_types(server, name):
    fields = server.catalog().load_table(name).schema().fields
    return {field.name: str(field.field_type) for field in fields}


def failure(server, *args, stdin=""):
    """What a command says as it fails."""
    result = server.run(*args, stdin=stdin)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def python(code, stdin=None):
    result = subprocess.run(
        [sys.executable, "-c", code], input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def edit_database(server, sql):
    if (server.data / "database").exists():
        psql((server.data / "database").read_text().strip(), sql)
    else:
        path = str(server.data / "firn.db")
        python(f"import sqlite3; sqlite3.connect({path!r}).executescript({sql!r})")


def new_table(server, schema=IDS, **options):
    catalog = server.catalog()
    namespace = unique()
    catalog.create_namespace(namespace)
    return catalog.create_table((namespace, "t"), schema, **options)


def name_of(table):
    return ".".join(table.name())


def ids(*values):
    return pa.table({"id": pa.array(values, pa.int64())})


def append_each(table, values):
    for value in values:
        table.append(ids(value))


def read_ids(table, **scan):
    return sorted(table.refresh().scan(**scan).to_arrow()["id"].to_pylist())


def data_files(table, **scan):
    return [task.file for task in table.refresh().scan(**scan).plan_files()]


def split(uri):
    """boto3's arguments for an object."""
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


def read_bytes(table, uri):
    with table.io.new_input(uri).open() as stream:
        return stream.read()


def write_bytes(table, uri, data):
    with table.io.new_output(uri).create(overwrite=True) as stream:
        stream.write(data)


def read_avro(table, uri):
    reader = fastavro.reader(io.BytesIO(read_bytes(table, uri)))
    return reader, list(reader)


def vended_s3(table):
    keys = table.io.properties
    names = ("endpoint", "access-key-id", "secret-access-key", "session-token")
    return s3_client(*(keys[f"s3.{name}"] for name in names))


def s3_error(call, **arguments):
    """The code and message with which an S3 call fails."""
    with pytest.raises(ClientError) as raised:
        call(**arguments)
    error = raised.value.response["Error"]
    return error["Code"], error["Message"]


class Rest:
    """The catalog without a client library, for what those would not send."""

    def __init__(self, server):
        self.root = f"{server.url}/iceberg/v1"
        self.session = requests.Session()
        form = {
            "grant_type": "client_credentials",
            "client_id": server.keys["FIRN_ACCESS_KEY"],
            "client_secret": server.keys["FIRN_SECRET_KEY"],
        }
        token = self.session.post(f"{self.root}/oauth/tokens", data=form).json()["access_token"]
        self.session.headers["Authorization"] = f"Bearer {token}"

    def send(self, method, path, body=None, **options):
        return self.session.request(method, f"{self.root}/default/{path}", json=body, **options)

    def path_of(self, table):
        namespace, name = table.name()
        return f"namespaces/{namespace}/tables/{name}"

    def commit(self, table, *updates, requirements=()):
        body = {"requirements": list(requirements), "updates": list(updates)}
        return self.send("POST", self.path_of(table), body)


def refusal(response):
    """The status and message of an error in the Iceberg REST form."""
    error = response.json()["error"]
    assert error["code"] == response.status_code
    assert error["type"]
    return response.status_code, error["message"]


def pending_append(table, rows):
    """The body of a commit that PyIceberg has written the files for, but not sent."""
    transaction = table.transaction()
    transaction.append(rows)
    return {
        "requirements": [each.model_dump(mode="json") for each in transaction._requirements],
        "updates": [each.model_dump(mode="json") for each in transaction._updates],
    }


def compaction_of(status):
    return next(each for each in status["maintenance"] if each["kind"] == "compact")


def stored(server, table, folder=""):
    """The URIs of the objects in the table's location."""
    place = split(f"{table.location()}/{folder}")
    pages = server.s3().get_paginator("list_objects_v2")
    listing = pages.paginate(Bucket=place["Bucket"], Prefix=place["Key"]).search("Contents[].Key")
    return {f"s3://{place['Bucket']}/{key}" for key in listing if key}


def set_properties(table, **properties):
    table.refresh().transaction().set_properties(properties).commit_transaction()
