"""Kafka streams of JSON and Avro, beside Kafka Connect with Iceberg's sink."""

from __future__ import annotations

import contextlib
import io
import json
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import fastavro
import pyarrow as pa
import requests
from confluent_kafka import Producer

from bench.changes import checksums, iceberg_reader, trips_between
from bench.following import Watcher
from bench.report import Report, require, timed
from tools.harness import Firn, free_port, wait_for
from tools.kafka import Broker
from tools.registry import Registry
from tools.setup_env import jars_folder, java_folder

DISTINCT_RECORDS, ROUNDS = 200_000, 10
PARTITIONS = 2
AVRO_TYPES = {pa.int32(): "int", pa.int64(): "long", pa.float64(): "double", pa.string(): "string"}


@contextlib.contextmanager
def connect_worker(folder: Path, broker: Broker) -> Iterator[str]:
    url = f"http://127.0.0.1:{free_port()}"
    settings = {
        "bootstrap.servers": broker.address,
        "listeners": url,
        "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": folder / "offsets",
        # The sink hears of a commit only after a poll, which lasts this long on a quiet topic.
        "offset.flush.interval.ms": 200,
        "consumer.isolation.level": "read_committed",
    }
    file = folder / "worker.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    tools, path = java_folder() / "lib/jvm/bin", f"{jars_folder('connect')}/*:{folder}/classes"
    converter = Path(__file__).with_name("AvroRows.java")
    subprocess.run([tools / "javac", "-cp", path, "-d", folder / "classes", converter], check=True)
    main = "org.apache.kafka.connect.cli.ConnectStandalone"

    def is_ready() -> bool:
        with contextlib.suppress(requests.ConnectionError):
            return bool(requests.get(f"{url}/connectors").ok)
        return False

    with (
        (folder / "connect.log").open("w") as log,
        subprocess.Popen(
            [tools / "java", "-cp", path, main, file], stdout=log, stderr=log
        ) as worker,
    ):
        try:
            wait_for(is_ready, "Kafka Connect", 180)
            yield url
        finally:
            worker.kill()


def sink_settings(server: Firn, name: str, avro: dict[str, Any] | None) -> dict[str, object]:
    converter = {"value.converter": "AvroRows", "value.converter.schema": json.dumps(avro)}
    plain = {
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": "false",
    }
    return (converter if avro else plain) | {
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "tasks.max": PARTITIONS,
        "topics": name,
        "iceberg.tables": f"bench.{name}",
        "iceberg.control.commit.interval-ms": 1000,
        "iceberg.catalog.type": "rest",
        "iceberg.catalog.uri": f"{server.url}/iceberg",
        "iceberg.catalog.credential": server.credential,
    }


class Feed:
    """A topic with the table that it fills."""

    def __init__(self, broker: Broker, server: Firn, name: str, schema: pa.Schema) -> None:
        self.name, self.sent, self._watcher = broker.new_topic(PARTITIONS, name), 0, Watcher(server)
        server.catalog().create_table(f"bench.{name}", schema)
        own = {"transactional.id": name, "transaction.timeout.ms": 600_000, "linger.ms": 50}
        self._producer = Producer(broker.settings | own | {"queue.buffering.max.messages": 0})
        self._producer.init_transactions()

    def drain(self, records: list[bytes]) -> float:
        """The records show at one moment, as their transaction commits."""
        self._producer.begin_transaction()
        for number, record in enumerate(records):
            self._producer.produce(self.name, record, partition=number % PARTITIONS)
        self._producer.flush()
        self._producer.commit_transaction()
        self.sent += len(records)
        return timed(lambda: self._watcher.await_rows("bench", self.name, self.sent))[0]


def measure(report: Report, folder: Path) -> None:
    trips = f"SELECT * REPLACE (epoch_us(ts) AS ts) FROM ({trips_between(0, DISTINCT_RECORDS)})"
    rows = duckdb.sql(trips).to_arrow_table()
    fields = [{"name": each.name, "type": ["null", AVRO_TYPES[each.type]]} for each in rows.schema]
    avro = {"type": "record", "name": "Trip", "fields": fields}
    parsed = fastavro.parse_schema(avro)

    def in_avro(row: dict[str, Any]) -> bytes:
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, row)
        return b"\0\0\0\0\1" + out.getvalue()

    with (
        contextlib.closing(Broker(folder)) as broker,
        contextlib.closing(Registry()) as registry,
        Firn(folder / "firn") as server,
        connect_worker(folder, broker) as worker,
    ):
        registry.answer("/subjects/trips/versions", {"schema": json.dumps(avro)})
        broker.new_topic(name="control-iceberg")
        server.catalog().create_namespace("bench")
        for kind, encode in (("JSON", lambda row: json.dumps(row).encode()), ("Avro", in_avro)):
            report.start(f"{DISTINCT_RECORDS * ROUNDS:,} trips from Kafka, in {kind}")
            records = [encode(row) for row in rows.to_pylist()]
            own, peer = (
                Feed(broker, server, f"{each}_{kind}", rows.schema) for each in ("firn", "connect")
            )
            source = ("--brokers", broker.address, "--topic", own.name, "--commit-every", "1s")
            schemas = ("--registry", registry.url) if kind == "Avro" else ()
            server.json("stream", "add", own.name, f"bench.{own.name}", *source, *schemas)
            settings = sink_settings(server, peer.name, avro if kind == "Avro" else None)
            reply = requests.put(f"{worker}/connectors/{peer.name}/config", json=settings)
            require(reply.ok, reply.text)
            for feed in (own, peer):
                feed.drain(records)  # Until both have started, and the JVM is warm.
            ours, theirs = report.medians(
                *(partial(feed.drain, records * ROUNDS) for feed in (own, peer))
            )
            report.say(f"firn {ours:.2f} s, Kafka Connect {theirs:.2f} s")
            report.at_least("Times Kafka Connect's rate", theirs / ours, 2)
            requests.delete(f"{worker}/connectors/{peer.name}")
            server.json("stream", "remove", own.name)
            with iceberg_reader(server) as reader:
                expected = checksums(reader, f"({trips}), range({own.sent // DISTINCT_RECORDS})")
                require(checksums(reader, f"firn.bench.{own.name}") == expected, "the rows")
