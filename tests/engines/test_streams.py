"""Streams from a real Kafka broker, and quality checks, with Spark and DuckDB as the judges."""

import contextlib
import json
import random
import signal
import time

import pyarrow as pa
import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions

from engines.kafka import PASSWORD, Kafka
from engines.test_spark_growth import attach
from flows import ORDERS, Webhook, change_log, event, new_orders, posted, quality, set_contract
from governance import files_holding, send
from growth import offline_json, storage_flags
from helpers import failure, stored_rows, unique
from manual import blocks, run_block
from tools.harness import Firn, wait_for

pytestmark = pytest.mark.xdist_group("spark")


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, authority):
    with contextlib.closing(Kafka(tmp_path_factory.mktemp("kafka"), authority)) as broker:
        yield broker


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
        reach(firn, stream, 3)
        assert ids_of(firn, name) == expected
        expected.pop()
    firn.json("stream", "remove", stream)


def test_a_record_that_is_set_aside_twice_is_replayed_once(firn, kafka):
    name, topic = new_orders(firn), kafka.new_topic()
    first = posted(firn, name, [{"id": 0}])["snapshot_id"]
    stream = add(firn, kafka, name, topic)
    kafka.send(topic, ['{"id": 1, "city": "Oslo"}'] * 2)
    reach(firn, stream, 2)
    firn.json("table", "rollback", name, str(first))
    reach(firn, stream, 2)
    assert len(stored_rows(firn, f"{name}_quarantine")) == 4
    assert firn.json("table", "replay", name, "--evolve")["rows"] == 2
    assert (ids_of(firn, name), stored_rows(firn, f"{name}_quarantine")) == ([0, 1, 1], [])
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
