"""The commands, as a new user would type them."""

import contextlib
import json
import os
import pty
import re
import subprocess

import pyarrow as pa
import pytest

from helpers import IDS, append_each, edit_database, name_of, new_table, python, read_ids, unique
from tools.harness import BINARY, SECRET_KEY
from tools.setup_env import ROOT


def firn_in(folder, *args, **env):
    return subprocess.run(
        [BINARY, *args],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=60,
    )


@contextlib.contextmanager
def plain_serve(folder):
    """`firn serve` with no settings but a free port. Gives what it prints."""
    command = [BINARY, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            greeting = ""
            while not greeting.endswith("})\n"):
                line = process.stdout.readline()
                assert line, greeting
                greeting += line
            yield greeting
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_readme_works_with_what_the_server_prints(tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    with plain_serve(tmp_path) as greeting:
        credential = tmp_path / "firn-data/credential"
        assert credential.stat().st_mode & 0o777 == 0o600
        assert credential.read_text().partition(":")[2] not in greeting  # This is no terminal.
        assert python(greeting.partition("Python:")[2] + example) == "20\n"
        assert firn_in(tmp_path, "table", "list").stdout == "sales.orders\n"

        second = firn_in(tmp_path, "serve", "--listen", "127.0.0.1:0")
        assert second.returncode == 1
        assert "another firn server" in second.stderr

    # With the server gone, a command runs one of its own.
    assert firn_in(tmp_path, "maintain", "sales.orders").returncode == 0
    status = json.loads(firn_in(tmp_path, "--json", "status", "sales.orders").stdout)
    assert (status["data_files"], status["records"]) == (1, 20)


def test_connect_prints_settings_that_work(firn):
    table = new_table(firn)
    code = firn.run("connect", "pyiceberg").stdout
    assert python(f"{code}print(catalog.table_exists({table.name()}))") == "True\n"
    code = firn.run("connect", "boto3").stdout
    listing = (
        f"s3.list_objects_v2(Bucket=bucket, Prefix=prefix + 'tables/{table.metadata.table_uuid}/')"
    )
    assert python(f"{code}print({listing}['KeyCount'])") == "1\n"
    assert firn.json("connect", "pyiceberg")["uri"] == f"{firn.url}/iceberg"


def test_status_describe_and_history(firn):
    table = new_table(firn, pa.schema([("id", pa.int64()), ("tags", pa.list_(pa.string()))]))
    name = name_of(table)
    append_each(table, range(3))
    assert "waiting for 4 small files" in firn.run("status", name).stdout
    assert re.search(
        r"compact +merged 3 files \(.+\) into 1 \(.+\) in \S+\n", firn.run("maintain", name).stdout
    )
    status = firn.run("status", name).stdout
    for line in (
        "Data files +1 ",
        "Records +3\n",
        "Snapshots +4\n",
        "Last job .*merged 3 files",
        "Next job +none",
    ):
        assert re.search(line, status), status
    assert re.search(rf"{name} +1 ", firn.run("status").stdout)
    assert re.search("tags +list<string> +no", firn.run("table", "describe", name).stdout)
    assert re.search(r"replace +\+1 -3 +\+3 -3 +main\n$", firn.run("table", "history", name).stdout)
    history = firn.json("table", "history", name)["snapshots"]
    assert [each["id"] for each in history] == [
        each.snapshot_id for each in table.refresh().snapshots()
    ]


def test_odd_names_print_safely_and_read_back(firn):
    catalog, namespace = firn.catalog(), unique()
    catalog.create_namespace(namespace)
    catalog.create_table((namespace, 'a."b" +c'), IDS, properties={"note": "\x1b[2Jwiped"})
    (printed,) = (
        line for line in firn.run("table", "list").stdout.splitlines() if namespace in line
    )
    assert printed == f'{namespace}."a.""b"" +c"'
    assert r"\x1b[2Jwiped" in firn.run("table", "describe", printed).stdout


def test_maintain_shows_a_progress_bar_only_on_a_terminal(firn):
    table = new_table(firn)
    append_each(table, range(3))
    reader, terminal = pty.openpty()
    subprocess.run(
        [BINARY, "maintain", name_of(table), "--data", firn.data], stderr=terminal, check=True
    )
    assert re.search(rb"compact \[.*\] +\d+%", os.read(reader, 10_000))
    assert firn.run("maintain", name_of(table)).stderr == ""
    assert read_ids(table) == [0, 1, 2]


@pytest.mark.parametrize(
    ("args", "code", "says"),
    [
        (["status", "no.such"], 1, "Table does not exist: no.such"),
        (["status", "--bucket", "other"], 1, "no table bucket 'other'"),
        (["status", "nodot"], 2, "write namespace.table"),
        (["connect", "excel"], 2, "pyiceberg"),
        (["maintain"], 2, "TABLE is required"),
        (["lod", "x"], 2, "no command 'lod'"),
        (["table", "lst"], 2, "no command 'lst'"),
        (["serve", "--memory", "lots"], 2, "such as 512MB"),
        (["migrate"], 2, "--db is required"),
    ],
)
def test_mistakes_get_a_remedy_and_the_right_exit_code(firn, args, code, says):
    result = firn.run(*args)
    assert (result.returncode, result.stdout) == (code, "")
    assert says in result.stderr


def test_commands_say_when_they_find_no_server(firn, tmp_path):
    assert "or `firn serve`" in firn_in(tmp_path, "status").stderr
    assert list(tmp_path.iterdir()) == []
    wrong = {"FIRN_URL": firn.url, "FIRN_ACCESS_KEY": "who", "FIRN_SECRET_KEY": "what"}
    assert "refused the keys" in firn_in(tmp_path, "status", **wrong).stderr


def test_a_data_folder_keeps_its_storage_its_secrets_and_its_version(start, minio):
    with start() as server:
        table = new_table(server)
        append_each(table, range(2))
    files = [path for path in server.data.parent.rglob("*") if path.is_file()]
    assert not any(SECRET_KEY.encode() in path.read_bytes() for path in files)

    serve = ("serve", "--listen", "127.0.0.1:0", "--data", server.data)
    assert (
        "cannot move them"
        in firn_in(server.data, *serve, "--storage", "s3://lake/x", **minio.env).stderr
    )
    absent = firn_in(server.data.parent, *serve[:3], "--storage", "s3://absent", **minio.env)
    assert "check that the bucket exists" in absent.stderr
    edit_database(server, "INSERT INTO migrations VALUES ('catalog', 999)")
    assert "a newer firn wrote this database" in firn_in(server.data, *serve).stderr
