"""The console's SQL editor."""

import re

import pyarrow as pa
import pytest
from playwright.sync_api import expect

from helpers import ids, name_of, new_table, read_ids

pytestmark = [pytest.mark.files_only, pytest.mark.xdist_group("console")]


def test_enter_starts_a_line_and_tab_completes(console):
    page = console.page
    console.sign_in("sql")
    # The editor ignores keys for a moment after its list has opened.
    for typed, offered, key in [("SELECT 1 AS co", "count", "Enter"), ("ord", "order", "Tab")]:
        console.editor.press_sequentially(typed)
        expect(page.get_by_role("option", name=offered).first).to_be_visible()
        page.wait_for_timeout(200)
        page.keyboard.press(key)
    expect(console.editor.locator(".cm-line")).to_have_text(["SELECT 1 AS co", "ORDER"])


def test_a_query_completes_travels_in_time_and_downloads(server, console):
    page = console.page
    table = new_table(server, pa.schema([("serial_number", pa.int64())]))
    name, huge = name_of(table), 2**63 - 1
    for value in (huge, 2):
        table.append(pa.table({"serial_number": [value]}))
    first = table.snapshots()[0].snapshot_id
    console.sign_in("sql")

    for typed, offered in [(f"FROM {name[:8]}", name), (" t SELECT seri", "serial_number")]:
        console.editor.press_sequentially(typed)
        page.get_by_role("option", name=offered).click()
    console.editor.press_sequentially(" ORDER BY 1")
    page.keyboard.press("Control+Enter")
    console.expect_cells("2", str(huge))

    console.click("Time travel")
    console.dialog.get_by_label("As of").select_option(f"AT (VERSION => {first})")
    console.confirm("Apply and run")
    console.expect_cells(str(huge))
    assert console.download() == f"serial_number\n{huge}\n"
    expect(page).to_have_url(re.compile(str(first)))
    page.reload()
    expect(console.editor).to_contain_text(f"FROM {name} t AT (VERSION => {first}) SELECT")

    console.query("FROM range(30000)")
    expect(console.card("Result")).to_contain_text("The first 10,000 rows")
    assert console.download().split() == ["range", *map(str, range(30000))]

    console.query(f"SELECT nonsense FROM {name}")
    expect(page.get_by_role("alert")).to_contain_text("nonsense")
    assert console.take_refusals() == [400]


def test_statements_are_committed_also_before_a_long_result(server, console):
    table = new_table(server)
    table.append(ids(1, 2))
    console.sign_in("sql")
    for script, note in [
        (f"DELETE FROM {name_of(table)} WHERE id = 1", "DELETE of 1 row"),
        (f"INSERT INTO {name_of(table)} VALUES (3); FROM range(2000000)", "The first 10,000 rows"),
    ]:
        console.editor.fill(script)
        console.page.keyboard.press("Control+Enter")
        expect(console.page.get_by_text(note)).to_be_visible()
    assert read_ids(table) == [2, 3]
