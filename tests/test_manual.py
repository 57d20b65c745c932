"""Every command in the manual runs, and every link in it leads somewhere."""

import gzip
import json
import os
import re
import shutil
import subprocess
from contextlib import ExitStack

import boto3
import pytest
from moto.server import ThreadedMotoServer

from flows import event, lines, set_contract
from governance import load, send
from growth import catch_up, delete_sqlite, storage_flags
from helpers import python, split, stored_rows, unique
from manual import blocks, run_block
from sources import trips, write_file
from tools.harness import Firn, wait_for
from tools.mounts import unmount
from tools.setup_env import ROOT
from volumes import needs_fuse

pytestmark = pytest.mark.own_database

PAGES = sorted(
    str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)
ORDERS = "id,city,amount,rep,card,day\n1,Oslo,9.5,ann,4111-1111,2026-03-04\n"


class Reader:
    """Someone with a server, who follows a page."""

    def __init__(self, folder, stack, minio):
        self.folder, self.stack, self.minio = folder, stack, minio
        self.server = stack.enter_context(Firn(folder, env=minio.env))
        self.env = self.server.env | {"FIRN_URL": self.server.url}
        self.swaps = {
            "http://127.0.0.1:8181": self.server.url,
            "/etc/firn": folder,
            "/var/lib/firn": folder / "own",
        }
        (folder / "orders.csv").write_text(ORDERS)
        (folder / "firn-data").mkdir()
        (folder / "firn-data/credential").write_text(self.server.credential)

    def has(self, *tables, text=ORDERS):
        for name in tables:
            load(self.server, name, text)

    def follow(self, page, *numbers):
        """What those of its blocks print, or all."""
        found = blocks(f"docs/{page}.md")
        chosen = [found[each] for each in numbers] or found
        return "".join(run_block(each, self.folder, self.env, self.swaps) for each in chosen)


@pytest.fixture
def reader(tmp_path, minio):
    with ExitStack() as stack:
        yield Reader(tmp_path, stack, minio)


def test_access(reader, issuer, authority):
    reader.has("sales.orders")
    reader.swaps["https://login.example.com/realms/data"] = issuer.url
    reader.env["FIRN_CA_FILE"] = str(authority.file)
    assert "last4" in reader.follow("access")


def test_apply(reader):
    bucket = {"Type": "AWS::S3Tables::TableBucket", "Properties": {"TableBucketName": "lake"}}
    (reader.folder / "cdk.out").mkdir()
    (reader.folder / "cdk.out/Lake.template.json").write_text(
        json.dumps({"Resources": {"B": bucket}})
    )
    reader.follow("apply")
    assert len(reader.server.s3tables().list_table_buckets()["tableBuckets"]) == 2


def test_audit(reader):
    reader.has("ledger.entries")
    reader.server.json("table", "tag", "ledger.entries", "year-end-2026")
    reader.swaps["2033"] = "2120"
    assert "tax law" in reader.follow("audit")


def test_cli(reader):
    reader.has("hr.people", text="id,ssn\n1,a\n")
    assert "hr.people" in reader.follow("cli")
    assert reader.server.rows("SELECT city FROM sales.orders") == [("Oslo",)]


def test_contracts(reader):
    reader.has("shop.orders")
    set_contract(reader.server, "shop.orders", "checks: [{not_null: [city]}]")
    load(reader.server, "shop.orders", ORDERS + "2,,1.5,bob,5,2026-03-05\n")
    assert '"id":2' in reader.follow("contracts")


def test_delete(reader):
    reader.has("shop.orders")
    assert "deleted 1 row" in reader.follow("delete")


def test_delta(reader):
    reader.has("sales.orders")
    wait_for(lambda: "Delta mirror" in reader.follow("delta"), "the mirror to begin")


def test_deploy(reader, postgres):
    program = reader.folder / "spark/bin/spark-sql"
    program.parent.mkdir(parents=True)
    program.touch(0o700)
    with Firn(reader.folder / "first") as first:
        load(first, "a.t")
    first.data.rename(reader.folder / "own")
    reader.swaps |= {
        "http://127.0.0.1:9000": reader.minio.url,
        "KEY_ID=...": "KEY_ID=$AWS_ACCESS_KEY_ID",
        "ACCESS_KEY=...": "ACCESS_KEY=$AWS_SECRET_ACCESS_KEY",
        "MASTER_KEY=...": f"MASTER_KEY=$(cat {reader.folder}/own/master.key)",
        "postgresql://firn@db.example.com/firn": postgres.new_database(),
        "firn.example.com": "127.0.0.1",
        "spark.example.com": "127.0.0.1",
        "/opt/spark": program.parent.parent,
    }
    for numbers in ([0], [1, 2, 3]):
        reader.swaps["s3://lake/iceberg"] = f"s3://lake/{unique()}"
        assert "local_url" in reader.follow("deploy", *numbers)
    assert len(blocks("docs/deploy.md")) == 4


def test_engines(reader):
    printed = reader.follow("engines")
    assert (printed.count(".read-only"), ".no-drop" in printed) == (2, True)


