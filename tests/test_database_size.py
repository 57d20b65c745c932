"""A stream's commits leave the database and the audit log small."""

from flows import new_orders, posted
from governance import audit

COMMITS = 150


def stream(server, name, count):
    return [posted(server, name, [{"id": i}])["snapshot_id"] for i in range(count)]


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
