"""Every route that the binary lists, against every kind of caller."""

import atexit
import base64
import contextlib
import functools
import json
import re

import boto3
import botocore
import psycopg
import pyarrow.parquet as pq
import pytest
import requests
from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import ClientError
from confluent_kafka import Producer

from governance import audit, new_user, send
from helpers import ID_SCHEMA, ids, split, unique
from tools.harness import wait_for
from tools.postgres import logical_postgres, psql

ROLES = ["anonymous", "stranger", "limited", "reader", "writer", "admin"]
# Each role may do all that the one before it may. An entry names the first that passes.
PUBLIC, SIGNED_IN, LIMITED, READER, WRITER, ADMIN = ROLES
READ_ONLY = "root's read-only keys"
# Routes that take a writer or an admin, and yet change nothing.
READS = re.compile(r"GET |HEAD |s3tables (Get|List)|.*/grants/explain$")

CATALOG = "/iceberg/v1/{prefix}"
SPACE = CATALOG + "/namespaces/{namespace}"
TABLE = SPACE + "/tables/{table}"
VIEW = SPACE + "/views/{view}"
BUCKET = "/api/v1/buckets/{prefix}"
OWN_SPACE = BUCKET + "/namespaces/{namespace}"
OWN_TABLE = OWN_SPACE + "/tables/{table}"
VOLUME = "/api/v1/volumes/{id}"
VIEW_BODY = {
    "schema": ID_SCHEMA,
    "view-version": {
        "version-id": 1,
        "timestamp-ms": 1,
        "schema-id": 0,
        "summary": {},
        "default-namespace": ["ledgers"],
        "representations": [{"type": "sql", "dialect": "duckdb", "sql": "SELECT id FROM payroll"}],
    },
}
SET_PROPERTY = {"updates": [{"action": "set-properties", "updates": {"a": "b"}}]}


def named(name):
    return {"namespace": ["ledgers"], "name": name}


@functools.cache
def mock_kafka():
    """With the broker that librdkafka has built in."""
    return Producer({"test.mock.num.brokers": 1, "log_level": 0})


@functools.cache
def shared_source():
    source = logical_postgres()
    atexit.register(source.__exit__)
    return source


