"""Using a deployment's ledger from this process, which is quicker than through commands."""

from streamer.control.applying import Request, apply
from streamer.control.commands import send_commands
from streamer.definitions.loading import load_definitions
from streamer.engine.asset_commands import marking_commands
from streamer.engine.ledger.entries import Fold
from streamer.kafka.restoring import read_state
from streamer.messages import keys
from streamer.messages.control import new_command
from tests.support.deployment import PATIENCE_SECONDS, wait_for


def define(deployment, triggers, assets=("a", "b", "c"), **request):
    definitions = load_definitions({"assets": assets if isinstance(assets, dict) else [*assets], "triggers": triggers})
    apply(deployment.connection, Request(definitions=definitions, **{"shards": deployment.shards, **request}))


def send(deployment, *arguments):
    commands = [new_command(**each) for each in arguments]
    assert len(send_commands(deployment.connection, commands, PATIENCE_SECONDS)) == len(commands)


def mark(deployment, asset, partition_keys, action="mark"):
    send(deployment, *marking_commands(action, asset, partition_keys))


def stored(deployment, topic):
    """The latest value of each key, in every partition."""
    partitions = [(topic, number) for number in deployment.connection.partitions(deployment.connection.admin(), topic)]
    states = read_state(deployment.connection, partitions, lambda remaining: None)
    return {key: value for state in states.values() for key, value in state.items()}


def backlog(deployment):
    """None before there is a ledger."""
    value = stored(deployment, deployment.names.assets).get(keys.LEDGER)
    return value and keys.LEDGER.decode(value)["backlog"]


def entries(deployment, *assets):
    wait_for(lambda: backlog(deployment) == [], "the ledger to be filled")
    fold = Fold({asset: {} for asset in assets})
    fold.take((message.key(), message.value()) for message in deployment.messages(deployment.names.ledger))
    return fold.entries


def standings(deployment, asset):
    return {key: entry.standing for key, entry in entries(deployment, asset)[asset].items()}


def fired(deployment, count):
    """Every run, once there are so many and all that was sent has been processed."""
    deployment.runs(count)
    deployment.settle()
    return sorted((run.trigger, run.partition_key) for run in deployment.runs())


def remove_ledger(deployment):
    """Leave a stopped deployment as a release without a ledger would have."""
    names, producer = deployment.names, deployment.connection.producer()
    for key in stored(deployment, names.assets):
        if key.partition("/")[0] in (keys.LEDGER, keys.LEDGER_ASSET):
            producer.produce(names.assets, None, key)
    for message in deployment.messages(names.conditions):
        if message.key().startswith(f"{keys.DEFINITION}/".encode()):
            older = keys.encode(keys.DEFINITION, keys.DEFINITION.decode(message.value()) | {"makes": {}})
            producer.produce(names.conditions, older, message.key(), message.partition())
    assert producer.flush(PATIENCE_SECONDS) == 0
    delete_topic(deployment, names.ledger)


def delete_topic(deployment, topic):
    admin = deployment.connection.admin()
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in admin.list_topics().topics, "the topic to go")
