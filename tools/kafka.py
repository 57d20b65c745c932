"""A real Kafka broker on loopback."""

from __future__ import annotations

import contextlib
import subprocess
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from tools.harness import free_port, wait_for
from tools.setup_env import jars_folder, java_folder


class Broker:
    def __init__(
        self, folder: Path, jvm_flags: Sequence[str] = (), listener: str = "", **more: object
    ) -> None:
        self.address, controller = (f"127.0.0.1:{free_port()}" for _ in range(2))
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller},{listener}".rstrip(
                ","
            ),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "log.dirs": folder / "logs",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
        } | more
        file = folder / "kafka.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        java = [f"{java_folder()}/lib/jvm/bin/java", *jvm_flags, "-cp", f"{jars_folder('kafka')}/*"]
        formatting = ["kafka.tools.StorageTool", "format", "-t", "A" * 21 + "Q", "-c", str(file)]
        subprocess.run([*java, *formatting], check=True, capture_output=True)
        self.settings: dict[str, Any] = {"bootstrap.servers": self.address, "log_level": 0}
        self.admin = AdminClient(self.settings)
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen([*java, "kafka.Kafka", file], stdout=log, stderr=log)
        wait_for(self._is_ready, "Kafka")

    def _is_ready(self) -> bool:
        with contextlib.suppress(KafkaException):
            return bool(self.admin.list_topics(timeout=1).brokers)
        return False

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def new_topic(self, partitions: int = 1, name: str = "") -> str:
        name = name or "n" + uuid.uuid4().hex[:12]
        self.admin.create_topics([NewTopic(name, partitions)])[name].result()
        wait_for(lambda: name in self.admin.list_topics().topics, "the topic")
        return name