class World:
    """A bucket with the table ledgers.payroll and the view ledgers.summary, and grants on them."""

    def __init__(self, cast):
        self.cast = cast
        self.bucket = unique()
        self.arn = cast.boto("root", "s3tables").create_table_bucket(name=self.bucket)["arn"]
        self.ids = {
            "prefix": self.bucket,
            "namespace": "ledgers",
            "table": "payroll",
            "view": "summary",
        }
        sql = (
            "SELECT * FROM (VALUES (1::BIGINT, 'classified'), (2, 'classified')) t(id, hidden_pay)"
        )
        self.root("POST", OWN_TABLE + "/load", {"query": sql})
        self.table = self.root("GET", OWN_TABLE)
        self.table_arn = f"{self.arn}/table/{self.table['id']}"
        self.by_name = {"tableBucketARN": self.arn, "namespace": "ledgers", "name": "payroll"}
        self.view = self.root("POST", SPACE + "/views", VIEW_BODY | {"name": "summary"})
        for role, level in ((LIMITED, "read"), (READER, "read"), (WRITER, "write")):
            self.grant(role, level, namespace="ledgers")
        self.grant(LIMITED, "read", table="ledgers.payroll", columns=["id"], rows="id = 1")
        self.file = split(self.table["metadata_location"])
        self.new_file = split(self.table["location"] + "/data/new")
        self.query = {}

    def http(self, role, method, pattern, body=None, **options):
        path = re.sub(r"\{([\w-]+)}", lambda found: self.ids[found[1]], pattern)
        if pattern.startswith(VOLUME):
            options.setdefault("params", self.query)
        return self.cast.session(role).request(method, self.cast.url + path, json=body, **options)

    def root(self, method, pattern, body=None):
        reply = self.http("root", method, pattern, body)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def grant(self, role, level, **target):
        body = {"principal": self.cast.users[role].name, "level": level} | target
        self.root("POST", BUCKET + "/grants", body)

    def using(self, body=None, **ids):
        self.ids |= ids
        return body

    def after(self, method, pattern, body=None, then=None):
        self.root(method, pattern, body)
        return then

    def spare(self, kind):
        return self.using(id=self.root("POST", f"/api/v1/{kind}", {"name": unique()})["name"])

    def session(self, role):
        opened = self.http(role, "POST", BUCKET + "/sql/sessions").json()
        return self.using(id=opened.get("session", "none"))

    def listed_session(self):
        self.session("root")
        sessions = self.root("GET", "/api/v1/sessions")["sessions"]
        return self.using(id=str(max(sessions, key=lambda each: each["opened_at"])["number"]))

    def plan(self):
        return self.using(**{"plan-id": self.root("POST", TABLE + "/plan", {})["plan-id"]})

    def emptied(self, then=None):
        self.root("DELETE", TABLE)
        return self.after("DELETE", VIEW, then=then)

    def tables(self, operation, then, **arguments):
        getattr(self.cast.boto("root", "s3tables"), operation)(**arguments)
        return then

    def policy(self):
        statement = {
            "Effect": "Deny",
            "Principal": {"AWS": "arn:aws:iam::000000000000:user/nobody"},
            "Action": "*",
            "Resource": "*",
        }
        return {"resourcePolicy": json.dumps({"Statement": statement})}

    def upload(self):
        s3 = self.cast.boto("root", "s3")
        upload = self.new_file | {
            "UploadId": s3.create_multipart_upload(**self.new_file)["UploadId"]
        }
        self.etag = s3.upload_part(**upload, PartNumber=1, Body=b"x")["ETag"]
        return upload

    def plan_task(self):
        request = {"schema-id": 0, "snapshot-id": self.table["current_snapshot_id"]}
        token = json.dumps({"request": request, "first": 1}).encode()
        return {"plan-task": base64.urlsafe_b64encode(token).decode().rstrip("=")}

    def rule(self):
        other = self.cast.boto("root", "s3tables").create_table_bucket(name=unique())["arn"]
        rules = [{"destinations": [{"destinationTableBucketARN": other}]}]
        return {"configuration": {"role": "arn:aws:iam::000000000000:role/r", "rules": rules}}

    def ruled(self, kind, owner, token=False):
        put = getattr(self.cast.boto("root", "s3tables"), f"put_{kind}_replication")
        version = put(**owner, **self.rule())["versionToken"]
        return owner | ({"versionToken": version} if token else {})

    def replica(self):
        """The world moves on to a bucket that holds a replica of its table."""
        source = World(self.cast)
        self.emptied()
        source.root("POST", OWN_TABLE + "/replication", {"add": [self.bucket]})
        wait_for(lambda: self.http("root", "GET", OWN_TABLE).ok, "the replica")
        self.table = self.root("GET", OWN_TABLE)
        return {"tableArn": f"{self.arn}/table/{self.table['id']}"}

    def incoming(self):
        self.replica()
        uri, s3 = self.table["location"] + "/metadata/in.json", self.cast.boto("root", "s3")
        s3.copy_object(**split(uri), CopySource=split(self.table["metadata_location"]))
        return self.using({"version": 1, "incoming": uri}, id=self.table["id"])

    def peer(self):
        keys = self.cast.users[READER].keys.values()
        named = {"name": unique(), "url": self.cast.url}
        return named | dict(zip(("access_key", "secret_key"), keys, strict=True))

    def spare_peer(self):
        peer = self.peer()
        self.after("POST", "/api/v1/peers", peer, self.using(id=peer["name"]))

    def outside(self):
        folder = self.cast.server.data.with_name(unique())
        folder.mkdir()
        pq.write_table(ids(1), folder / "part.parquet")
        return str(folder)

    def importable(self):
        folder = self.outside()
        self.root("POST", BUCKET + "/locations", {"allow": folder})
        return self.using({"source": folder}, table="new")

    def catalog(self):
        settings = {"credential": self.cast.server.credential, "warehouse": self.bucket}
        return {"catalog": self.cast.url + "/iceberg", "with": settings, "dry_run": True}

    def contracted(self):
        self.root("POST", OWN_TABLE + "/contract", {"key": "id"})

    def stream(self):
        (broker,) = mock_kafka().list_topics("t").brokers.values()
        return {"name": "s", "brokers": f"{broker.host}:{broker.port}", "topic": "t"}

    def streamed(self):
        self.after("POST", OWN_TABLE + "/streams", self.stream(), self.using(id="s"))

    def database(self):
        url = shared_source().new_database()
        psql(url, "CREATE TABLE staff (id int PRIMARY KEY); CREATE TABLE notes (text text)")
        return {"name": "d", "postgres": url}

    def followed(self):
        self.after(
            "POST", BUCKET + "/namespaces/{namespace}/streams", self.database(), self.using(id="d")
        )
        wait_for(
            lambda: self.root("GET", BUCKET + "/streams/d")["tables"][0]["state"] == "following",
            "the first copy",
        )

    def volume(self, body=None, **query):
        """With the file payroll. `query` goes with the requests that follow."""
        name = self.ids["id"] = self.root(
            "POST", "/api/v1/volumes", {"name": unique(), "unencrypted": True}
        )["name"]
        for role, level in ((READER, "read"), (WRITER, "write")):
            self.grant(role, level, volume=name)
        self.http("root", "PUT", VOLUME + "/content", params={"path": "payroll"}, data="classified")
        self.query = {"path": "payroll"} | query
        return body

    def bare_volume(self, body=None, **query):
        self.volume()
        self.query = query
        return body

    def file_upload(self, **query):
        self.volume()
        self.query |= self.root("POST", VOLUME + "/uploads")
        self.http("root", "PUT", VOLUME + "/uploads", params=self.query | {"part": 1}, data="x")
        self.query |= query

    def in_volume(self, **arguments):
        self.volume()
        return {"volume": self.ids["id"]} | arguments

    def version(self):
        return self.cast.boto("root", "s3tables").get_table(**self.by_name)["versionToken"]


def in_bucket(**more):
    return lambda w: {"tableBucketARN": w.arn} | more


