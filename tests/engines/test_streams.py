"""Streams from a real Kafka broker, and quality checks, with Spark and DuckDB as the judges."""

import datetime as dt
import json
import random
import re
import signal
import time

import pyarrow as pa
import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from engines.kafka import PASSWORD
from engines.test_spark_growth import attach
from flows import ORDERS, Webhook, change_log, event, new_orders, posted, quality, set_contract
from governance import files_holding, send
from growth import offline_json, storage_flags
from helpers import failure, stored_rows, unique
from manual import blocks, run_block
from tools.harness import Firn, wait_for

pytestmark = pytest.mark.xdist_group("spark")


def values(numbers):
    return [f'{{"id": {each}}}' for each in numbers]


def add(server, kafka, name, topic, *flags, stream=None, every="100ms"):
    flags = ("--topic", topic, "--commit-every", every, *flags)
    if "--brokers" not in flags:
        flags += ("--brokers", kafka.address)
    return server.json("stream", "add", stream or unique(), name, *flags)["name"]


def shown(server, stream):
    streams = send(server, "GET", "/api/v1/buckets/default/streams").json()["streams"]
    return next(each for each in streams if each["name"] == stream)


def read_so_far(server, stream):
    return sum(shown(server, stream)["offsets"].values())


def reach(server, stream, count):
    wait_for(lambda: read_so_far(server, stream) >= count, f"{count} records")


def ids_of(server, name):
    return [row[0] for row in stored_rows(server, name)]


def test_a_million_records_through_ten_kills(start, kafka, spark, sql):
    rng, topic = random.Random(1), kafka.new_topic(4)
    hurried = {
        "firn.compaction.max-delay": "200ms",
        "firn.compaction.min-input-files": "2",
        "history.expire.max-snapshot-age-ms": "1",
    }
    with start() as server:
        name = new_orders(server, properties=hurried)
        stream = add(server, kafka, name, topic)
        for start_at in range(0, 1_000_000, 100_000):
            kafka.send(topic, values(range(start_at, start_at + 100_000)))
            reach(server, stream, start_at + 1)
            time.sleep(rng.random() / 4)
            server.kill()
            server.start()
        reach(server, stream, 1_000_000)
        wait_for(lambda: shown(server, stream)["lag"] == 0, "no lag")
        jobs = server.json("table", "jobs", name)["jobs"]
        assert {"compact", "expire"} <= {
            each["kind"] for each in jobs if each["state"] == "succeeded"
        }
        figures = f"SELECT count(*), count(DISTINCT id), min(id), max(id) FROM {attach(spark, server)}.{name}"
        assert sql(figures) == [(1_000_000, 1_000_000, 0, 999_999)]


def test_a_second_server_takes_over_from_a_stalled_one(minio, postgres, kafka, tmp_path):
    flags = (*storage_flags(), "--db", postgres.new_database())
    env = minio.env | {"FIRN_MASTER_KEY": "ab" * 32}
    topic = kafka.new_topic()
    with Firn(tmp_path / "a", *flags, env=env) as first:
        name = new_orders(first)
        stream = add(first, kafka, name, topic, every="2s")
        kafka.send(topic, values(range(5)))
        with Firn(tmp_path / "b", *flags, env=env) as second:
            reach(second, stream, 5)
            kafka.send(topic, values(range(5, 10)))
            wait_for(lambda: shown(second, stream)["lag"] == 5, "it to hold the records")
            first.process.send_signal(signal.SIGSTOP)
            try:
                reach(second, stream, 10)
            finally:
                first.process.send_signal(signal.SIGCONT)
            kafka.send(topic, values([10]))
            reach(second, stream, 11)
            assert ids_of(second, name) == list(range(11))


