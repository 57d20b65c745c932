"""Loading files and streams from the console."""

import re

import psycopg
import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from console.browser import table_path
from following import followed
from governance import load
from helpers import name_of, new_table, read_ids, stored_rows
from tools.harness import wait_for

pytestmark = [pytest.mark.files_only, pytest.mark.xdist_group("console")]


def test_an_empty_server_teaches_and_takes_a_dropped_file(start, open_console):
    with start("folder", "--no-auto-maintenance") as server:
        console = open_console(server)
        page = console.page
        console.sign_in()
        expect(page.get_by_label("settings", exact=True)).to_contain_text("load_catalog")

        dragged = page.evaluate_handle(
            """text => {
              const dragged = new DataTransfer();
              dragged.items.add(new File([text], "Q1 orders.csv"));
              return dragged;
            }""",
            "id,city\n1,Oslo\n2,Lima\n",
        )
        page.get_by_text("Drop a file here").dispatch_event("drop", {"dataTransfer": dragged})
        console.confirm("Load")
        console.expect_cells("1", "Oslo", "2", "Lima")
        assert stored_rows(server, "uploads.q1_orders") == [(1, "Oslo"), (2, "Lima")]
        console.context.close()


def test_a_bad_upload_says_why_and_can_be_mended(server, console):
    name = load(server, text="id,city\n1,Oslo\n")
    console.sign_in(table_path(*name.split(".")))

    def choose(text):
        file = {"name": "more.csv", "mimeType": "text/csv", "buffer": text.encode()}
        console.dialog.get_by_label("Files").set_input_files(file)

    console.click("Add rows")
    choose("id,city\ntwo,Lima\n")
    console.click("Load", console.dialog)
    expect(console.dialog.get_by_role("alert")).to_contain_text(re.compile(r"two.*Request \w+"))
    assert console.take_refusals() == [400]

    choose("id,city\n2,Lima\n")
    console.dialog.get_by_label("If the table has rows").select_option("overwrite")
    console.confirm("Replace all rows")
    console.expect_cells("2", "Lima")
    assert stored_rows(server, name) == [(2, "Lima")]
    assert set(server.catalog().load_table(name).refs()) == {"main"}
    # The time that the console shows names its snapshot.
    console.open_tab("Snapshots")
    oldest = console.card("Snapshots").get_by_role("listitem").last.inner_text()
    moment = re.search(r"\d{4}-[^·]* UTC", oldest)[0]
    assert server.rows(f"FROM {name} AT (TIMESTAMP => '{moment}')") == [(1, "Oslo")]

    console.click("Add rows")
    choose("id,city\n2,Lima\n")
    mode = console.dialog.get_by_label("If the table has rows")
    mode.select_option("upsert")
    console.click("Load", console.dialog)
    expect(console.dialog.get_by_role("alert")).to_contain_text("needs “Key columns”")
    assert console.take_refusals() == [400]
    mode.select_option("append")
    console.click("Load", console.dialog)
    expect(console.dialog).to_contain_text("loaded before: more.csv")
    expect(console.page.locator("body")).not_to_contain_text("--force")
    console.confirm("Load it again")
    assert stored_rows(server, name) == [(2, "Lima")] * 2


def test_an_upload_does_what_its_form_says(server, console):
    name = load(server, text="id,city,size\n1,Oslo,5\n")
    server.json("contract", "set", name, "-", stdin="checks: [{range: {column: id, min: 1}}]")
    console.sign_in(table_path(*name.split(".")))
    console.click("Add rows")
    dialog = console.dialog

    def refused(says):
        console.click("Load", dialog)
        expect(dialog.get_by_role("alert")).to_contain_text(says)
        assert console.take_refusals() == [400]

    content = "id,city\n1,Łódź\n0,Lima\n".encode("cp1250")
    file = {"name": "more.csv", "mimeType": "text/csv", "buffer": content}
    dialog.get_by_label("Files").set_input_files(file)
    dialog.get_by_label("If the table has rows").select_option("upsert")
    dialog.get_by_label("Key columns").fill("id")
    refused("“Encoding” under More options")
    dialog.get_by_text("More options", exact=True).click()
    dialog.get_by_label("Encoding").fill("windows-1250")
    refused("under “Columns that the file lacks”")
    dialog.get_by_label("Columns that the file lacks").select_option("keep")
    refused("breaks the contract")
    dialog.get_by_label("Set bad rows aside").check()
    console.confirm("Load")
    assert stored_rows(server, name) == [(1, "Łódź", 5)]


def test_a_stream_is_added_paused_resumed_and_removed(server, console):
    kafka = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = kafka.list_topics("clicks").brokers.values()
    kafka.produce("clicks", b'{"id": 7}')
    kafka.flush()
    table = new_table(server)
    console.sign_in("streams")
    console.click("Add a stream")
    console.dialog.get_by_label("Follow").select_option("kafka")
    fields = {"Name": "clicks", "Table": name_of(table), "Topic": "clicks"}
    for label, text in (fields | {"Brokers": f"{broker.host}:{broker.port}"}).items():
        console.dialog.get_by_label(label, exact=True).fill(text)
    console.confirm("Add")
    assert wait_for(lambda: read_ids(table), "the record") == [7]

    console.click("Pause")
    expect(console.page.get_by_role("row", name="clicks")).to_contain_text("Paused")
    kafka.produce("clicks", b'{"id": 8}')
    kafka.flush()
    console.click("Resume")
    console.dialog.get_by_label("From").fill("latest")
    console.confirm("Resume")
    kafka.produce("clicks", b"bad")
    kafka.flush()
    console.visit(table_path(*table.name(), tab="quality"))
    expect(console.card("Quarantine")).to_contain_text("1 bad row")
    assert read_ids(table) == [7]

    console.visit("streams")
    console.click("Remove")
    console.confirm("Remove")
    assert server.json("stream", "list")["streams"] == []


def test_a_database_is_followed_and_verified(server, console, logical):
    with followed(server, logical) as db:
        db.sql(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (n int); INSERT INTO t VALUES (7)"
        )
        console.sign_in("streams")
        console.click("Add a stream")
        for label, text in {"Name": db.name, "Database": db.url, "Namespace": db.name}.items():
            console.dialog.get_by_label(label, exact=True).fill(text)
        console.confirm("Add")
        tables = console.card(f"Tables of {db.name}")
        expect(tables.get_by_role("row", name="public.t")).to_contain_text(
            "Following", timeout=20_000
        )
        expect(tables.get_by_role("row", name="public.log")).to_contain_text("primary key")
        console.click("Verify")
        console.confirm("Verify")
        expect(console.page.get_by_text("all is as at the source")).to_be_visible()
        console.click("Remove")
        console.confirm("Remove")
        assert (db.slots(), db.rows("t")) == ([], [(7,)])


def test_a_session_is_ended(server, console):
    with psycopg.connect(server.postgres_url(), autocommit=True) as client:
        client.execute("SELECT 1")
        console.sign_in("sessions")
        console.click("End")
        console.confirm("End")
        with pytest.raises(psycopg.OperationalError):
            client.execute("SELECT 1")
