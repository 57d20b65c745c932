"""A broker with a plain listener and one for SASL over TLS."""

from pathlib import Path

from confluent_kafka import Producer

from engines.clients import JVM_FLAGS
from tools.harness import free_port
from tools.kafka import Broker

PASSWORD = "kafka-pass#word"


class Kafka(Broker):
    def __init__(self, folder, authority):
        self.secure = f"127.0.0.1:{free_port()}"
        (folder / "tls.pem").write_bytes(
            b"".join(Path(path).read_bytes() for path in authority.flags[3:0:-2])
        )
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_firn="{PASSWORD}";'
        settings = {
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "tls.pem",
        }
        super().__init__(folder, JVM_FLAGS, f"SASL_SSL://{self.secure}", **settings)

    def send(self, topic, values, keys=None, **options):
        producer = Producer(
            self.settings | {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        )
        for value, key in zip(values, keys or [None] * len(values), strict=True):
            producer.produce(topic, value, key, **options)
        assert producer.flush(60) == 0
