"""The keys in `firn connect`'s settings that can only read, or commit but not drop."""

import pytest
import requests
from pyiceberg.exceptions import ForbiddenError

from engines.clients import clickhouse_csv, polars_rows
from governance import audit, call_tool, load, send, user_with
from helpers import (
    Rest,
    failure,
    ids,
    name_of,
    new_table,
    python,
    read_ids,
    s3_error,
    split,
    vended_s3,
)

CLIENTS = ["pyiceberg", "boto3", "aws", "spark", "duckdb", "trino", "flink", "polars", "clickhouse"]
CLIENTS += ["psql", "jdbc", "odbc", "sqlalchemy", "dbt", "superset"]


def as_clickhouse(user, *flags):
    """The server as the keys of that recipe reach it."""
    credential = user.json("connect", "clickhouse", *flags)["catalog_credential"]
    return user.with_keys(*credential.split(":"))


@pytest.mark.files_only
def test_clickhouse_reads_and_with_write_commits_and_its_close_drops_nothing(start):
    with start() as server:
        table = new_table(server)
        table.append(ids(1))
        name = f"firn.`{name_of(table)}`"
        assert clickhouse_csv(server, f"SELECT id FROM {name}") == "1\n"
        assert read_ids(table) == [1]
        clickhouse_csv(server, f"INSERT INTO {name} VALUES (2)", "--write")
        assert read_ids(table) == [1, 2]


def test_polars_reads_and_with_write_commits(firn):
    table = new_table(firn)
    name = name_of(table)
    table.append(ids(1))
    assert polars_rows(firn, name) == "[(1,)]"
    append = f"pl.DataFrame({{'id': [2]}}).write_iceberg(catalog.load_table({name!r}), 'append')"
    with pytest.raises(AssertionError, match="ACCESS_DENIED"):
        python(firn.run("connect", "polars").stdout + append)
    python(firn.run("connect", "polars", "--write").stdout + append)
    assert read_ids(table) == [1, 2]


@pytest.mark.parametrize("client", CLIENTS)
def test_read_only_settings_hold_only_the_read_only_keys(firn, client):
    printed = firn.run("connect", client, "--read-only").stdout
    assert firn.keys["FIRN_SECRET_KEY"] not in printed
    assert all(key in printed for key in as_clickhouse(firn).keys.values())


def test_recipes_hold_only_the_keys_of_the_request_and_none_too_wide(firn):
    def holders(**body):
        """The clients whose recipes have the secret key of the request."""
        reply = send(firn, "POST", "/api/v1/buckets/default/recipes", body)
        assert reply.headers["Cache-Control"] == "no-store"
        assert not any(key in reply.text for key in known)
        recipes = reply.json()["recipes"]
        assert [each["client"] for each in recipes] == CLIENTS
        assert all("SECRET_KEY" in each["text"] or "given" in each["text"] for each in recipes)
        return [each["client"] for each in recipes if "given" in each["text"]]

    known = [*firn.keys.values(), *as_clickhouse(firn).keys.values()]
    writers = [each for each in CLIENTS if each not in ("polars", "clickhouse")]
    for rights, access_key, expected in [
        ("usual", "ann", writers),
        ("write", "ann", writers),
        ("read-only", "ann", []),
        ("usual", "ann.no-drop", writers),
        ("write", "ann.no-drop", CLIENTS),
        ("read-only", "ann.read-only", CLIENTS),
    ]:
        assert holders(rights=rights) == []
        assert holders(rights=rights, access_key=access_key, secret_key="given") == expected
    for body, says in [({"rights": "all"}, "must be usual"), ({"access_key": "ann"}, "give both")]:
        assert says in send(firn, "POST", "/api/v1/buckets/default/recipes", body).text


def test_what_is_made_from_read_only_keys_can_only_read(firn):
    table = new_table(firn)
    table.append(ids(1))
    reader, name = as_clickhouse(firn), name_of(table)
    seen = reader.catalog().load_table(name)
    assert read_ids(seen) == [1]
    assert reader.rows(f"FROM {name}") == [(1,)]

    new_file = table.location() + "/data/new"
    for s3 in (reader.s3(), vended_s3(seen)):
        assert s3_error(s3.put_object, **split(new_file))[0] == "AccessDenied"
    assert call_tool(reader, "append_rows", table=name, rows=[{"id": 2}])[0]
    assert "read-only" in failure(reader, "delete", name, "--where", "id = 1")

    rest = Rest(reader)
    token = rest.session.headers["Authorization"].split()[1]
    exchange = "urn:ietf:params:oauth:grant-type:token-exchange"
    for form in (
        {"grant_type": exchange, "subject_token": token},
        {"grant_type": "authorization_code", "code": reader.json("ui")["url"].split("=")[1]},
    ):
        made = requests.post(f"{rest.root}/oauth/tokens", data=form).json()["access_token"]
        headers = {"Authorization": f"Bearer {made}"}
        assert rest.send("GET", rest.path_of(table), headers=headers).ok
        assert rest.send("DELETE", rest.path_of(table), headers=headers).status_code == 403
    url = f"{firn.url}/{new_file.removeprefix('s3://')}"
    to_sign = {"region": "us-east-1", "method": "PUT", "uri": url, "headers": {}}
    assert rest.send("POST", rest.path_of(table) + "/sign", to_sign).status_code == 403
    assert read_ids(table) == [1]


def test_no_drop_keys_commit_and_remove_no_name(firn):
    writer = as_clickhouse(firn, "--write")
    catalog, table = writer.catalog(), new_table(writer)
    table.append(ids(1))
    name, space = name_of(table), table.name()[0]
    for attempt in (
        lambda: catalog.drop_table(name),
        lambda: catalog.purge_table(name),
        lambda: catalog.rename_table(name, name + "2"),
        lambda: catalog.drop_namespace(space),
    ):
        with pytest.raises(ForbiddenError, match="no-drop"):
            attempt()
    assert read_ids(table) == [1]


def test_scoped_keys_give_no_wider_ones_and_end_with_their_own(firn):
    name = load(firn)
    user = user_with(firn, "write", name)
    reader, writer = as_clickhouse(user), as_clickhouse(user, "--write")
    assert "is denied" in failure(reader, "sql", f"FROM {load(firn)}")
    assert as_clickhouse(writer).keys == reader.keys
    assert "cannot give no-drop" in failure(reader, "connect", "clickhouse", "--write")
    assert send(writer, "POST", "/api/v1/scoped-keys", {"scope": "full"}).status_code == 400
    for wider in (user, writer):
        mixed = firn.with_keys(wider.keys["FIRN_ACCESS_KEY"], reader.keys["FIRN_SECRET_KEY"])
        assert send(mixed, "GET", "/api/v1/whoami").status_code == 401
    assert audit(firn, f"principal = '{user.name}' AND action = 'firn:DeriveKeys'")
    assert "excludes" in firn.run("connect", "aws", "--write", "--read-only").stderr

    firn.json("user", "rotate", user.name)
    assert send(reader, "GET", "/api/v1/whoami").status_code == 401
