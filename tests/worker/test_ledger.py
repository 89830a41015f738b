"""The ledger on real Kafka: history, marks and doubts, with workers that stop, die or are resharded."""

from streamer.client.applying import Request, apply
from streamer.client.steering import send_commands
from streamer.definitions.loading import load_definitions
from streamer.engine.asset_commands import marking_commands
from streamer.messages.control import new_command
from tests.support.deployment import PATIENCE_SECONDS
from tests.support.workers import worker_here

PAIR = {"when": "a & b", "partition_by": "identity"}


def define(deployment, **triggers):
    definitions = load_definitions({"assets": ["a", "b", "c"], "triggers": triggers})
    apply(deployment.connection, Request(definitions=definitions, shards=deployment.shards))


def mark(deployment, asset, keys):
    commands = [new_command(**each) for each in marking_commands("mark", asset, keys)]
    assert len(send_commands(deployment.connection, commands, PATIENCE_SECONDS)) == len(commands)


def fired(deployment, count):
    deployment.runs(count)
    deployment.settle()
    return sorted((run.trigger, run.partition_key) for run in deployment.runs())


def test_a_new_trigger_takes_events_and_marks_as_history(deployment):
    define(deployment, other={"when": "c"})
    with worker_here(deployment):
        deployment.publish("a", partition_key="published")
        mark(deployment, "a", [f"k{number}" for number in range(6_500)])
        define(deployment, other={"when": "c"}, pair=PAIR)
        for key in ("published", "k0", "k999", "unknown"):
            deployment.publish("b", partition_key=key)

        assert fired(deployment, 3) == [("pair", "k0"), ("pair", "k999"), ("pair", "published")]
