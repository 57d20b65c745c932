"""`delete` and `erase` with conditions that only SQL can work out."""

import pytest

from governance import files_holding, load
from helpers import failure, fresh_name, stored_rows

PLAIN = ("--set", "write.parquet.compression-codec=uncompressed")
PEOPLE = "id,email\n1,Zoe@x.org\n2,bob@x.org\n3,ZOE@x.org\n4,\n"
ZOE = "lower(email) = 'zoe@x.org'"


@pytest.mark.parametrize(
    ("where", "left"), [(ZOE, [2, 4]), ("id > 2", [1, 2]), ("id % 2 = 0", [1, 3])]
)
def test_a_dry_run_counts_what_delete_then_takes(firn, where, left):
    name = load(firn, text=PEOPLE)
    assert firn.json("delete", name, "--where", where, "--dry-run")["details"] == {
        "rows_matching": 2
    }
    assert len(stored_rows(firn, name)) == 4
    assert firn.json("delete", name, "--where", where)["details"]["rows_deleted"] == 2
    assert [row[0] for row in stored_rows(firn, name)] == left


@pytest.mark.parametrize("command", [["delete"], ["erase", "--yes"]])
@pytest.mark.parametrize(
    "where", ["abs(id) = 1) OR (true", "abs(id) = 1; DELETE FROM t", "lower(mail) = 'x'"]
)
def test_what_is_no_condition_on_the_table_takes_nothing(firn, command, where):
    name = load(firn, text=PEOPLE)
    assert firn.run(*command, name, "--where", where).returncode == 1
    assert len(stored_rows(firn, name)) == 4


def test_erase_finds_each_spelling_wherever_it_is(start):
    with start("folder", "--no-auto-maintenance") as server:
        name = load(server, fresh_name(), PEOPLE + "5,zOe@x.org\n", *PLAIN)
        server.json("delete", name, "--where", "id = 5")
        load(
            server,
            name,
            "id,email\nsix,zoE@x.org\n7,cy@x.org\nbad,dee@x.org\n",
            "--on-error",
            "quarantine",
        )
        receipt = server.json("erase", name, "--where", ZOE, "--yes")["details"]
        assert receipt["left"] == []
        assert [row[0] for row in stored_rows(server, name)] == [2, 4, 7]
        assert server.rows(f"SELECT raw FROM {name}_quarantine") == [("bad,dee@x.org",)]
        for spelling in ("Zoe@", "ZOE@", "zOe@", "zoE@", "zoe@"):
            assert files_holding(server.data, spelling) == []


def test_erase_refuses_a_condition_that_holds_for_too_many_values(firn):
    name = fresh_name()
    firn.json("load", name, "--query", "SELECT range AS id FROM range(10001)")
    assert "10000 different values" in failure(
        firn, "erase", name, "--where", "abs(id) >= 0", "--yes"
    )