def in_table(**more):
    return lambda w: w.by_name | more


def by_arn(w):
    return {"tableArn": w.table_arn}


def in_storage(**more):
    return lambda w: {"Bucket": w.file["Bucket"]} | more


def folder_of(w):
    return {"Bucket": w.file["Bucket"], "Prefix": split(w.table["location"])["Key"] + "/"}


def grant_body(w):
    return {"principal": w.cast.users[READER].name, "level": "read", "namespace": "ledgers"}


AES = {"encryptionConfiguration": {"sseAlgorithm": "AES256"}}
OFF = {"status": "disabled"}
T = {"table": "ledgers.payroll"}

# The route: who passes, and the body or arguments. A function also prepares the world.
ENTRIES = {
    "GET /health": (PUBLIC, None),
    "GET /ui/": (PUBLIC, None),
    "GET /metrics": (SIGNED_IN, None),
    "POST /iceberg/v1/oauth/tokens": (SIGNED_IN, None),
    "POST /iceberg/v1/oauth/revoke": (PUBLIC, None),
    "GET /iceberg/v1/config": (SIGNED_IN, None),
    f"GET {CATALOG}/namespaces": (SIGNED_IN, None),
    f"POST {CATALOG}/namespaces": (WRITER, {"namespace": ["ledgers", "below"]}),
    f"GET {SPACE}": (LIMITED, None),
    f"HEAD {SPACE}": (LIMITED, None),
    f"DELETE {SPACE}": (ADMIN, World.emptied),
    f"POST {SPACE}/properties": (WRITER, {"updates": {"a": "b"}}),
    f"GET {SPACE}/tables": (LIMITED, None),
    f"POST {SPACE}/tables": (WRITER, {"name": "new", "schema": ID_SCHEMA}),
    f"POST {SPACE}/register": (
        WRITER,
        lambda w: w.emptied({"name": "new", "metadata-location": w.table["metadata_location"]}),
    ),
    f"GET {TABLE}": (READER, None),
    f"HEAD {TABLE}": (LIMITED, None),
    f"POST {TABLE}": (WRITER, SET_PROPERTY),
    f"DELETE {TABLE}": (WRITER, None),
    f"POST {TABLE}/unregister": (WRITER, None),
    f"GET {TABLE}/credentials": (READER, None),
    f"POST {TABLE}/sign": (
        READER,
        lambda w: {
            "region": "us-east-1",
            "method": "GET",
            "headers": {},
            "uri": "{}/{Bucket}/{Key}".format(w.cast.url, **w.file),
        },
    ),
    f"POST {TABLE}/metrics": (READER, {"report-type": "scan-report", "metrics": {}}),
    f"POST {TABLE}/plan": (READER, {}),
    f"GET {TABLE}/plan/{{plan-id}}": (READER, World.plan),
    f"DELETE {TABLE}/plan/{{plan-id}}": (READER, World.plan),
    f"POST {TABLE}/tasks": (READER, World.plan_task),
    f"POST {CATALOG}/tables/rename": (
        WRITER,
        {"source": named("payroll"), "destination": named("new")},
    ),
    f"POST {CATALOG}/transactions/commit": (
        WRITER,
        {"table-changes": [SET_PROPERTY | {"identifier": named("payroll")}]},
    ),
    f"GET {SPACE}/views": (LIMITED, None),
    f"POST {SPACE}/views": (WRITER, VIEW_BODY | {"name": "new"}),
    f"POST {SPACE}/register-view": (
        WRITER,
        lambda w: w.emptied({"name": "new", "metadata-location": w.view["metadata-location"]}),
    ),
    f"GET {VIEW}": (LIMITED, None),
    f"HEAD {VIEW}": (LIMITED, None),
    f"POST {VIEW}": (WRITER, SET_PROPERTY),
    f"DELETE {VIEW}": (WRITER, None),
    f"POST {CATALOG}/views/rename": (
        WRITER,
        {"source": named("summary"), "destination": named("new")},
    ),
    f"GET {BUCKET}": (SIGNED_IN, None),
    f"GET {BUCKET}/tables": (SIGNED_IN, None),
    f"GET {BUCKET}/status": (SIGNED_IN, None),
    f"GET {BUCKET}/search": (SIGNED_IN, None),
    f"POST {BUCKET}/sql": (LIMITED, {"sql": "FROM ledgers.payroll"}),
    f"POST {BUCKET}/sql/sessions": (SIGNED_IN, None),
    f"GET {BUCKET}/sql/sessions/{{id}}": (SIGNED_IN, lambda w: w.session("root")),
    f"DELETE {BUCKET}/sql/sessions/{{id}}": (SIGNED_IN, lambda w: w.session("root")),
    f"POST {OWN_TABLE}/create": (WRITER, lambda w: w.using({"columns": ["a long"]}, table="new")),
    f"POST {OWN_TABLE}/rename": (WRITER, {"to": "ledgers.new"}),
    f"GET {BUCKET}/defaults": (ADMIN, None),
    f"POST {BUCKET}/defaults": (ADMIN, {"set": {"gc.enabled": "false"}}),
    f"GET {OWN_SPACE}/defaults": (LIMITED, None),
    f"POST {OWN_SPACE}/defaults": (ADMIN, {"set": {"gc.enabled": "false"}}),
    f"GET {OWN_TABLE}": (LIMITED, None),
    f"GET {OWN_TABLE}/history": (READER, None),
    f"GET {OWN_TABLE}/snapshot": (READER, None),
    f"GET {OWN_TABLE}/status": (READER, None),
    f"GET {OWN_TABLE}/jobs": (READER, None),
    f"GET {OWN_TABLE}/noncurrent": (READER, None),
    f"POST {OWN_TABLE}/verify": (READER, {}),
    f"POST {OWN_TABLE}/load": (WRITER, {"query": "SELECT 3::BIGINT AS id"}),
    f"POST {OWN_TABLE}/maintain": (WRITER, {}),
    f"POST {OWN_TABLE}/delete": (WRITER, {"where": "id = 1"}),
    f"POST {OWN_TABLE}/rollback": (WRITER, {"to": "main"}),
    f"POST {OWN_TABLE}/refs": (WRITER, {"name": "v1", "type": "tag"}),
    f"POST {OWN_TABLE}/alter": (WRITER, {"add_columns": ["note string"]}),
    f"POST {OWN_TABLE}/annotate": (WRITER, {"owner": "finance"}),
    f"POST {OWN_TABLE}/review": (ADMIN, {"all": True}),
    f"POST {OWN_TABLE}/undrop": (WRITER, lambda w: w.emptied({})),
    f"POST {OWN_TABLE}/erase": (ADMIN, {"where": "id = 1", "dry_run": True}),
    f"POST {BUCKET}/erase": (
        ADMIN,
        lambda w: w.after(
            "POST",
            OWN_TABLE + "/annotate",
            {"tags": ["pii"]},
            {"tag": "pii", "where": "id = 1", "dry_run": True},
        ),
    ),
    f"POST {OWN_TABLE}/lock": (ADMIN, {"until": "1h"}),
    "GET /api/v1/jobs/{id}": (
        READER,
        lambda w: w.using(id=w.root("POST", OWN_TABLE + "/maintain")["jobs"][0]["id"]),
    ),
    f"GET {BUCKET}/grants": (SIGNED_IN, None),
    f"POST {BUCKET}/grants": (ADMIN, grant_body),
    f"POST {BUCKET}/grants/revoke": (ADMIN, grant_body),
    f"POST {BUCKET}/grants/explain": (ADMIN, {"principal": "root", "action": "read"} | T),
    f"POST {BUCKET}/replication": (ADMIN, {}),
    f"POST {OWN_TABLE}/replication": (ADMIN, {}),
    f"POST {OWN_TABLE}/promote": (ADMIN, lambda w: w.replica() and {}),
    f"POST {BUCKET}/replicas": (ADMIN, named("new") | {"source": "arn:of-a-table"}),
    f"POST {BUCKET}/replicas/{{id}}": (ADMIN, World.incoming),
    f"POST {OWN_TABLE}/import": (WRITER, World.importable),
    f"POST {BUCKET}/import": (ADMIN, World.catalog),
    f"GET {BUCKET}/locations": (LIMITED, None),
    f"POST {BUCKET}/locations": (ADMIN, lambda w: {"allow": w.outside()}),
    f"POST {OWN_TABLE}/rows": (WRITER, {"id": 3}),
    f"POST {OWN_TABLE}/replay": (WRITER, {}),
    f"GET {OWN_TABLE}/lineage": (READER, None),
    f"POST {OWN_TABLE}/contract": (ADMIN, {"key": "id"}),
    f"GET {OWN_TABLE}/contract": (READER, World.contracted),
    f"DELETE {OWN_TABLE}/contract": (ADMIN, World.contracted),
    f"POST {OWN_TABLE}/contract/check": (WRITER, World.contracted),
    f"POST {OWN_TABLE}/contract/diff": (READER, {"add_columns": ["note string"]}),
    f"POST {OWN_TABLE}/streams": (ADMIN, World.stream),
    f"GET {BUCKET}/streams": (SIGNED_IN, World.streamed),
    f"POST {BUCKET}/namespaces/{{namespace}}/streams": (ADMIN, World.database),
    f"GET {BUCKET}/streams/{{id}}": (READER, World.streamed),
    f"POST {BUCKET}/streams/{{id}}/verify": (ADMIN, World.followed),
    f"POST {BUCKET}/streams/{{id}}/pause": (ADMIN, World.streamed),
    f"POST {BUCKET}/streams/{{id}}/resume": (ADMIN, World.streamed),
    f"DELETE {BUCKET}/streams/{{id}}": (ADMIN, World.streamed),
    "GET /api/v1/table-buckets": (SIGNED_IN, None),
    f"GET {BUCKET}/overview": (SIGNED_IN, None),
    f"GET {BUCKET}/jobs": (SIGNED_IN, lambda w: w.after("POST", OWN_TABLE + "/maintain")),
    f"GET {BUCKET}/cost": (SIGNED_IN, None),
    f"GET {BUCKET}/prices": (SIGNED_IN, None),
    f"POST {BUCKET}/prices": (ADMIN, {"set": {"own.get_per_1000": 0}}),
    f"GET {OWN_TABLE}/health": (READER, None),
    f"GET {OWN_TABLE}/files": (READER, None),
    f"GET {OWN_TABLE}/trend": (READER, None),
    f"GET {OWN_TABLE}/schemas": (READER, None),
    "POST /api/v1/sign-in-links": (SIGNED_IN, None),
    "GET /api/v1/openapi.yaml": (SIGNED_IN, None),
    "GET /api/v1/sessions": (ADMIN, None),
    "DELETE /api/v1/sessions/{id}": (ADMIN, World.listed_session),
    "GET /api/v1/peers": (ADMIN, None),
    "POST /api/v1/peers": (ADMIN, World.peer),
    "DELETE /api/v1/peers/{id}": (ADMIN, World.spare_peer),
    "GET /api/v1/volumes": (SIGNED_IN, World.volume),
    "POST /api/v1/volumes": (ADMIN, lambda w: {"name": unique(), "unencrypted": True}),
    f"GET {VOLUME}": (READER, World.bare_volume),
    f"POST {VOLUME}": (ADMIN, lambda w: w.bare_volume({"quota": "1GB"})),
    f"DELETE {VOLUME}": (ADMIN, lambda w: w.bare_volume(force="true")),
    f"GET {VOLUME}/entries": (READER, World.bare_volume),
    f"GET {VOLUME}/entry": (READER, World.volume),
    f"POST {VOLUME}/entry": (WRITER, lambda w: w.volume(mode=0o600)),
    f"DELETE {VOLUME}/entry": (WRITER, World.volume),
    f"POST {VOLUME}/move": (WRITER, lambda w: w.volume(to="new")),
    f"GET {VOLUME}/changes": (READER, lambda w: w.bare_volume(cursor=0)),
    f"GET {VOLUME}/content": (READER, World.volume),
    f"PUT {VOLUME}/content": (WRITER, World.volume),
    f"POST {VOLUME}/contents": (READER, lambda w: w.bare_volume({"files": []})),
    f"POST {VOLUME}/uploads": (WRITER, World.volume),
    f"PUT {VOLUME}/uploads": (WRITER, lambda w: w.file_upload(part=2)),
    f"DELETE {VOLUME}/uploads": (WRITER, World.file_upload),
    f"POST {VOLUME}/uploads/finish": (WRITER, lambda w: w.file_upload(size=1)),
    "GET /api/v1/whoami": (SIGNED_IN, None),
    f"POST {BUCKET}/recipes": (SIGNED_IN, {"rights": "write"}),
    "POST /api/v1/scoped-keys": (SIGNED_IN, {"scope": "read-only"}),
    "GET /api/v1/routes": (SIGNED_IN, None),
    "GET /api/v1/users": (ADMIN, None),
    "POST /api/v1/users": (ADMIN, lambda w: {"name": unique()}),
    "DELETE /api/v1/users/{id}": (ADMIN, lambda w: w.spare("users")),
    "POST /api/v1/users/{id}/rotate": (ADMIN, lambda w: w.spare("users")),
    "POST /api/v1/users/{id}/revoke": (ADMIN, lambda w: w.spare("users")),
    "GET /api/v1/groups": (ADMIN, None),
    "POST /api/v1/groups": (ADMIN, lambda w: {"name": unique()}),
    "DELETE /api/v1/groups/{id}": (ADMIN, lambda w: w.spare("groups")),
    "POST /api/v1/groups/{id}/members": (ADMIN, lambda w: w.spare("groups")),
    "POST /api/v1/encryption/rotate": (ADMIN, {"new_key": False}),
    "POST /mcp": (SIGNED_IN, {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}),
    "mcp list_buckets": (SIGNED_IN, {}),
    "mcp list_namespaces": (SIGNED_IN, {}),
    "mcp list_tables": (SIGNED_IN, {}),
    "mcp search_tables": (SIGNED_IN, {"words": "pay"}),
    "mcp describe_table": (LIMITED, T),
    "mcp query": (LIMITED, {"sql": "FROM ledgers.summary"}),
    "mcp table_history": (READER, T),
    "mcp maintenance_status": (READER, T),
    "mcp list_volumes": (SIGNED_IN, lambda w: w.volume({})),
    "mcp list_files": (READER, World.in_volume),
    "mcp read_file": (READER, lambda w: w.in_volume(path="payroll")),
    "mcp write_file": (WRITER, lambda w: w.in_volume(path="new", content="x")),
    "mcp create_bucket": (ADMIN, lambda w: {"name": unique()}),
    "mcp create_namespace": (WRITER, {"namespace": "ledgers.below"}),
    "mcp create_table": (
        WRITER,
        {"table": "ledgers.new", "columns": [{"name": "a", "type": "long"}]},
    ),
    "mcp rename_table": (WRITER, T | {"to": "ledgers.new"}),
    "mcp update_metadata_location": (
        WRITER,
        lambda w: (
            T | dict.fromkeys(("metadata_location", "replaces"), w.table["metadata_location"])
        ),
    ),
    "mcp append_rows": (WRITER, T | {"rows": [{"id": 3}]}),
    "mcp execute": (WRITER, {"sql": "UPDATE ledgers.payroll SET id = 3"}),
    "postgres Query": (LIMITED, "FROM ledgers.payroll"),
    "mcp load": (WRITER, T | {"content": "id\n3\n"}),
    "s3tables CreateTableBucket": (ADMIN, lambda w: {"name": unique()}),
    "s3tables ListTableBuckets": (SIGNED_IN, {}),
    "s3tables GetTableBucket": (LIMITED, in_bucket()),
    "s3tables DeleteTableBucket": (
        ADMIN,
        lambda w: w.emptied() or w.after("DELETE", SPACE, then=in_bucket()(w)),
    ),
    "s3tables CreateNamespace": (ADMIN, in_bucket(namespace=["other"])),
    "s3tables ListNamespaces": (SIGNED_IN, in_bucket()),
    "s3tables GetNamespace": (LIMITED, in_bucket(namespace="ledgers")),
    "s3tables DeleteNamespace": (ADMIN, lambda w: w.emptied(in_bucket(namespace="ledgers")(w))),
    "s3tables CreateTable": (WRITER, in_table(name="new", format="ICEBERG")),
    "s3tables ListTables": (SIGNED_IN, in_bucket()),
    "s3tables GetTable": (LIMITED, by_arn),
    "s3tables RenameTable": (WRITER, in_table(newName="new")),
    "s3tables DeleteTable": (WRITER, in_table()),
    "s3tables GetTableMetadataLocation": (READER, in_table()),
    "s3tables UpdateTableMetadataLocation": (
        WRITER,
        lambda w: in_table(versionToken=w.version(), metadataLocation=w.table["metadata_location"])(
            w
        ),
    ),
    "s3tables ListTagsForResource": (LIMITED, lambda w: {"resourceArn": w.table_arn}),
    "s3tables TagResource": (ADMIN, lambda w: {"resourceArn": w.table_arn, "tags": {"a": "b"}}),
    "s3tables UntagResource": (ADMIN, lambda w: {"resourceArn": w.arn, "tagKeys": ["a"]}),
    "s3tables GetTableBucketMaintenanceConfiguration": (ADMIN, in_bucket()),
    "s3tables PutTableBucketMaintenanceConfiguration": (
        ADMIN,
        in_bucket(type="icebergUnreferencedFileRemoval", value=OFF),
    ),
    "s3tables GetTableMaintenanceConfiguration": (LIMITED, in_table()),
    "s3tables PutTableMaintenanceConfiguration": (
        WRITER,
        in_table(type="icebergCompaction", value=OFF),
    ),
    "s3tables GetTableMaintenanceJobStatus": (READER, in_table()),
    "s3tables GetTableRecordExpirationConfiguration": (
        LIMITED,
        by_arn,
    ),
    "s3tables PutTableRecordExpirationConfiguration": (
        WRITER,
        lambda w: {"tableArn": w.table_arn, "value": OFF},
    ),
    "s3tables GetTableRecordExpirationJobStatus": (READER, by_arn),
    "s3tables PutTableBucketPolicy": (ADMIN, lambda w: in_bucket(**w.policy())(w)),
    "s3tables GetTableBucketPolicy": (
        ADMIN,
        lambda w: w.tables("put_table_bucket_policy", in_bucket()(w), **in_bucket(**w.policy())(w)),
    ),
    "s3tables DeleteTableBucketPolicy": (ADMIN, in_bucket()),
    "s3tables PutTablePolicy": (ADMIN, lambda w: w.by_name | w.policy()),
    "s3tables GetTablePolicy": (
        ADMIN,
        lambda w: w.tables("put_table_policy", w.by_name, **w.by_name, **w.policy()),
    ),
    "s3tables DeleteTablePolicy": (ADMIN, in_table()),
    "s3tables PutTableBucketEncryption": (ADMIN, in_bucket(**AES)),
    "s3tables GetTableBucketEncryption": (ADMIN, in_bucket()),
    "s3tables DeleteTableBucketEncryption": (ADMIN, in_bucket()),
    "s3tables PutTableBucketMetricsConfiguration": (ADMIN, in_bucket()),
    "s3tables GetTableBucketMetricsConfiguration": (
        ADMIN,
        lambda w: w.tables(
            "put_table_bucket_metrics_configuration", in_bucket()(w), **in_bucket()(w)
        ),
    ),
    "s3tables DeleteTableBucketMetricsConfiguration": (ADMIN, in_bucket()),
    "s3tables GetTableEncryption": (LIMITED, in_table()),
    "s3tables PutTableBucketStorageClass": (
        ADMIN,
        in_bucket(storageClassConfiguration={"storageClass": "STANDARD"}),
    ),
    "s3tables GetTableBucketStorageClass": (ADMIN, in_bucket()),
    "s3tables GetTableStorageClass": (LIMITED, in_table()),
    "s3tables PutTableBucketReplication": (ADMIN, lambda w: in_bucket(**w.rule())(w)),
    "s3tables GetTableBucketReplication": (
        ADMIN,
        lambda w: w.ruled("table_bucket", in_bucket()(w)),
    ),
    "s3tables DeleteTableBucketReplication": (
        ADMIN,
        lambda w: w.ruled("table_bucket", in_bucket()(w), token=True),
    ),
    "s3tables PutTableReplication": (ADMIN, lambda w: by_arn(w) | w.rule()),
    "s3tables GetTableReplication": (ADMIN, lambda w: w.ruled("table", by_arn(w))),
    "s3tables DeleteTableReplication": (ADMIN, lambda w: w.ruled("table", by_arn(w), token=True)),
    "s3tables GetTableReplicationStatus": (READER, lambda w: w.ruled("table", by_arn(w))),
    "s3tables DisassociateTableReplication": (ADMIN, World.replica),
    "s3 ListBuckets": (SIGNED_IN, {}),
    "s3 HeadBucket": (SIGNED_IN, in_storage()),
    "s3 GetBucketLocation": (SIGNED_IN, in_storage()),
    "s3 CreateBucket": (SIGNED_IN, in_storage()),
    "s3 ListObjects": (READER, folder_of),
    "s3 ListMultipartUploads": (READER, folder_of),
    "s3 GetObject": (READER, lambda w: w.file),
    "s3 HeadObject": (READER, lambda w: w.file),
    "s3 PutObject": (WRITER, lambda w: w.new_file),
    "s3 DeleteObject": (WRITER, lambda w: w.new_file),
    "s3 DeleteObjects": (
        WRITER,
        lambda w: in_storage(Delete={"Objects": [{"Key": w.new_file["Key"]}]})(w),
    ),
    "s3 CreateMultipartUpload": (WRITER, lambda w: w.new_file),
    "s3 UploadPart": (WRITER, lambda w: w.upload() | {"PartNumber": 2}),
    "s3 ListParts": (WRITER, World.upload),
    "s3 AbortMultipartUpload": (WRITER, World.upload),
    "s3 CompleteMultipartUpload": (
        WRITER,
        lambda w: w.upload() | {"MultipartUpload": {"Parts": [{"PartNumber": 1, "ETag": w.etag}]}},
    ),
}