def test_encryption(reader, authority):
    shutil.copy(authority.flags[1], reader.folder / "chain.pem")
    shutil.copy(authority.flags[3], reader.folder / "key.pem")
    reader.swaps[":8443"] = "127.0.0.1:0"
    assert "https://" in reader.follow("encryption")
    assert (reader.folder / "tables.key").exists()


def test_drops(reader):
    reader.has("shop.orders")
    assert "firn table undrop shop.orders --id" in reader.follow("drops")
    assert reader.server.rows("FROM shop.orders")


def test_erase(reader):
    reader.has("crm.people", text="id,email\n1,someone@example.org\n2,other\n")
    reader.has("shop.orders", text="id,buyer\n1,someone@example.org\n2,other\n")
    reader.swaps |= {"example.com": "example.org", "firn erase": "firn erase --yes"}
    reader.follow("erase", 0)
    assert reader.server.rows("SELECT id FROM crm.people") == [(2,)]
    reader.follow("erase", 1, 2)
    assert reader.server.rows("SELECT id FROM shop.orders") == [(2,)]
    assert reader.server.json("status")["drops"] == []


def test_health(reader):
    reader.has("sales.orders")
    assert "0.015" in reader.follow("health")


def test_import(reader):
    write_file(reader.folder / "lake/a.parquet", trips(0, 5))
    root = f"lake/{unique()}"
    for place in ("orders", "old/orders"):
        reader.minio.s3.upload_file(
            reader.folder / "lake/a.parquet", "lake", f"{root[5:]}/{place}/a.parquet"
        )
    other = reader.stack.enter_context(Firn(reader.folder / "other"))
    load(other, "crm.people")
    glue = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    glue.start()
    reader.stack.callback(glue.stop)
    url = "http://{}:{}".format(*glue.get_host_and_port())
    boto3.client(
        "glue", endpoint_url=url, aws_access_key_id="a", aws_secret_access_key="b"
    ).create_database(DatabaseInput={"Name": "sales"})
    reader.server.stop()
    reader.server.env["AWS_ENDPOINT_URL_GLUE"] = url
    reader.server.start()
    reader.swaps |= {
        "s3://lake/": f"s3://{root}/",
        " /lake/orders": " lake",
        "https://polaris.example.com/api/catalog": f"{other.url}/iceberg",
        "=prod": "=default",
        "ID:SECRET": other.credential,
    }
    reader.follow("import")
    for name in ("sales.orders", "sales.old_orders"):
        assert reader.server.rows(f"SELECT count(*) FROM {name}") == [(5,)]
    assert reader.server.rows("FROM crm.people") == other.rows("FROM crm.people")


def test_limits(reader):
    reader.has("sales.orders", "sales.orders")
    reader.follow("limits")
    assert len(reader.server.catalog().load_table("sales.orders").snapshots()) == 1


def test_load(reader):
    (reader.folder / "logs/a").mkdir(parents=True)
    (reader.folder / "logs/a/1.jsonl.gz").write_bytes(
        gzip.compress(b'{"id": 1, "ts": "2026-03-04T10:00:00Z"}')
    )
    (reader.folder / "changes.csv").write_text(ORDERS.replace("9.5", "2.5"))
    reader.follow("load")
    assert reader.server.rows("SELECT total FROM sales.daily") == [(2.5,)]


@pytest.mark.skipif(not shutil.which("jq"), reason="there is no jq")
def test_monitoring(reader):
    reader.swaps["/etc/prometheus"] = reader.folder
    reader.env |= dict(
        zip(
            ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), reader.server.keys.values(), strict=True
        )
    )
    reader.follow("monitoring")
    scraper = reader.server.with_keys(*(reader.folder / "firn.key").read_text().split(":"))
    assert send(scraper, "GET", "/metrics").ok


def test_recovery(reader):
    flags = storage_flags()
    with Firn(reader.folder / "first", *flags, env=reader.minio.env) as first:
        load(first, "a.t")
    delete_sqlite(first)
    first.data.rename(reader.folder / "own")
    reader.swaps["s3://lake/iceberg"] = flags[1]
    assert "1 table" in reader.follow("recovery")


def test_replication(reader):
    reader.has("sales.orders")
    reader.server.s3tables().create_table_bucket(name="archive")
    oslo = reader.stack.enter_context(Firn(reader.folder / "oslo"))
    reader.swaps |= {
        "https://firn.oslo.example.com": oslo.url,
        "ACCESS_KEY=...": "ACCESS_KEY=$FIRN_ACCESS_KEY",
        "SECRET_KEY=...": "SECRET_KEY=$FIRN_SECRET_KEY",
    }
    reader.follow("replication")
    assert len(catch_up(reader.server, "sales.orders")) == 2


def test_sql(reader):
    reader.has("sales.orders")
    (reader.folder / "report.sql").write_text("SELECT city FROM sales.orders")
    reader.swaps["# a prompt"] = "<<< 'SELECT 6 * 7;'"
    assert re.search(r"9\.5.*42", reader.follow("sql"), re.DOTALL)
    assert (reader.folder / "report.csv").read_text().split() == ["city", "Oslo"]


