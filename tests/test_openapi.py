"""The OpenAPI document, against the routes that the binary lists and the replies that it gives."""

import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

from helpers import unique
from test_access_matrix import (
    BUCKET,
    ENTRIES,
    LIMITED,
    OWN_TABLE,
    PUBLIC,
    TABLE,
    VOLUME,
    Cast,
    World,
)
from tools.harness import wait_for
from tools.setup_env import ROOT

pytestmark = [pytest.mark.files_only, pytest.mark.xdist_group("openapi")]

TEXT = (ROOT / "docs/openapi.yaml").read_text()
DOCUMENT = yaml.safe_load(TEXT)
# By the names that the binary has for them.
OPERATIONS = {
    f"{method.upper()} {path.replace('{bucket}', '{prefix}')}": operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
JSON = "application/json"
# Where any field is a column, or the refusal of one lists no others.
FREE_BODIES = {f"POST {OWN_TABLE}/rows", f"POST {OWN_TABLE}/contract"}


def resolved(node):
    if "$ref" not in node:
        return node
    _, _, kind, name = node["$ref"].split("/")
    return DOCUMENT["components"][kind][name]


def closed(schema, is_base=False):
    """As documented, but no object may have a field that is not. A base leaves that to its user."""
    schema = dict(schema)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = closed(schema[key])
    for key in schema.keys() & {"allOf", "anyOf"}:
        schema[key] = [closed(each, key == "allOf") for each in schema[key]]
    if "properties" in schema:
        schema["properties"] = {name: closed(each) for name, each in schema["properties"].items()}
    if not is_base and (schema.get("type") == "object" or schema.keys() & {"$ref", "allOf"}):
        schema["unevaluatedProperties"] = False
    return schema


SCHEMAS = {name: closed(each, True) for name, each in DOCUMENT["components"]["schemas"].items()}


def faults(value, schema):
    whole = closed(schema) | {"components": {"schemas": SCHEMAS}}
    validator = Draft202012Validator(whole, format_checker=Draft202012Validator.FORMAT_CHECKER)
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]


def fields(schema):
    schema = resolved(schema)
    return set(schema.get("properties", ())).union(*map(fields, schema.get("allOf", ())))


def checked(world, method, path, body=None, *, role="root", fails=False, **options):
    """The reply, once it and the request are found to be as documented."""
    operation = OPERATIONS[f"{method} {path}"]
    if body and not fails:
        assert faults(body, operation["requestBody"]["content"][JSON]["schema"]) == []
    params = options.get("params", world.query if path.startswith(VOLUME) else ())
    assert set(params) <= {resolved(each)["name"] for each in operation.get("parameters", ())}
    reply = world.http(role, method, path, body, **options)
    assert reply.ok != fails, reply.text
    response = resolved(operation["responses"]["default" if fails else str(reply.status_code)])
    if reply.status_code == 204:
        return None
    kind = reply.headers["Content-Type"].partition(";")[0]
    assert kind in response["content"]
    schema = response["content"][kind].get("schema", {})
    if kind == "application/x-ndjson" and "$ref" in schema:
        for line in reply.text.splitlines():
            assert faults(json.loads(line), schema) == []
    if kind != JSON:
        return reply.text
    assert faults(reply.json(), schema) == []
    return reply.json()


@pytest.fixture(scope="module")
def cast(start, tmp_path_factory):
    key = tmp_path_factory.mktemp("key") / "tables.key"
    with start("folder", "--no-auto-maintenance", "--encryption-key", key) as server:
        yield Cast(server)


@pytest.fixture(scope="module")
def full(cast):
    """A world with something in each list that a reply can have."""
    world = World(cast)

    def post(end, body, **options):
        return checked(world, "POST", f"{OWN_TABLE}/{end}", body, **options)

    post("alter", {"add_columns": ["note string"], "partition_by": "hidden_pay", "sort_by": "id"})
    post("annotate", {"owner": "hr", "tags": ["a=b"], "column_tags": ["id:key"]})
    post("load", None, files={"file": ("more.csv", "id,hidden_pay\n3,x\n")})
    post("load", {"query": "SELECT max(id) AS id, 'x' AS hidden_pay FROM ledgers.payroll"})
    post("contract", {"key": ["id"], "freshness": "1h"})
    world.ids["id"] = post("maintain", {"grace": "0s", "only": "sweep"})["jobs"][-1]["id"]
    checked(world, "GET", "/api/v1/jobs/{id}", params={"wait_ms": 30000})
    post("lock", {"until": "1h"})
    post("streams", world.stream() | {"mode": "upsert", "key": ["id"]})
    checked(world, "POST", BUCKET + "/namespaces/{namespace}/streams", world.database())
    other = cast.boto("root", "s3tables").create_table_bucket(name=unique())["arn"]
    post("replication", {"add": [other]})
    checked(world, "POST", "/api/v1/peers", world.peer())
    checked(world, "POST", "/api/v1/groups", {"name": unique()})
    wait_for(lambda: world.root("GET", OWN_TABLE + "/status")["replication"], "a replica")
    return world


