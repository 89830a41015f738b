"""Three real Kafka nodes that replicate as production does, for tests that kill one."""

from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from streamer.local.broker import LocalKafka, new_cluster_id
from streamer.local.ports import LOOPBACK, free_ports
from tests.support.deployment import wait_for

NODE_IDS = (1, 2, 3)
TRANSACTION_LOG = "__transaction_state"

_REPLICATED = {
    "default.replication.factor": "3",
    "min.insync.replicas": "2",
    "offsets.topic.replication.factor": "3",
    "transaction.state.log.replication.factor": "3",
    "transaction.state.log.min.isr": "2",
    "share.coordinator.state.topic.replication.factor": "3",
    "share.coordinator.state.topic.min.isr": "2",
    # One for each node to coordinate.
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
}
# LocalKafka shortens these, which would make recovery look quicker than it is.
_DEFAULT_TIMEOUTS = {
    "group.initial.rebalance.delay.ms": "3000",
    "group.min.session.timeout.ms": "6000",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "10000",
    "broker.heartbeat.interval.ms": "2000",
    "broker.session.timeout.ms": "9000",
}


class Cluster:
    """Every node is a broker and a controller, so the cluster survives the loss of one."""

    def __init__(self, folder, settings=None, listeners=lambda node_id: {}):
        """`listeners` names a node's further listeners, each with its port and the port that it advertises."""
        ports = free_ports(2 * len(NODE_IDS))
        client_ports = dict(zip(NODE_IDS, ports[::2], strict=True))
        controller_ports = dict(zip(NODE_IDS, ports[1::2], strict=True))
        voters = ",".join(f"{node_id}@{LOOPBACK}:{port}" for node_id, port in controller_ports.items())
        shared = _REPLICATED | _DEFAULT_TIMEOUTS | {"controller.quorum.voters": voters} | (settings or {})
        cluster_id = new_cluster_id()
        self.nodes = {
            node_id: LocalKafka(
                folder / f"node-{node_id}",
                client_ports[node_id],
                settings=shared | listening(client_ports[node_id], controller_ports[node_id], listeners(node_id)),
                node_id=node_id,
                controller_port=controller_ports[node_id],
                cluster_id=cluster_id,
            )
            for node_id in NODE_IDS
        }
        self.bootstrap_servers = ",".join(node.bootstrap_servers for node in self.nodes.values())

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill(*NODE_IDS)
            raise
        return self

    def __exit__(self, *exception):
        self.kill(*NODE_IDS)  # A clean stop would wait for a quorum that is going away.

    def start(self, *node_ids):
        """Start these nodes, or all that are down, and return once they serve clients."""
        nodes = [self.nodes[node_id] for node_id in node_ids or NODE_IDS]
        with ThreadPoolExecutor() as pool:
            list(pool.map(LocalKafka.launch, nodes))
        for node in nodes:
            node.wait_until_ready()
        wait_for(lambda: self._lists(nodes), "the nodes to know each other")

    def kill(self, *node_ids):
        for node_id in node_ids:
            self.nodes[node_id].kill()

    def restart(self, node_id):
        """Crash a node and bring it back. Call `wait_until_in_sync` before harming another."""
        self.kill(node_id)
        self.start(node_id)

    def leader(self, topic, partition=0):
        """The id of the running node that leads the partition, once there is one."""

        def running_leader():
            found = self.partitions(topic).get(partition)
            return found and found.leader in self.nodes and self.nodes[found.leader].running and found.leader

        return wait_for(running_leader, f"a leader of {topic} [{partition}]")

    def coordinator(self, transactional_id):
        """The id of the node that coordinates it. Some producer must have used transactions by now."""
        count = len(wait_for(lambda: self.partitions(TRANSACTION_LOG), "the transaction log"))
        return self.leader(TRANSACTION_LOG, _java_hash_magnitude(transactional_id) % count)

    def partitions(self, topic):
        """A topic's partitions by number, as a running node sees them now; none if it does not answer."""
        metadata = self._metadata(self._running()[0])
        return metadata.topics[topic].partitions if metadata and topic in metadata.topics else {}

    def wait_until_in_sync(self):
        def in_sync(node):
            metadata = self._metadata(node)
            return metadata and all(
                len(partition.isrs) == len(partition.replicas)
                for topic in metadata.topics.values()
                for partition in topic.partitions.values()
            )

        wait_for(lambda: all(map(in_sync, self._running())), "every replica to be in sync")

    def _running(self):
        return [node for node in self.nodes.values() if node.running]

    def _lists(self, nodes):
        views = map(self._metadata, self._running())
        return all(view and all(node.node_id in view.brokers for node in nodes) for view in views)

    def _metadata(self, node):
        try:
            return AdminClient({"bootstrap.servers": node.bootstrap_servers, "log_level": 0}).list_topics(timeout=2)
        except KafkaException:
            return None


def listening(client_port, controller_port, further):
    if not further:
        return {}
    clients = {"PLAINTEXT": (client_port, client_port), **further}
    bound = {name: port for name, (port, _) in clients.items()} | {"CONTROLLER": controller_port}
    return {
        "listeners": ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in bound.items()),
        "advertised.listeners": ",".join(f"{name}://{LOOPBACK}:{port}" for name, (_, port) in clients.items()),
        "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in bound),
    }


def _java_hash_magnitude(text):
    """Kafka's `Utils.abs(text.hashCode())`, by which it picks a coordinator's partition."""
    units = text.encode("utf-16-be")
    code = 0
    for high, low in zip(units[::2], units[1::2], strict=True):
        code = (31 * code + (high << 8 | low)) % 2**32
    return min(code, 2**32 - code) % 2**31
