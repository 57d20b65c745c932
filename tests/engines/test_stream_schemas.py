"""Avro and Protobuf from Confluent's serializers, through a real broker."""

import contextlib
import datetime as dt
import json
import subprocess
import time
import uuid
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pb2, message_factory

from engines.test_streams import add, reach, shown
from flows import new_orders
from helpers import failure, fresh_name, stored_rows, stored_types, unique
from tools.harness import wait_for
from tools.registry import Registry
from tools.setup_env import toolchain_folder

pytestmark = pytest.mark.xdist_group("spark")

NOON = dt.datetime(2026, 3, 4, 12, 0, 0, 5000, dt.UTC)


@pytest.fixture
def registry():
    with contextlib.closing(Registry()) as server:
        yield server


def record(name, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def serialized(registry, topic, kind, schema, rows, part="value"):
    client = SchemaRegistryClient({"url": registry.url})
    settings = {"subject.name.strategy.type": "TOPIC"}
    if kind == "avro":
        write = AvroSerializer(client, json.dumps(schema), conf=settings)
    else:
        write = ProtobufSerializer(schema, client, settings)
    return [write(row, SerializationContext(topic, part)) for row in rows]


def message_class(folder, body):
    """The last message of a .proto file."""
    package = unique()
    (folder / f"{package}.proto").write_text(
        f'syntax = "proto3"; package {package}; import "google/protobuf/timestamp.proto"; {body}'
    )
    protoc = [
        toolchain_folder() / "bin/protoc",
        "--include_imports",
        "-o",
        "set",
        f"{package}.proto",
    ]
    subprocess.run(protoc, cwd=folder, check=True)
    files = descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file
    return message_factory.GetMessages(files)[f"{package}.{files[-1].message_type[-1].name}"]


def test_avro_makes_and_evolves_the_table(auto, kafka, registry):
    topic, name = kafka.new_topic(), fresh_name()
    cases = {
        "id": ("int", "int", 1),
        "note": (["null", "string"], "string", "NULL"),
        "ratio": ("float", "float", float("inf")),
        "raw": ("bytes", "binary", b"\x00\xff"),
        "price": (
            {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2},
            "decimal(20, 2)",
            Decimal("-123456789012345678.05"),
        ),
        "at": ({"type": "long", "logicalType": "timestamp-millis"}, "timestamptz", NOON),
        "day": ({"type": "int", "logicalType": "date"}, "date", dt.date(1969, 12, 31)),
        "code": ({"type": "string", "logicalType": "uuid"}, "uuid", uuid.UUID(int=5)),
        "mood": ({"type": "enum", "name": "Mood", "symbols": ["SAD", "GLAD"]}, "string", "GLAD"),
        "sizes": ({"type": "array", "items": "long"}, "list<long>", [2**63 - 1]),
    }
    fields = {key: each[0] for key, each in cases.items()}
    row = {key: each[2] for key, each in cases.items()}
    kafka.send(topic, serialized(registry, topic, "avro", record("Order", **fields), [row]))
    stream = add(auto, kafka, name, topic, "--registry", registry.url)
    reach(auto, stream, 1)
    assert stored_types(auto, name) == {key: each[1] for key, each in cases.items()}

    later = record("Order", **fields | {"id": "long", "place": record("Place", city="string")})
    second = row | {"id": 2**40, "place": {"city": "Oslo"}}
    kafka.send(topic, [*serialized(registry, topic, "avro", later, [second]), b"\0\0\0\0\1\2"])
    reach(auto, stream, 3)
    assert stored_rows(auto, name) == [(*row.values(), None), tuple(second.values())]
    assert len(stored_rows(auto, f"{name}_quarantine")) == 1


def test_protobuf_with_kafkas_own_columns(auto, kafka, registry, tmp_path):
    topic, name = kafka.new_topic(), fresh_name()
    start = "enum Mood { SAD = 0; GLAD = 1; } message Place { string city = 1; } message Order {"
    fields = (
        "uint64 id = 1; optional int32 n = 2; sint32 m = 3; Mood mood = 4; Place place = 5; "
        "repeated double sizes = 6; google.protobuf.Timestamp at = 7;"
    )
    order = message_class(tmp_path, start + fields + "}")
    now = int(time.time())
    first = order(id=1, place={"city": "Oslo"}, sizes=[0.1], at=NOON)
    kafka.send(
        topic,
        serialized(registry, topic, "protobuf", order, [first]),
        ["k"],
        headers=[("a", "b")],
        timestamp=now * 1000,
    )
    stream = add(
        auto,
        kafka,
        name,
        topic,
        "--registry",
        registry.url,
        "--kafka-columns",
        "key,headers,time,offset",
    )
    later = message_class(tmp_path, start + fields + "map<string, bytes> more = 8; }")
    second = later(id=2**64 - 1, n=0, m=-1, mood=1, more={"x": b"\xff"})
    kafka.send(topic, serialized(registry, topic, "protobuf", later, [second]))
    reach(auto, stream, 2)
    one, two = sorted(
        auto.catalog().load_table(name).scan().to_arrow().to_pylist(), key=lambda row: row["id"]
    )
    assert one == {
        "id": 1,
        "n": None,
        "m": 0,
        "mood": "SAD",
        "place": {"city": "Oslo"},
        "sizes": [0.1],
        "at": NOON,
        "more": None,
        "_kafka_key": "k",
        "_kafka_headers": [{"key": "a", "value": "b"}],
        "_kafka_offset": 0,
        "_kafka_time": dt.datetime.fromtimestamp(now, dt.UTC),
    }
    expected = {
        "id": 2**64 - 1,
        "n": 0,
        "m": -1,
        "mood": "GLAD",
        "place": None,
        "more": [("x", b"\xff")],
        "_kafka_offset": 1,
    }
    assert {key: two[key] for key in expected} == expected


def test_a_registry_that_is_down_only_delays(auto, kafka, registry):
    topic, name = kafka.new_topic(), new_orders(auto)
    records = serialized(registry, topic, "avro", record("Order", id="long"), [{"id": 1}])
    stream = add(auto, kafka, name, topic, "--registry", registry.url)
    registry.is_down = True
    kafka.send(topic, records)
    assert "registry" in wait_for(lambda: shown(auto, stream)["error"], "the failure")
    registry.is_down = False
    reach(auto, stream, 1)
    assert [row[0] for row in stored_rows(auto, name)] == [1]
    assert not auto.catalog().table_exists(f"{name}_quarantine")


def test_debeziums_events_in_avro(auto, kafka, registry):
    topic, name = kafka.new_topic(), fresh_name()
    stamp = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    value = record("Value", id="int", born=["null", stamp])
    envelope = record(
        "Envelope",
        before=["null", value],
        after=["null", "Value"],
        source=record("Source", file="string", pos="long", row="int", ts_ms="long"),
        op="string",
    )
    changes = [("c", 1, 5), ("c", 2, 6), ("u", 1, 7), ("d", 2, 6)]
    events = [
        {
            "before": None,
            "after": None,
            "op": op,
            "source": {"file": "bin.000001", "pos": pos, "row": 0, "ts_ms": 1},
        }
        | {"before" if op == "d" else "after": {"id": key, "born": born}}
        for pos, (op, key, born) in enumerate(changes, 1)
    ]
    keys = [{"id": key} for _, key, _ in changes] + [{"id": 2}]
    kafka.send(
        topic,
        [*serialized(registry, topic, "avro", envelope, events), None],
        serialized(registry, topic, "avro", record("Key", id="int"), keys, "key"),
    )
    reach(auto, add(auto, kafka, name, topic, "--registry", registry.url, "--mode", "cdc"), 5)
    assert [row[:2] for row in stored_rows(auto, name)] == [
        (1, dt.datetime(1970, 1, 1, 0, 0, 0, 7))
    ]
    assert not auto.catalog().table_exists(f"{name}_quarantine")


def test_topics_by_pattern(auto, kafka):
    stream, name = unique(), new_orders(auto)
    kafka.send(kafka.new_topic(name=f"{stream}-a"), ['{"id": 1}'])
    kafka.send(kafka.new_topic(name=f"other-{stream}-a"), ['{"id": 9}'])
    flags = ("--brokers", kafka.address, "--commit-every", "100ms", "--kafka-columns", "topic")
    assert "--topic-pattern" in failure(
        auto, "stream", "add", stream, name, "--topic-pattern", "(", *flags
    )
    auto.json("stream", "add", stream, name, "--topic-pattern", f"{stream}-.*", *flags)
    kafka.send(kafka.new_topic(name=f"{stream}-b"), ['{"id": 2}'])
    wait_for(lambda: len(stored_rows(auto, name)) > 1, "both topics")
    found = [(row[0], row[-1]) for row in stored_rows(auto, name)]
    assert found == [(1, f"{stream}-a"), (2, f"{stream}-b")]
    auto.json("stream", "remove", stream)
    assert auto.json("status", name)["streams"] == []