def test_the_served_document_is_valid(full):
    assert checked(full, "GET", "/api/v1/openapi.yaml") == TEXT
    assert [error.message for error in OpenAPIV31SpecValidator(DOCUMENT).iter_errors()] == []


def test_its_operations_are_the_routes(full):
    routes = checked(full, "GET", "/api/v1/routes")["routes"]
    own = [each for each in routes if each["door"] in ("api", "metrics", "health")]
    assert sorted(OPERATIONS) == sorted("{method} {path}".format(**each) for each in own)


@pytest.mark.parametrize("route", OPERATIONS)
def test_a_reply_is_as_documented(cast, full, route):
    method, path = route.split(" ")
    _, prepare = ENTRIES[route]
    if method == "GET" and not re.search("/volumes|/(sessions|streams)/{id}", path):
        world, body = full, None
    else:
        world = World(cast)
        body = prepare(world) if callable(prepare) else prepare
    is_open = OPERATIONS[route].get("security") == []
    checked(world, method, path, body, role=PUBLIC, fails=not is_open)

    if (
        JSON in OPERATIONS[route].get("requestBody", {}).get("content", ())
        and route not in FREE_BODIES
    ):
        refusal = checked(world, method, path, {"other": 1}, fails=True)["error"]["message"]
        known = set(re.search("there are (.*)", refusal)[1].split(", "))
        assert known == fields(OPERATIONS[route]["requestBody"]["content"][JSON]["schema"])
    checked(world, method, path, body)


def test_the_other_forms_of_replies(cast):
    world = World(cast)
    assert checked(world, "GET", OWN_TABLE, role=LIMITED)["limited"]
    assert checked(world, "GET", BUCKET + "/overview", role=LIMITED)["tables"][0]["limited"]
    assert checked(world, "GET", BUCKET + "/cost", params={"by": "tag:a"})["groups"]
    assert checked(world, "GET", BUCKET + "/search", params={"q": "id"})["tables"][0]["columns"]
    for more in ({"text": True}, {"format": "jsonl"}, {"format": "arrow"}):
        assert checked(world, "POST", BUCKET + "/sql", {"sql": "FROM ledgers.payroll"} | more)
    assert checked(world, "POST", OWN_TABLE + "/maintain", {"dry_run": True})["plan"]
    blanks = "key:\nchecks: [{range: {column: id, min: 0, max: }}]"
    assert "key" not in checked(world, "POST", OWN_TABLE + "/contract", data=blanks)["contract"]
    grant = {"principal": LIMITED, "table": "ledgers.payroll"}
    assert checked(world, "POST", BUCKET + "/grants/explain", grant | {"action": "read"})["limits"]
    plain = grant | {"level": "read", "lift_limits": True}
    assert checked(world, "POST", BUCKET + "/grants", plain)["replaced"]
    assert checked(world, "POST", "/api/v1/users", {"name": unique(), "oidc": True})["oidc"]
    erased = World(cast)
    assert checked(erased, "POST", OWN_TABLE + "/erase", {"where": "id = 1"})["kind"] == "erase"
    world.root("DELETE", TABLE)
    assert checked(world, "GET", BUCKET + "/tables", params={"dropped": "true"})["tables"]
    assert checked(world, "GET", OWN_TABLE, fails=True)["error"]["code"] == 404


def test_a_field_that_is_not_documented_is_found(full):
    schema = {"$ref": "#/components/schemas/Status"}
    status = checked(full, "GET", OWN_TABLE + "/status")
    assert faults(status | {"other": 1}, schema)
    for part in ("last_job", "next_job", "quality"):
        assert faults(status | {part: status[part] | {"other": 1}}, schema)
