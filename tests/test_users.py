"""Users, keys, groups and grants, and the limits on each principal."""

import concurrent.futures
import os
import subprocess
import time

import pytest
import requests
from pyiceberg.exceptions import ForbiddenError, NoSuchTableError

from governance import audit, call_tool, files_holding, load, new_user, send, user_with
from helpers import IDS, Rest, failure, ids, read_ids, s3_error, split, unique, vended_s3
from tools.harness import BINARY, Firn, wait_for


def tables_of(user, *flags):
    listed = user.json("table", "list", *flags)["tables"]
    return sorted(".".join([*each["namespace"], each["name"]]) for each in listed)


def test_a_new_user_can_do_nothing_until_granted(firn):
    name = load(firn)
    user = new_user(firn)
    assert user.json("whoami") == {"name": user.name, "groups": []}
    assert user.catalog().list_namespaces() == []
    assert "it needs read, which an admin gives with `firn grant`" in failure(
        user, "sql", f"FROM {name}"
    )

    assert (
        firn.run("grant", user.name, "read", name).stdout
        == f"{user.name} has read on table {name}\n"
    )
    table = user.catalog().load_table(name)
    assert read_ids(table) == [1, 2, 3, 4]
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        table.append(table.scan().to_arrow())

    firn.json("grant", user.name, "write", name)
    table.append(table.scan(row_filter="id = 1").to_arrow())
    firn.json("revoke", user.name, "write", name)
    assert read_ids(table) == [1, 1, 2, 3, 4]

    files = vended_s3(table)
    firn.json("revoke", user.name, name)
    assert s3_error(files.get_object, **split(table.metadata_location))[0] == "AccessDenied"
    assert "has no such grant" in failure(firn, "revoke", user.name, name)


@pytest.mark.parametrize("command", ["rotate", "revoke", "remove"])
def test_tokens_and_vended_keys_end_with_their_key(firn, command):
    name = load(firn)
    user = user_with(firn, "read", name)
    table, rest = user.catalog().load_table(name), Rest(user)
    files, place = vended_s3(table), split(table.metadata_location)
    assert files.get_object(**place)
    assert rest.send("GET", "namespaces").ok

    reply = firn.json("user", command, user.name)
    assert "refused the keys" in failure(user, "whoami")
    assert rest.send("GET", "namespaces").status_code == 401
    assert s3_error(files.get_object, **place)[0] == "InvalidAccessKeyId"
    if command == "rotate":
        assert (
            len(firn.with_keys(reply["access_key"], reply["secret_key"]).rows(f"FROM {name}")) == 4
        )
    if command == "remove":
        assert tables_of(new_user(firn, name=user.name)) == []


def test_a_rotation_may_leave_the_old_key_for_a_while(firn):
    user = new_user(firn)
    assert len(firn.json("user", "rotate", user.name, "--grace", "1h")["keys"]) == 2
    assert user.json("whoami")["name"] == user.name
    firn.json("user", "rotate", user.name, "--grace", "1s")
    wait_for(lambda: user.run("whoami").returncode == 1, "the old key to end")


def test_roots_keys_rotate_and_the_folder_follows(tmp_path):
    with Firn(tmp_path, env={"FIRN_ACCESS_KEY": "", "FIRN_SECRET_KEY": ""}) as server:
        credential = server.data / "credential"
        root = server.with_keys(*credential.read_text().split(":"))
        admin = user_with(root, "admin", "--all")
        assert "only root" in failure(admin, "user", "rotate", "root")
        assert "must keep a key" in failure(admin, "user", "revoke", "root")
        assert "cannot be removed" in failure(admin, "user", "remove", "root")
        keys = root.json("user", "rotate", "root")
        assert credential.read_text() == "{access_key}:{secret_key}".format(**keys)
        assert "refused the keys" in failure(root, "whoami")
        command = [BINARY, "whoami", "--data", server.data]
        assert subprocess.check_output(command, env=os.environ, text=True) == "root\n"


