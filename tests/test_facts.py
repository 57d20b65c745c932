"""Owners, descriptions, column docs and tags."""

import json

import pytest

from governance import call_tool, load, user_with
from helpers import failure, unique


@pytest.fixture(scope="module")
def bucket(firn):
    flags = ("--bucket", unique())
    firn.s3tables().create_table_bucket(name=flags[1])
    for name in ("hr.people", "hr.leavers", "shop.orders"):
        load(firn, name, "id,ssn\n1,a\n" if name.startswith("hr") else "id,total\n1,2\n", *flags)
    facts = ("--owner", "Payroll", "--description", "Alle Ärzte = staff", "--tag", "tier=gold")
    columns = ("--column-doc", "ssn=Tax number, as a=b", "--column-tag", "SSN:pii=high")
    firn.json("table", "annotate", "hr.people", *facts, *columns, *flags)
    return flags


def found(user, *words):
    return [each["name"] for each in user.json("search", *words)["tables"]]


def test_facts_are_those_that_other_clients_know(firn, bucket):
    table = firn.catalog(warehouse=bucket[1]).load_table("hr.people")
    assert (table.properties["owner"], table.properties["comment"]) == (
        "Payroll",
        "Alle Ärzte = staff",
    )
    assert table.schema().find_field("ssn").doc == "Tax number, as a=b"
    described = firn.json("table", "describe", "hr.people", *bucket)
    assert described["column_tags"] == {"ssn": {"pii": "high"}}
    arn = f"arn:aws:s3tables:us-east-1:000000000000:bucket/{bucket[1]}/table/{described['id']}"
    assert (
        firn.s3tables().list_tags_for_resource(resourceArn=arn)["tags"]
        == described["tags"]
        == {"tier": "gold"}
    )


@pytest.mark.parametrize(
    ("words", "tables"),
    [
        (("ssn",), ["leavers", "people"]),
        (("ärzte", "TAX"), ["people"]),
        (("ssn", "total"), []),
        (("shop.",), ["orders"]),
        (("%",), []),
        (("--tag", "pii"), ["people"]),
        (("--tag", "tier=tin"), []),
        (("--owner", "payroll"), ["people"]),
    ],
)
def test_search(firn, bucket, words, tables):
    assert found(firn, *words, *bucket) == tables


def test_search_follows_an_engines_commit_and_the_callers_rights(firn, bucket):
    word = unique()
    with firn.catalog(warehouse=bucket[1]).load_table("shop.orders").update_schema() as update:
        update.update_column("total", doc=word)
    reader = user_with(firn, "read", "--namespace", "shop", *bucket)
    (hit,) = json.loads(call_tool(reader, "search_tables", words=word, bucket=bucket[1])[1])[
        "tables"
    ]
    assert (hit["name"], hit["columns"]) == ("orders", [{"name": "total", "doc": word, "tags": {}}])
    assert found(reader, "id", *bucket) == ["orders"]


def test_facts_are_removed_and_a_wrong_one_changes_nothing(firn):
    annotate = ("table", "annotate", load(firn))
    firn.json(
        *annotate, "--owner", "a", "--tag", "t", "--column-tag", "id:k", "--column-doc", "id=d"
    )
    assert "the columns are" in failure(firn, *annotate, "--untag", "t", "--column-doc", "nope=d")
    assert "COLUMN:KEY=VALUE" in failure(firn, *annotate, "--owner", "b", "--column-tag", "id")
    kept = firn.json("table", "describe", annotate[2])
    assert (kept["owner"], kept["tags"]) == ("a", {"t": ""})
    left = firn.json(
        *annotate, "--owner", "", "--untag", "t", "--column-untag", "id:k", "--column-doc", "id="
    )
    assert (left["owner"], left["tags"], left["column_tags"], left["columns"][0]["doc"]) == (
        None,
        {},
        {},
        None,
    )