def test_follow(reader, logical):
    url = reader.env["SHOP"] = logical.new_database()
    reader.swaps["postgresql://app@db.example.com/shop"] = url
    assert "shop.orders" in reader.follow("follow", 0)
    wait_for(lambda: "following" in reader.server.run("stream", "show", "shop").stdout, "the copy")
    assert re.search(r"the same.*Bern +30.00.*removed", reader.follow("follow", 1, 2), re.DOTALL)
    assert len(blocks("docs/follow.md")) == 3


def test_streams(reader):
    """tests/engines/test_streams.py runs the block that needs Kafka."""
    reader.has("shop.orders")
    reader.server.json(
        "load", "marts.revenue", "--query", "SELECT sum(amount) AS total FROM shop.orders"
    )
    (reader.folder / "events.jsonl").write_text(lines([event("c", 1, {"id": 1})]))
    (reader.folder / "inbox").mkdir()
    (reader.folder / "inbox/1.csv").write_text(ORDERS)
    reader.swaps["/data/inbox"] = reader.folder / "inbox"
    assert "shop.orders" in reader.follow("streams", 0, 2, 3, 4)
    assert reader.server.rows("SELECT city FROM web.clicks") == [("Oslo",)]
    assert reader.server.rows("SELECT max(id) FROM shop.orders") == [(17,)]
    assert len(blocks("docs/streams.md")) == 5


def test_undo(reader):
    said = reader.follow("undo")
    assert re.search(r"Rolled back main of demo.orders\n.* 1 row\n.* 2 rows\nA rollback to", said)
    assert stored_rows(reader.server, "demo.orders") == [(1, "Oslo"), (2, "Bern")]
    assert {"audited", "before-migration"} < set(
        reader.server.catalog().load_table("demo.orders").refs()
    )


@needs_fuse
def test_volumes(reader):
    subprocess.run(["git", "init", "--quiet", reader.folder / "origin"], check=True)
    reader.server.json("user", "add", "agent")
    reader.swaps["https://example.com/repo.git"] = reader.folder / "origin"
    reader.stack.callback(unmount, reader.folder / "work")
    reader.follow("volumes")
    assert "repo/.git/HEAD" in str(
        reader.server.s3().list_objects_v2(**listing(reader.server))["Contents"]
    )


def listing(server):
    place = split(server.json("volume", "list")["volumes"][0]["location"])
    return {"Bucket": place["Bucket"], "Prefix": place["Key"]}


def test_sql_writes(reader):
    assert reader.follow("sql-writes").splitlines()[-2:] == ["INSERT 2", "UPDATE 1"]
    definitions, transaction = blocks("docs/sql-writes.md", "sql")
    archive = "CREATE TABLE sales.archive AS FROM sales.orders; INSERT INTO sales.orders VALUES (1, '2019-01-01', 5);"
    assert reader.server.run("sql", stdin=definitions + archive + transaction).returncode == 0
    assert [len(stored_rows(reader.server, f"sales.{name}")) for name in ("orders", "archive")] == [
        0,
        1,
    ]


def test_dbt(reader):
    """tests/engines/test_dbt.py runs dbt itself."""
    reader.has("raw.orders", "marts.orders", text="email\nann@x.org\n")
    reader.server.json("group", "add", "analysts")
    assert "pii" in reader.follow("dbt", 1)


def test_notebooks(reader):
    reader.has("shop.orders")
    code = reader.server.run("connect", "sqlalchemy").stdout + "".join(
        blocks("docs/notebooks.md", "python")
    )
    python(
        "import sqlite3\n" + re.sub(r"postgresql://USER[^\"]*", reader.server.postgres_url(), code)
    )
    assert stored_rows(reader.server, "shop.totals") == [("Oslo", 9.5)]
    assert stored_rows(reader.server, "shop.copy") == stored_rows(reader.server, "shop.orders")


def test_the_readme_and_its_make_targets(tmp_path):
    """What `make` does is tried by CI and by tests/test_install.py."""
    commands = "".join(blocks("README.md") + blocks("CONTRIBUTING.md")).splitlines(keepends=True)
    own = "".join(line for line in commands if not line.startswith(("make ", "git ", "export ")))
    assert "Bern   20.0\nOslo   10.0\n" in run_block(own, tmp_path, os.environ)
    named = re.findall(
        r"(?:^|`)make ([a-z]+)",
        "\n".join((ROOT / page).read_text() for page in PAGES),
        re.MULTILINE,
    )
    assert set(named) <= set(
        re.search(r"\.PHONY: (.*)", (ROOT / "Makefile").read_text())[1].split()
    )


def test_each_page_with_commands_has_a_test():
    tested = {f"docs/{name.removeprefix('test_').replace('_', '-')}.md" for name in globals()}
    elsewhere = {"README.md", "CONTRIBUTING.md", "docs/migrate.md"}
    assert [page for page in PAGES if blocks(page) and page not in tested | elsewhere] == []


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", (ROOT / page).read_text(), flags=re.M | re.S)
    for target, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
            ], (target, anchor)