# What else SQL can ask for, over HTTP and as PostgreSQL.
STATEMENTS = {
    "SELECT relname FROM pg_class UNION ALL SELECT nspname FROM pg_namespace": SIGNED_IN,
    "SELECT attname FROM pg_attribute": SIGNED_IN,
    "SELECT table_name, column_name FROM information_schema.columns": SIGNED_IN,
    "FROM ledgers.summary": LIMITED,
    "SHOW CREATE TABLE ledgers.payroll": READER,
    "INSERT INTO ledgers.payroll VALUES (3, 'x')": WRITER,
    "INSERT OVERWRITE ledgers.payroll VALUES (3, 'x')": WRITER,
    'INSERT INTO ledgers."payroll@audit" VALUES (3, NULL)': WRITER,
    "UPDATE ledgers.payroll SET id = 3": WRITER,
    "DELETE FROM ledgers.payroll WHERE id = 1": WRITER,
    "MERGE INTO ledgers.payroll USING (SELECT 1 AS id) USING (id) WHEN MATCHED THEN DELETE": WRITER,
    "TRUNCATE ledgers.payroll": WRITER,
    "CREATE TABLE ledgers.new (a INT)": WRITER,
    "CREATE OR REPLACE TABLE ledgers.payroll AS SELECT 1 AS id": WRITER,
    "CREATE VIEW ledgers.new AS SELECT 1 AS a": WRITER,
    "CREATE OR REPLACE VIEW ledgers.summary AS SELECT 1 AS a": WRITER,
    "ALTER TABLE ledgers.payroll ADD COLUMN note TEXT": WRITER,
    "ALTER TABLE ledgers.payroll RENAME TO new": WRITER,
    "COMMENT ON TABLE ledgers.payroll IS 'x'": WRITER,
    "DROP TABLE ledgers.payroll": WRITER,
    "DROP VIEW ledgers.summary": WRITER,
    "CREATE SCHEMA other": ADMIN,
    "DROP SCHEMA ledgers CASCADE": ADMIN,
}


