import json
from itertools import pairwise

from streamer import limits
from streamer.engine.activity import ROUND_BYTES, UNDECLARED_BYTES
from streamer.kafka.restoring import read_state
from streamer.messages import keys
from streamer.messages.formats import EVENT
from streamer.query.assets import Assets
from streamer.query.view import View

LARGE = json.dumps({"x": "x" * (limits.JSON_BYTES - 20)})


def publish(deployment, names, **fields):
    deployment.produce(deployment.names.events, *(EVENT.encode({"asset": name, **fields}) for name in names))


def test_a_crash_after_any_round_loses_no_declared_assets_record(deployment):
    names = [f"a{number}" for number in range(ROUND_BYTES // limits.JSON_BYTES + 100)]
    deployment.apply({"assets": names})
    worker = deployment.worker()
    publish(deployment, names, extra=LARGE)
    deployment.settle()
    worker.terminate()
    worker.wait()
    publish(deployment, names)  # A backlog that fits one round, but whose records do not.
    deployment.worker()
    deployment.settle()

    # Each checkpoint ends a transaction, and is what a worker would go on from after a crash.
    counts, size, rounds = {}, 0, []
    for message in deployment.messages(deployment.names.assets):
        if message.key().decode() == keys.ROUTE:
            positions = {each["topic"]: each["offset"] for each in keys.ROUTE.decode(message.value())["positions"]}
            assert sum(counts.values()) == positions[deployment.names.events]
            rounds.append(size)
        elif message.key().decode().startswith(f"{keys.ACTIVITY}/"):
            counts[message.key()] = keys.ACTIVITY.decode(message.value())["count"]
            size += len(message.value())
    assert 0.99 * ROUND_BYTES < max(after - before for before, after in pairwise(rounds)) < 1.01 * ROUND_BYTES
    with View(deployment.connection) as view:
        assert {row["event_count"] for row in Assets(view).rows(names)} == {2}


def test_the_undeclared_assets_that_0_1_0_stored_are_never_held_at_once_and_are_deleted(deployment):
    declared, undeclared = "s3://lake/sales", [f"s3://lake/sales/part-{number}" for number in range(500)]
    deployment.apply({"assets": [declared]})
    worker = deployment.worker()
    deployment.settle()
    worker.terminate()
    worker.wait()
    producer = deployment.connection.producer({"compression.type": "lz4"})
    for at, name in enumerate([declared, *undeclared]):
        event = {"asset": name, "id": "1", "time": at, "arrived_at": at, "extra": LARGE}
        key, value = keys.ACTIVITY.entry({"count": 1, "updated_at": at, "recent": [event]}, name)
        producer.produce(deployment.names.assets, value, key)
    producer.flush()

    with View(deployment.connection) as view:
        assert {declared, undeclared[-1]} <= view.activity.keys()
        assert sum(map(len, view.activity.values())) < 4.1 * UNDECLARED_BYTES
    deployment.worker()
    deployment.settle()

    stored = read_state(deployment.connection, [(deployment.names.assets, 0)], lambda remaining: None)[0]
    kept = {key.partition("/")[2] for key in stored if key not in (keys.ROUTE, keys.LEDGER)}
    assert kept == {declared, *undeclared[-(UNDECLARED_BYTES // (limits.JSON_BYTES + 100)) :]}