def test_no_secret_reaches_a_file_or_a_log(start):
    with start("folder", "--log-level", "debug") as server:
        name = load(server)
        user = user_with(server, "write", name)
        access_key, secret = user.keys.values()
        table = user.catalog().load_table(name)
        table.append(table.scan().to_arrow())
        assert "refused" in failure(server.with_keys(secret, access_key), "whoami")
        token = Rest(user).session.headers["Authorization"].split()[1]
        vended = table.io.properties["s3.secret-access-key"]
        assert secret not in server.run("user", "list", "--json").stdout
    assert files_holding(server.data.parent, access_key)
    for text in (secret, token, vended):
        assert files_holding(server.data.parent, text) == []


def test_a_group_passes_its_grants_to_its_members(firn):
    name, group = load(firn), f"Data/Science {unique()}"
    firn.json("group", "add", group)
    firn.json("grant", group, "read", name)
    first, second = new_user(firn, "--group", group), new_user(firn)
    assert (tables_of(first), tables_of(second)) == ([name], [])
    changed = firn.json("group", "members", group, "--add", second.name, "--remove", first.name)
    assert changed["members"] == [second.name]
    assert (tables_of(first), tables_of(second)) == ([], [name])
    firn.json("group", "remove", group)
    assert tables_of(second) == []


def test_grants_on_a_namespace_a_bucket_and_a_tag(firn):
    bucket = unique()
    firn.s3tables().create_table_bucket(name=bucket)
    there = ("--bucket", bucket)
    for name in ("a.one", "a.deep.two", "b.three", "b.four"):
        load(firn, name, "id\n1\n", *there)
    firn.json("table", "annotate", "b.three", "--tag", "tier=gold", *there)
    firn.json("table", "annotate", "a.one", "--tag", "tier=tin", *there)
    for flags, seen in [
        (("--namespace", "a"), ["a.deep.two", "a.one"]),
        (("--namespace", "a.deep"), ["a.deep.two"]),
        (("--tag", "tier=gold"), ["b.three"]),
        (("--tag", "tier"), ["a.one", "b.three"]),
        ((), ["a.deep.two", "a.one", "b.four", "b.three"]),
    ]:
        user = user_with(firn, "read", *flags, *there)
        assert (tables_of(user, *there), tables_of(user)) == (seen, [])
        assert [each["name"] for each in user.s3tables().list_table_buckets()["tableBuckets"]] == [
            bucket
        ]
        assert sorted(map(".".join, user.rows("SHOW TABLES", *there))) == seen
        assert user.catalog(warehouse=bucket).list_namespaces() == sorted(
            {(each[0],) for each in seen}
        )


def test_a_grant_follows_its_table_and_not_its_name(firn):
    name = load(firn)
    user = user_with(firn, "read", name)
    firn.catalog().rename_table(name, name + "2")
    load(firn, name)
    assert tables_of(user) == [name + "2"]
    assert [each["on"] for each in user.json("access", "list")["grants"]] == [name + "2"]


def test_pages_are_full_and_their_tokens_name_nothing_hidden(firn):
    space, catalog, user = unique(), firn.catalog(), new_user(firn)
    catalog.create_namespace(space)
    for i in range(40):
        catalog.create_table((space, f"t{i:02}"), IDS)
    for i in (3, 30, 31):
        firn.json("grant", user.name, "read", f"{space}.t{i:02}")
    page = Rest(user).send("GET", f"namespaces/{space}/tables?pageSize=2").json()
    assert ([each["name"] for each in page["identifiers"]], page["next-page-token"]) == (
        ["t03", "t30"],
        "dDMw",
    )
    arn = "arn:aws:s3tables:us-east-1:000000000000:bucket/default"
    pages = user.s3tables().get_paginator("list_tables").paginate(tableBucketARN=arn, maxTables=2)
    assert [[each["name"] for each in page["tables"]] for page in pages] == [
        ["t03", "t30"],
        ["t31"],
    ]


