"""An error or a notice says which of its words are a subject, an option or a command."""

import asyncio
import uuid

import pytest

from flows import new_orders, post, route
from governance import send
from helpers import failure, fresh_name, name_of, new_table
from test_mcp import call, connect, refusal

AMBIGUOUS = "--force,day\n1,03/04/2026\n"


def mentions(parts, message):
    assert "".join(part["text"] for part in parts) == message
    return [part for part in parts if len(part) > 1]


def mentioned(reply):
    error = reply.json()["error"]
    return mentions(error["parts"], error["message"])


def upload(server, name, text, file="--evolve.csv"):
    return send(server, "POST", route(name, "load"), files={"file": (file, text)})


def test_a_load_names_its_subject_and_remedy_but_no_flag_in_a_users_text(firn):
    reply = upload(firn, fresh_name(), AMBIGUOUS)
    assert mentioned(reply) == [
        {"text": "--evolve.csv", "subject": "file"},
        {"text": "day", "subject": "column"},
        {"text": "--date-order dmy", "option": "date-order", "value": "dmy"},
        {"text": "--date-order mdy", "option": "date-order", "value": "mdy"},
        {"text": "--type day=string", "option": "type", "value": "day=string"},
    ]
    shown = failure(firn, "load", fresh_name(), "-", stdin=AMBIGUOUS)
    assert reply.json()["error"]["message"].removeprefix("--evolve.csv") in shown


def test_a_bad_row_and_a_notice_keep_their_parts(firn):
    name = fresh_name()
    loaded = upload(firn, name, "n,day\n1,23/04/2026\n", "a.csv").json()
    (notice,) = map(mentions, loaded["notice_parts"], loaded["notices"])
    assert [part.get("option", part["text"]) for part in notice] == ["a.csv", "date-order"]
    refused = mentioned(upload(firn, name, "n,day\n007,2026-04-23\n", "b.csv"))
    assert [part.get("option", part["text"]) for part in refused] == [
        "b.csv",
        "n",
        "type",
        "on-error",
    ]


def test_parts_pass_through_a_wrapping_error_and_a_query_process(firn):
    missing = f"{new_orders(firn)}_not"
    assert mentioned(post(firn, missing, [{"id": 1}])) == [
        {"text": missing, "subject": "table"},
        {"text": "`firn load`", "command": "firn load"},
    ]
    sql = {"sql": "ATTACH 'file'"}
    reply = send(firn, "POST", "/api/v1/buckets/default/sql", sql)
    assert {"text": "`firn load`", "command": "firn load"} in mentioned(reply)


def test_a_failed_job_keeps_its_parts(firn):
    table = new_table(firn)
    name = name_of(table)
    future = f"metadata/00099-{uuid.uuid4()}.metadata.json"
    firn.local_path(f"{table.location()}/{future}").write_text("{}")
    assert firn.run("maintain", name, "--only", "sweep").returncode == 1
    (job,) = send(firn, "GET", route(name, "jobs")).json()["jobs"]
    assert mentions(job["error_parts"], job["error"]) == [
        {"text": "`firn recover`", "command": "firn recover"}
    ]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_mcp_names_arguments_and_not_flags(firn, transport, tmp_path):
    def source(text):
        (tmp_path / "rows.csv").write_text(text)
        return {"content": text} if transport == "http" else {"files": [str(tmp_path / "rows.csv")]}

    async def session():
        async with connect(firn, transport, writes=True) as client:
            said = await refusal(client, "load", table=fresh_name(), **source(AMBIGUOUS))
            assert 'pass `date_order: "dmy"` or `date_order: "mdy"`' in said
            assert 'with `types: ["day=string"]`' in said
            rows = source("Order ID,day\n1,23/04/2026\n")
            loaded = await call(client, "load", table=fresh_name(), keep_names=True, **rows)
            assert loaded["notices"][0].endswith("`date_order` says otherwise")
            assert "notice_parts" not in loaded

    asyncio.run(session())