def test_offsets_outlast_any_expiry_and_follow_a_rollback(start, kafka, spark, sql):
    topic = kafka.new_topic()
    with start("folder", "--no-auto-maintenance") as server:
        name, catalog = new_orders(server), attach(spark, server)
        stream = add(server, kafka, name, topic)
        kafka.send(topic, values([0]))
        reach(server, stream, 1)
        assert server.json("stream", "pause", stream)["state"] == "paused"
        kafka.send(topic, values([1]))
        sql(f"INSERT INTO {catalog}.{name} VALUES (100, 'a', 0)")
        sql(f"CALL {catalog}.system.expire_snapshots('{name}', TIMESTAMP '2100-01-01 00:00:00')")
        (kept,) = server.catalog().load_table(name).snapshots()
        assert ids_of(server, name) == [0, 100]

        server.stop()
        for path in server.data.glob("firn.db*"):
            path.unlink()
        offline_json(server, "recover")
        server.start()
        server.json("stream", "resume", stream)
        reach(server, stream, 2)
        assert ids_of(server, name) == [0, 1, 100]
        server.json("table", "rollback", name, str(kept.snapshot_id))
        server.json("stream", "resume", stream)
        kafka.send(topic, values([2]))
        reach(server, stream, 3)
        server.json("stream", "remove", stream)
        kafka.send(topic, values([3]))
        reach(server, add(server, kafka, name, topic, stream=stream), 4)
        assert ids_of(server, name) == [0, 1, 2, 3, 100]
        newest = server.json("table", "lineage", name)["snapshots"][0]
        assert newest["stream"] == {"name": stream, "topic": topic, "offsets": {"0": [3, 3]}}


