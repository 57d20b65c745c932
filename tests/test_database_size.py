"""A stream's commits leave the database and the audit log small."""

import json

import pytest

from flows import new_orders, posted
from governance import audit
from helpers import python

COMMITS = 150
# These have a row for each file or snapshot that is still stored.
OF_FILES = {"referenced_files", "live_files", "spent_metadata", "thinned_snapshots"}


def row_counts(server):
    counts = python(f"""
import json, sqlite3
db = sqlite3.connect({str(server.data / "firn.db")!r})
names = [name for name, in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
print(json.dumps({{n: db.execute(f"SELECT count(*) FROM {{n}}").fetchone()[0] for n in names}}))
""")
    return json.loads(counts)


def stream(server, name, count):
    return [posted(server, name, [{"id": i}])["snapshot_id"] for i in range(count)]


@pytest.mark.own_database
def test_commits_leave_no_rows_but_those_of_stored_files(start):
    with start("folder") as server:
        name = new_orders(server)
        stream(server, name, COMMITS)
        server.maintain(name, "--grace", "0s")
        stream(server, name, 20)
    counts = row_counts(server)
    files = [path for path in server.data.glob("objects/*/tables/**/*") if path.is_file()]
    assert {key: n for key, n in counts.items() if key in OF_FILES and n > len(files)} == {}
    assert {key: n for key, n in counts.items() if key not in OF_FILES and n > 50} == {}


def test_a_fast_stream_takes_few_audit_records_and_they_name_each_snapshot(firn):
    name = new_orders(firn)
    made = stream(firn, name, COMMITS)
    firn.json("verify", name)
    ours = f"namespace = '{name.split('.')[0]}' AND detail LIKE '%append%'"
    records = audit(firn, ours)
    assert len(records) < COMMITS - 10
    assert sum(each["count"] for each in records) == COMMITS
    named = [each["detail"].get("snapshot_ids", [each["snapshot_id"]]) for each in records]
    assert sorted(id_ for ids in named for id_ in ids) == sorted(made)
    summed = next(ids for ids in named if len(ids) > 1)
    assert len(audit(firn, f"list_contains((detail->'snapshot_ids')::BIGINT[], {summed[0]})")) == 1
