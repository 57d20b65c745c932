"""A real broker on loopback, with a plain listener and one for SASL over TLS."""

import contextlib
import subprocess
from pathlib import Path

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from engines.clients import JAVA_HOME, JVM_FLAGS, java
from helpers import unique
from tools.harness import free_port, wait_for
from tools.setup_env import jars_folder

PASSWORD = "kafka-pass#word"


class Kafka:
    def __init__(self, folder, authority):
        self.address, self.secure, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
        (folder / "tls.pem").write_bytes(
            b"".join(Path(path).read_bytes() for path in authority.flags[3:0:-2])
        )
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_firn="{PASSWORD}";'
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},SASL_SSL://{self.secure},CONTROLLER://{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "tls.pem",
            "log.dirs": folder / "logs",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
        }
        self.file = folder / "kafka.properties"
        self.file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        made = java(
            "kafka", "kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c", self.file
        )
        assert made.returncode == 0, made.stderr
        self.settings = {"bootstrap.servers": self.address, "log_level": 0}
        self.admin = AdminClient(self.settings)
        command = [JAVA_HOME / "bin/java", *JVM_FLAGS, "-cp", f"{jars_folder('kafka')}/*"]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*command, "kafka.Kafka", self.file], stdout=log, stderr=log
            )
        wait_for(self._is_ready, "Kafka")

    def _is_ready(self):
        with contextlib.suppress(KafkaException):
            return self.admin.list_topics(timeout=1).brokers
        return False

    def close(self):
        self.process.kill()
        self.process.wait()

    def new_topic(self, partitions=1, name=None):
        name = name or unique()
        self.admin.create_topics([NewTopic(name, partitions)])[name].result()
        wait_for(lambda: name in self.admin.list_topics().topics, "the topic")
        return name

    def send(self, topic, values, keys=None, **options):
        producer = Producer(
            self.settings | {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        )
        for value, key in zip(values, keys or [None] * len(values), strict=True):
            producer.produce(topic, value, key, **options)
        assert producer.flush(60) == 0