def test_a_rollback_to_another_engines_snapshot_after_expiry(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    stream, expected = add(firn, kafka, name, topic), [0, 1, 2, 100, 101, 102]
    for number in range(3):
        kafka.send(topic, values([number]))
        reach(firn, stream, number + 1)
        table = firn.catalog().load_table(name)
        table.append(pa.Table.from_pylist([{"id": 100 + number}], ORDERS))
        firn.json("table", "tag", name, f"t{number}")
    table.refresh()
    tagged = {ref.snapshot_id for ref in table.refs().values()}
    others = [each.snapshot_id for each in table.snapshots() if each.snapshot_id not in tagged]
    table.maintenance.expire_snapshots().by_ids(others).commit()
    for tag in ("t2", "t1", "t0"):
        firn.json("table", "rollback", name, tag)
        firn.json("stream", "resume", stream)
        reach(firn, stream, 3)
        assert ids_of(firn, name) == expected
        expected.pop()
    firn.json("stream", "remove", stream)


def test_a_rollback_pauses_the_stream_until_it_is_resumed_somewhere(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    stream = add(firn, kafka, name, topic)
    noon = int(dt.datetime.now(dt.UTC).timestamp()) * 1000
    kafka.send(topic, values([0]), timestamp=noon)
    reach(firn, stream, 1)
    good = firn.catalog().load_table(name).current_snapshot().snapshot_id
    for number in (1, 2, 3):
        kafka.send(topic, values([number]), timestamp=noon + number * 1000)
    reach(firn, stream, 4)

    assert stream in firn.run("table", "rollback", name, str(good)).stdout
    assert re.search(f"{stream} .* paused by a rollback", firn.run("stream", "list").stdout)
    status = firn.json("status", name)
    assert (status["health"], status["problems"][0]["kind"]) == ("warning", "paused")
    for place, says in [("0:9", "offsets 0 to 4"), ("5:0", "no partition 5"), ("soon", "0:17")]:
        assert says in failure(firn, "stream", "resume", stream, "--from", place)
    assert (shown(firn, stream)["state"], ids_of(firn, name)) == ("paused", [0])

    third = dt.datetime.fromtimestamp(noon / 1000 + 2.5, dt.UTC).isoformat()
    for flags, expected in [
        (("--from", third), [0, 3]),
        (("--from", "0:2"), [0, 2, 3]),
        (("--from", "latest"), [0]),
        ((), [0, 1, 2, 3]),
    ]:
        assert not firn.json("stream", "resume", stream, *flags)["paused_by_rollback"]
        reach(firn, stream, 4)
        assert ids_of(firn, name) == expected
        # Another engine's rollback does the same.
        firn.catalog().load_table(name).manage_snapshots().rollback_to_snapshot(good).commit()
        assert shown(firn, stream)["paused_by_rollback"]
    firn.json("stream", "remove", stream)


def test_a_rollback_to_before_the_first_batch_reads_every_record_again(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    empty = dt.datetime.now(dt.UTC).isoformat()
    stream = add(firn, kafka, name, topic)
    kafka.send(topic, values([1, 2]))
    reach(firn, stream, 2)
    assert firn.json("table", "rollback", name, empty)["rollback"]["paused_streams"] == [stream]
    assert ids_of(firn, name) == []
    firn.json("stream", "resume", stream)
    reach(firn, stream, 2)
    assert ids_of(firn, name) == [1, 2]
    firn.json("stream", "remove", stream)


def test_a_resume_skips_the_garbage_and_loads_what_was_undone_around_it(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    early = posted(firn, name, [{"id": 0}])["snapshot_id"]
    stream = add(firn, kafka, name, topic)
    noon = dt.datetime.now(dt.UTC).replace(microsecond=0)
    times = [noon + dt.timedelta(seconds=each) for each in range(5)]
    records = ['{"id": "early"}', *values([1, 666]), '{"id": "garbage"}', *values([2])]
    for record, at in zip(records, times, strict=True):
        kafka.send(topic, [record], timestamp=int(at.timestamp()) * 1000)
    reach(firn, stream, 5)
    firn.json("table", "rollback", name, str(early))
    for text, says in [("0:1", "'..'"), ("0:3..0:2", "or later"), ("0:2..0:2", "no record")]:
        assert says in failure(firn, "stream", "resume", stream, "--skip", text)

    reply = firn.json("stream", "resume", stream, "--skip", f"{times[2]}..{times[4]}")
    assert reply["skipped"] == {"0": {"first": 2, "end": 4}}
    reach(firn, stream, 5)
    assert ids_of(firn, name) == [0, 1, 2]
    assert [row[-1] for row in stored_rows(firn, f"{name}_quarantine")] == records[:1]
    assert firn.json("stream", "resume", stream)["skipped"]
    assert not firn.json("stream", "resume", stream, "--from", "latest")["skipped"]
    firn.json("stream", "remove", stream)


def test_records_that_are_read_again_are_in_the_table_or_the_quarantine_once(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    first = posted(firn, name, [{"id": 0}])["snapshot_id"]
    stream = add(firn, kafka, name, topic)
    kafka.send(topic, ['{"id": 1, "city": "Oslo"}', b"\xff", '{"id": 2}'])
    reach(firn, stream, 3)
    firn.json("table", "rollback", name, str(first))
    firn.json("table", "alter", name, "--add-column", "city string")
    set_contract(firn, name, "checks: [range: {column: id, max: 1}]")
    firn.json("stream", "resume", stream)
    reach(firn, stream, 3)
    assert ids_of(firn, name) == [0, 1]
    assert sorted(row[2] for row in stored_rows(firn, f"{name}_quarantine")) == [1, 2]
    firn.json("stream", "remove", stream)


def error_of(server, stream):
    return wait_for(lambda: shown(server, stream)["error"], "the stream to fail")


def test_a_topic_that_is_made_again_stops_the_stream(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    kafka.send(topic, values([0]))
    reach(firn, stream := add(firn, kafka, name, topic), 1)
    firn.json("stream", "pause", stream)
    kafka.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in kafka.admin.list_topics().topics, "the topic to go")
    kafka.admin.create_topics([NewTopic(topic, 1)])[topic].result()
    kafka.send(topic, values([1, 2]))
    firn.json("stream", "resume", stream)
    firn.json(*re.search("made again.*`firn (.*)`", error_of(firn, stream))[1].split())
    reach(firn, stream, 2)
    assert ids_of(firn, name) == [0, 1, 2]
    firn.json("stream", "remove", stream)


def test_a_failover_stops_the_stream_until_it_is_named(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    stream = add(firn, kafka, name, topic, "--mode", "cdc", "--key", "id")
    kafka.send(topic, [json.dumps(event("c", 900, {"id": 1}, ts_ms=1_000))])
    reach(firn, stream, 1)
    kafka.send(topic, [json.dumps(event("d", 5, {"id": 1}, ts_ms=900_000))])
    firn.json(
        "table", "alter", name, *re.search(r"(--set) (\S+)`", error_of(firn, stream)).groups()
    )
    reach(firn, stream, 2)
    assert ids_of(firn, name) == []
    firn.json("stream", "remove", stream)


def test_a_quiet_transactional_topic_outlasts_retention(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    producer = Producer(kafka.settings | {"transactional.id": topic})
    producer.init_transactions()
    stream = add(firn, kafka, name, topic)
    for end, offset in ((producer.commit_transaction, 2), (producer.abort_transaction, 4)):
        producer.begin_transaction()
        producer.produce(topic, *values([0]))
        producer.flush()
        end()
        reach(firn, stream, offset)
    firn.json("stream", "pause", stream)
    (deleted,) = kafka.admin.delete_records([TopicPartition(topic, 0, 4)]).values()
    deleted.result()
    firn.json("stream", "resume", stream)
    kafka.send(topic, values([1]))
    reach(firn, stream, 5)
    assert ids_of(firn, name) == [0, 1]
    firn.json("stream", "remove", stream)


def test_bad_records_aborted_ones_and_new_partitions(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    kafka.send(topic, values([-1]))
    set_contract(firn, name, "schema_changes: none\nchecks: [range: {column: id, max: 9}]")
    stream = add(firn, kafka, name, topic, "--from", "latest", "--evolve")
    producer = Producer(kafka.settings | {"transactional.id": topic})
    producer.init_transactions()
    for number, end in ((-2, producer.abort_transaction), (0, producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(topic, *values([number]))
        producer.flush()
        end()
    kafka.send(topic, [b"\xff", '{"id": 10}', '{"new": 1}', None, b'\0\0\0\0\7{"id": 1}'])
    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_for(lambda: len(kafka.admin.list_topics().topics[topic].partitions) == 2, "the partition")
    kafka.send(topic, values([2]), partition=1)
    reach(firn, stream, 11)
    assert ids_of(firn, name) == [0, 1, 2]
    aside = firn.rows(f"SELECT source, line, raw FROM {name}_quarantine ORDER BY line")
    raws = ["base64:/w==", '{"id": 10}', '{"new": 1}']
    assert aside == [(f"kafka:{topic}/0", 5 + i, raw) for i, raw in enumerate(raws)]
    firn.json("stream", "remove", stream)


def test_change_events_with_tombstones(firn, kafka):
    events, expected = change_log(seed=7)
    name, topic = new_orders(firn), kafka.new_topic(3)
    stream = add(firn, kafka, name, topic, "--mode", "cdc", "--key", "id")
    sent = 0
    # The delete of 500 has been compacted away.
    made = event("c", 1, {"id": 500})
    odd = {"op": "u", "after": {"id": 1}, "before": None, "source": {"scn": 5}}
    for part in (events[:900], [odd, *events[900:], made], [None], [made]):
        records = []
        for each in part:
            key = json.dumps(
                {"payload": {"id": (each["after"] or each["before"])["id"] if each else 500}}
            )
            records += [(json.dumps(each), key)] if each else []
            records += [(None, key)] if not each or each["op"] == "d" else []
        kafka.send(topic, *zip(*records, strict=True))
        reach(firn, stream, sent := sent + len(records))
    assert [row[:-1] for row in stored_rows(firn, name)] == expected
    ((reason,),) = firn.rows(f"SELECT reason FROM {name}_quarantine")
    assert "do not compare" in reason
    firn.json("stream", "remove", stream)


def test_change_events_need_their_column(firn, kafka):
    name = new_orders(firn)
    set_contract(firn, name, "key: id\nschema_changes: none")
    flags = ("--brokers", kafka.address, "--topic", kafka.new_topic(), "--mode", "cdc")
    assert "_source_position" in failure(firn, "stream", "add", "s", name, *flags)


def test_the_manuals_commands(start, kafka, tmp_path):
    (tmp_path / "client.properties").write_text("client.id=firn\n")
    swaps = {
        "kafka.example.com:9093": kafka.address,
        "--topic orders": f"--topic {kafka.new_topic()}",
    }
    with start() as server:
        server.json("load", "shop.orders", "-", stdin="id\n1\n")
        run_block(
            blocks("docs/streams.md")[1], tmp_path, server.env | {"FIRN_URL": server.url}, swaps
        )
        assert "paused" in server.run("stream", "list").stdout


def test_sasl_over_tls_and_mistakes(firn, kafka, authority, tmp_path):
    name, topic = new_orders(firn), kafka.new_topic()
    file = tmp_path / "client.properties"
    settings = f"# Ours\nsecurity.protocol = SASL_SSL\nssl.ca.location={authority.file}\n"
    settings += f"sasl.mechanism=PLAIN\nsasl.username=firn\nsasl.password={PASSWORD}\n"
    file.write_text(settings, "utf-8-sig", newline="\r\n")
    command = ("stream", "add", "s", name, "--brokers", kafka.secure, "--config", file, "--topic")
    for flags, says in [
        ((topic, "--set", "sasl.password=wrong"), "Invalid username or password"),
        ((topic, "--set", "sasl.pasword=x"), "sasl.pasword"),
        ((topic, "--set", "plugin.library.paths=x"), "cannot set"),
        ((topic, "--mode", "cdc", "--key", "idd"), "Cannot find field"),
        (("absent",), "no topic absent"),
    ]:
        assert says in failure(firn, *command, *flags)
    stream = add(firn, kafka, name, topic, "--brokers", kafka.secure, "--config", file)
    kafka.send(topic, values([1]))
    reach(firn, stream, 1)
    assert PASSWORD not in str(firn.json("stream", "list"))
    assert files_holding(firn.data.parent, PASSWORD) == []
    firn.json("stream", "remove", stream)


def test_records_that_kafka_has_removed_stall_the_stream_in_plain_sight(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    kafka.send(topic, values([0]))
    reach(firn, stream := add(firn, kafka, name, topic), 1)
    firn.json("stream", "pause", stream)
    kafka.send(topic, values([1, 2]))
    (deleted,) = kafka.admin.delete_records([TopicPartition(topic, 0, 2)]).values()
    deleted.result()
    firn.json("stream", "resume", stream)
    wait_for(lambda: "Kafka has removed it" in firn.run("status", name).stdout, "the stall")
    assert "--from 0:2" in shown(firn, stream)["error"]
    assert "from" in [part.get("option") for part in shown(firn, stream)["error_parts"]]
    firn.json("stream", "remove", stream)
    add(firn, kafka, name, topic, "--set", "auto.offset.reset=earliest", stream=stream)
    reach(firn, stream, 3)
    assert ids_of(firn, name) == [0, 2]
    firn.json("stream", "remove", stream)


def test_a_bad_spark_write_is_not_trusted(firn, sql, duck):
    name = new_orders(firn)

    def trusted():
        quality(firn, name)
        by_spark = sql(f"SELECT id FROM firn.{name} VERSION AS OF 'trusted' ORDER BY id")
        assert (
            duck(f'SELECT id FROM firn.{name.replace(".", '."')}@trusted" ORDER BY id') == by_spark
        )
        return [each for (each,) in by_spark]

    with Webhook() as hook:
        set_contract(
            firn, name, f"key: id\nwebhook: {hook.url}\nchecks: [range: {{column: amount, min: 0}}]"
        )
        sql(f"INSERT INTO firn.{name} VALUES (1, 'a', 1)")
        good = quality(firn, name)["snapshot_id"]
        sql(f"INSERT INTO firn.{name} VALUES (2, 'a', 1), (3, 'a', -1)")
        assert hook.wait("check_failed")["failures"][0]["check"] == "range(amount)"
        assert trusted() == [1]
        sql(f"CALL firn.system.rollback_to_snapshot('{name}', {good})")
        sql(f"INSERT INTO firn.{name} VALUES (2, 'a', 1)")
        assert trusted() == [1, 2]
        with pytest.raises(Exception, match="refuses this change of schema"):
            sql(f"ALTER TABLE firn.{name} DROP COLUMN status")