class Cast:
    """A user for each role, and their clients."""

    def __init__(self, server):
        self.server = server
        self.url = server.url
        self.users = {role: new_user(server, name=role) for role in ROLES[1:]} | {"root": server}
        server.json("grant", ADMIN, "admin", "--all")
        keys = send(server, "POST", "/api/v1/scoped-keys", {"scope": "read-only"}).json()
        self.users[READ_ONLY] = server.with_keys(keys["access_key"], keys["secret_key"])
        self.session = functools.cache(self._session)
        self.boto = functools.cache(self._boto)

    def _session(self, role):
        session = requests.Session()
        if role != PUBLIC:
            session.headers["Authorization"] = f"Bearer {self.users[role].credential}"
        return session

    def _boto(self, role, service):
        if role != PUBLIC:
            return getattr(self.users[role], service)()
        return boto3.client(
            service, endpoint_url=self.url, config=Config(signature_version=UNSIGNED)
        )


def by_boto(world, role, service, operation, arguments):
    client = world.cast.boto(role, service)
    try:
        reply = getattr(client, botocore.xform_name(operation))(**arguments)
    except ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if error.response["Error"]["Code"] == "BucketAlreadyOwnedByYou":
            return 200, ""
        # Unsigned, nothing says that a request for the root is S3's.
        return 403 if (role, operation, status) == (PUBLIC, "ListBuckets", 404) else status, str(
            error
        )
    denied = [each["Code"] for each in reply.get("Errors", [])] == ["AccessDenied"]
    return 403 if denied else 200, str(reply)