def test_a_stranger_cannot_tell_what_exists(firn):
    name, user = load(firn), new_user(firn)
    space = name.split(".")[0]
    for command in (("sql", "FROM {}"), ("table", "describe", "{}"), ("table", "undrop", "{}")):
        said = {
            failure(user, *(word.format(each) for word in command)).replace(each, "X")
            for each in (name, f"{space}.missing", "missing.t")
        }
        assert len(said) == 1
    assert space not in failure(user, "sql", "FROM t")
    assert call_tool(user, "list_tables") == (False, '{"tables":[]}')
    # Engines probe names next to those that they read, and need to hear that there is none.
    firn.json("grant", user.name, "read", name)
    with pytest.raises(NoSuchTableError):
        user.catalog().load_table(f"{name}.snapshots")


def test_a_pipeline_makes_what_it_needs_in_its_own_namespace(firn):
    space, catalog = unique(), firn.catalog()
    catalog.create_namespace(space)
    user = user_with(firn, "write", "--namespace", space)
    theirs = user.catalog()
    theirs.create_namespace_if_not_exists(space)
    with theirs.create_table_transaction(f"{space}.staged", IDS) as creation:
        creation.append(ids(1))
    theirs.rename_table(f"{space}.staged", f"{space}.t")
    assert read_ids(catalog.load_table(f"{space}.t")) == [1]
    with pytest.raises(ForbiddenError):
        theirs.create_namespace(unique())
    theirs.update_namespace_properties(space, updates={"comment": "mine"})
    with pytest.raises(ForbiddenError):
        theirs.update_namespace_properties(space, updates={"gc.enabled": "false"})
    assert "denied CreateTable" in failure(user, "load", f"{unique()}.t", "-", stdin="id\n1\n")

    only = user_with(firn, "write", f"{space}.t")
    only.catalog().create_table_if_not_exists(f"{space}.t", IDS).append(ids(2))
    with pytest.raises(ForbiddenError):
        only.catalog().drop_table(f"{space}.t")
    quarantining = ("load", f"{space}.t", "-", "--on-error", "quarantine")
    assert f"CreateTable on {space}.t_quarantine" in failure(only, *quarantining, stdin="id\nx\n")
    assert "denied" in failure(
        only, "load", f"{space}.t", "--query", f"SELECT id FROM {load(firn)}"
    )


def test_an_admin_of_a_namespace_grants_only_within_it(firn):
    inside, outside = load(firn), load(firn)
    admin, user = user_with(firn, "admin", "--namespace", inside.split(".")[0]), new_user(firn)
    admin.json("grant", user.name, "read", inside)
    for target in ((outside,), ("--bucket", "default"), ("--tag", "a"), ("--all",), ("--audit",)):
        assert "denied firn:Grant" in failure(admin, "grant", admin.name, "read", *target)
    assert {each["principal"] for each in admin.json("access", "list")["grants"]} == {
        admin.name,
        user.name,
    }


def test_explain_gives_the_reason(firn):
    name, group = load(firn), unique()
    firn.json("group", "add", group)
    firn.json("grant", group, "read", name, "--mask", "ssn=null")
    user = new_user(firn, "--group", group)
    said = firn.run("access", "explain", user.name, "read", name).stdout
    assert f"{user.name} is allowed, with limits" in said
    assert f"{group} has read on table {name} (masks: ssn=null)" in said
    for action, reason in [
        ("write", "it needs write"),
        ("s3tables:GetTableData", "limits its rows"),
    ]:
        reply = user.json("access", "explain", user.name, action, name)
        assert not reply["allowed"]
        assert reason in reply["checks"][0]["reason"]
    assert firn.json("access", "explain", "outsider", "read", name, "--group", group)["allowed"]


