"""The local broker's configuration, and Java's file format for it."""

import re
from collections.abc import Mapping

from streamer.local.ports import LOOPBACK

# Relative to the broker's working folder: Kafka would split an absolute path at any comma in it.
STORAGE_FOLDER = "storage"

_SMALL_AND_QUICK = {
    # One node, and few partitions for it to create on first use.
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "2",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "2",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "share.coordinator.state.topic.num.partitions": "2",
    # Groups form at once, and a dead client's place and transaction are soon given up.
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "500",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    # Starting and stopping each wait for heartbeats between the broker and its controller.
    "broker.heartbeat.interval.ms": "500",
    # After a crash, the controller turns the broker away until its old session has run out.
    "broker.session.timeout.ms": "4000",
    # Nothing can reach JMX, and each new partition would register its metrics there.
    "metric.reporters": "",
    "metrics.jmx.exclude": ".*",
    # The default takes 128 MB of the heap.
    "log.cleaner.dedupe.buffer.size": str(16 * 1024 * 1024),
}


def node_properties(node_id: int, controller_port: int, client_ports: Mapping[str, int]) -> dict[str, str]:
    """A node that is broker and controller at once. `client_ports` maps each security protocol to its port."""
    listeners = ",".join(f"{protocol}://{LOOPBACK}:{port}" for protocol, port in client_ports.items())
    return {
        "process.roles": "broker,controller",
        "node.id": str(node_id),
        # A static quorum. A dynamic one stores the controller's address with the data, and the port changes.
        "controller.quorum.voters": f"{node_id}@{LOOPBACK}:{controller_port}",
        "controller.listener.names": "CONTROLLER",
        "listeners": f"{listeners},CONTROLLER://{LOOPBACK}:{controller_port}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": ",".join(["CONTROLLER:PLAINTEXT", *(f"{p}:{p}" for p in client_ports)]),
        "log.dirs": STORAGE_FOLDER,
        **_SMALL_AND_QUICK,
    }


def format_properties(properties: Mapping[str, str]) -> str:
    return "".join(f"{name}={_escape(value)}\n" for name, value in properties.items())


def _escape(value: str) -> str:
    """Java reads these files as Latin-1, with backslash escapes that stand for UTF-16 code units."""
    return re.sub(r"[^ -~]|\\", lambda char: "\\u" + char[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"), value)