def by_tool(world, role, name, arguments):
    params = {"name": name, "arguments": arguments | {"bucket": world.bucket}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    reply = world.http(role, "POST", "/mcp?allow-write=true", message)
    if reply.ok and reply.json()["result"]["isError"]:
        return 403 if " is denied" in reply.text else 400, reply.text
    return reply.status_code, reply.text


def by_postgres(world, role, sql):
    user = world.cast.users.get(role) or world.cast.server.with_keys("nobody", "nothing")
    try:
        with psycopg.connect(user.postgres_url(world.bucket), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return 200, str(cursor.description and (cursor.description, cursor.fetchall()))
    except psycopg.errors.InsufficientPrivilege as error:
        return 403, str(error)
    except psycopg.Error as error:
        return 401 if "password authentication failed" in str(error) else 400, str(error)


def attempt(world, role, route, arguments):
    """The status, and all that the caller is told."""
    first, rest = route.split(" ")
    if first in ("s3", "s3tables"):
        return by_boto(world, role, first, rest, arguments)
    if first == "mcp":
        return by_tool(world, role, rest, arguments)
    if first == "postgres":
        return by_postgres(world, role, arguments)
    if rest.endswith("/sql/sessions/{id}"):
        world.session(role)
    form = {"token": "ended"} if rest.endswith("/oauth/revoke") else None
    if rest.endswith("/oauth/tokens"):
        keys = () if role == PUBLIC else world.cast.users[role].keys.values()
        form = dict(
            zip(("client_id", "client_secret"), keys, strict=False), grant_type="client_credentials"
        )
    reply = world.http(role, first, rest, arguments, data=form)
    return reply.status_code, reply.text


@pytest.fixture(scope="module")
def casts(start, tmp_path_factory):
    """A fresh server now and then, since each world adds to its users' grants."""

    def one_by_one():
        while True:
            key = tmp_path_factory.mktemp("key") / "tables.key"
            with start("folder", "--no-auto-maintenance", "--encryption-key", key) as server:
                yield from [Cast(server)] * 15

    with contextlib.closing(one_by_one()) as each:
        yield each


@pytest.fixture
def cast(casts):
    return next(casts)


def test_each_route_has_an_entry(cast):
    routes = cast.session("root").get(f"{cast.url}/api/v1/routes").json()["routes"]
    listed = [
        ("{door} {name}" if "name" in each else "{method} {path}").format(**each) for each in routes
    ]
    assert sorted(listed) == sorted(ENTRIES)


@pytest.mark.parametrize("route", ENTRIES)
def test_who_passes(cast, route):
    check_who_passes(cast, route, *ENTRIES[route])


@pytest.mark.parametrize("sql", STATEMENTS)
def test_who_passes_with_a_statement(cast, sql):
    check_who_passes(cast, "postgres Query", STATEMENTS[sql], sql)
    if "pg_" not in sql:
        check_who_passes(cast, f"POST {BUCKET}/sql", STATEMENTS[sql], {"sql": sql})


def check_who_passes(cast, route, first_to_pass, prepare):
    world = None
    for rank, role in enumerate(ROLES):
        if world is None:
            world = World(cast)
            arguments = prepare(world) if callable(prepare) else prepare
        if role == first_to_pass and role in (WRITER, ADMIN) and not READS.match(route):
            assert attempt(world, READ_ONLY, route, arguments)[0] == 403
        status, told = attempt(world, role, route, arguments)
        if rank < ROLES.index(first_to_pass):
            assert status in ((401, 403) if role == PUBLIC else (403,)), (role, told)
        else:
            assert status < 300, (role, told)
            assert rank > 1 or ("ledgers" not in told and "payroll" not in told), (role, told)
            if rank >= ROLES.index(WRITER):
                world = None
        if rank < ROLES.index(READER):
            assert not re.search("classified|hidden_pay", told), (role, told)


def test_each_refusal_is_in_the_audit_log(cast):
    world = World(cast)
    denied = [
        route
        for route, (role, prepare) in ENTRIES.items()
        if role in ROLES[2:] and prepare in (None, T)
    ]
    before = len(audit(cast.users["root"], "principal = 'stranger' AND outcome = 'denied'"))
    for route in denied:
        assert attempt(world, SIGNED_IN, route, ENTRIES[route][1])[0] == 403
    records = audit(cast.users["root"], "principal = 'stranger' AND outcome = 'denied'")[before:]
    assert len(records) == len(denied) > 20
    for record, route in zip(records, denied, strict=True):
        assert route.endswith(record["request"].split(" ")[-1])