@pytest.mark.parametrize(
    ("arguments", "code", "says"),
    [
        (("grant", "USER", "read"), 2, "name one TABLE"),
        (("grant", "USER", "read", "TABLE", "--all"), 2, "name one TABLE"),
        (("grant", "USER", "read", "--all", "--bucket", "default"), 2, "name one TABLE"),
        (("grant", "USER", "select", "TABLE"), 2, "read,write,admin"),
        (("grant", "nobody", "read", "TABLE"), 1, "no user or group 'nobody'"),
        (("grant", "root", "read", "TABLE"), 1, "takes no grants"),
        (("grant", "USER", "read", "no.such"), 1, "does not exist"),
        (("grant", "USER", "write", "--audit"), 1, "only be read"),
        (("grant", "USER", "write", "TABLE", "--rows", "id = 1"), 1, "a writer has the files"),
        (("grant", "USER", "read", "TABLE", "--rows", ""), 1, "condition cannot be used"),
        (("grant", "USER", "read", "TABLE", "--rows", "id = current_user()"), 1, "is text"),
        (("grant", "USER", "read", "TABLE", "--columns", "nope"), 1, "the columns are id,"),
        (("grant", "USER", "read", "TABLE", "--columns", ""), 1, "the columns are id,"),
        (("grant", "USER", "read", "TABLE", "--mask", "ssn=stars"), 1, "null, hash and last4"),
        (("grant", "USER", "read", "--all", "--mask", "ssn=null"), 1, "by their tags"),
        (("grant", "USER", "read", "--all", "--rows", "id = 1"), 1, "grant on each table"),
        (("user", "add", "USER"), 1, "already"),
        (("user", "add", "a\nb"), 1, "control character"),
        (("user", "add", "x", "--group", "USER"), 1, "a user, not a group"),
    ],
)
def test_a_wrong_command_says_why_and_grants_nothing(firn, arguments, code, says):
    user = new_user(firn)
    words = {"USER": user.name, "TABLE": load(firn)}
    result = firn.run(*(words.get(each, each) for each in arguments))
    assert (result.returncode, says in result.stderr) == (code, True), result.stderr
    assert firn.json("access", "list", user.name)["grants"] == []


def test_one_principal_past_its_rate_is_slowed_and_no_other(start):
    with start("folder", "--rate-limit", "5") as server:
        user, other = new_user(server), new_user(server)
        s3, tables = user.s3(), user.s3tables()
        reply = wait_for(
            lambda: [
                r for r in [send(user, "GET", "/api/v1/whoami") for _ in range(9)] if not r.ok
            ],
            "a 429",
        )[0]
        assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
        assert "5 requests a second" in reply.text
        for call, code in (
            (s3.list_buckets, "SlowDown"),
            (tables.list_table_buckets, "TooManyRequestsException"),
        ):
            assert s3_error(lambda call=call: [call() for _ in range(100)])[0] == code
        form = {"grant_type": "client_credentials"}
        keys = tuple(user.credential.split(":"))
        assert 429 in {
            requests.post(f"{user.url}/iceberg/v1/oauth/tokens", form, auth=keys).status_code
            for _ in range(30)
        }
        assert send(other, "GET", "/api/v1/whoami").ok
        assert all(send(server, "GET", "/api/v1/whoami").ok for _ in range(30))
        time.sleep(1)
        assert send(user, "GET", "/api/v1/whoami").ok
        assert {each["principal"] for each in audit(server, "action = 'firn:Throttle'")} == {
            user.name
        }


def test_one_principal_cannot_hold_every_thread(start):
    with (
        start("folder", "--concurrency-limit", "1") as server,
        concurrent.futures.ThreadPoolExecutor() as pool,
    ):
        user = new_user(server)
        endless = {"sql": "SELECT count(*) FROM range(1000000000000000)", "timeout": "3s"}

        def hold():
            while send(user, "POST", "/api/v1/buckets/default/sql", endless).status_code == 429:
                pass

        held = pool.submit(hold)
        wait_for(
            lambda: "1 requests under way" in send(user, "GET", "/api/v1/whoami").text, "a refusal"
        )
        assert requests.get(f"{server.url}/health").ok
        held.result()
        assert send(user, "GET", "/api/v1/whoami").ok
