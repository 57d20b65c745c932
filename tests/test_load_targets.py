"""Loads into a branch, into some partitions, and with the names of their files."""

from governance import load
from helpers import failure, fresh_name, stored_rows

DAYS = "id,day,v\n1,2026-01-01,a\n2,2026-01-02,b\n3,2026-01-03,c\n"


def test_a_branch_takes_each_mode_and_knows_its_own_files(firn, tmp_path):
    name = load(firn, text="id,v,w\n1,a,x\n")
    file = tmp_path / "more.csv"
    file.write_text("id,v,w\n2,b,y\n")
    on_branch = ("--branch", "audit")
    assert [firn.json("load", name, file, *on_branch)["rows_added"] for _ in range(2)] == [1, 0]
    load(
        firn,
        name,
        "id,v\n2,B\n",
        "--mode",
        "upsert",
        "--key",
        "id",
        "--missing",
        "keep",
        *on_branch,
    )
    branch = f"FROM {name} AT (VERSION => 'audit') ORDER BY id"
    assert firn.rows(branch) == [(1, "a", "x"), (2, "B", "y")]
    load(firn, name, "id,v,w\n9,z,z\n", "--mode", "overwrite", *on_branch)
    assert (firn.rows(branch), stored_rows(firn, name)) == ([(9, "z", "z")], [(1, "a", "x")])
    assert firn.json("load", name, file)["rows_added"] == 1


def test_an_overwrite_of_partitions_leaves_the_others(firn):
    name = load(firn, fresh_name(), DAYS + "4,2026-01-02,d\n", "--partition-by", "day")
    firn.json("delete", name, "--where", "id = 4")
    only = ("--mode", "overwrite", "--only-partitions")
    new = "id,day,v\n5,2026-01-02,e\n6,2026-01-04,f\n"
    assert firn.json("load", name, "-", "--format", "csv", *only, stdin=new)["rows_removed"] == 1
    assert [row[0] for row in stored_rows(firn, name)] == [1, 3, 5, 6]
    firn.json("table", "alter", name, "--partition-by", "month(day)")
    assert "another way" in failure(firn, "load", name, "-", "--format", "csv", *only, stdin=new)
    plain = load(firn, text=DAYS)
    assert "with partitions" in failure(
        firn, "load", plain, "-", "--format", "csv", *only, stdin=new
    )


def test_each_row_names_its_file(firn, tmp_path):
    files = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for number, file in enumerate(files):
        file.write_text(f"id\n{number}\n")
    name = fresh_name()
    firn.json("load", name, *files, "--source-column", "file")
    assert stored_rows(firn, name) == [(0, str(files[0])), (1, str(files[1]))]
    assert "of its own" in failure(firn, "load", fresh_name(), *files, "--source-column", "id")
