"""Faults that befall workers. Each takes the rig and a seeded `Random`; an aimed one returns whether it hit.

The caller heals the fleet afterwards.
"""

import time
from signal import SIGKILL, SIGSTOP

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from tests.chaos.topics import PREFIX, consumer, now, persistently
from tests.chaos.workload import DEBOUNCE, SECOND
from tests.support.cluster import NODE_IDS, TRANSACTION_LOG
from tests.support.deployment import wait_for

_AIM_SECONDS = 20


def _anyone(rig, random):
    return random.choice(rig.wait(rig.fleet.owners, "a worker to own a shard"))


def _router(rig):
    return rig.wait(rig.fleet.router, "a worker to route")


def _await_strike(worker, number):
    """If the worker does not pass the point that was ordered, it gets the signal anyway, and that is a miss."""
    deadline = time.monotonic() + _AIM_SECONDS
    while not worker.has_struck() and time.monotonic() < deadline:
        time.sleep(0.01)
    worker.withdraw_order()
    if number == SIGKILL:
        worker.kill()
    else:
        worker.signal(number)
    return worker.has_struck()


def strike_any(rig, action, stage, point, cause):
    """Order all workers, and call `cause`. Returns those that have struck, as soon as one has."""
    workers = rig.fleet.running()
    for worker in workers:
        worker.order(action, stage, point)
    cause()
    deadline = time.monotonic() + _AIM_SECONDS
    while not any(worker.has_struck() for worker in workers) and time.monotonic() < deadline:
        time.sleep(0.01)
    for worker in workers:
        worker.withdraw_order()
    return [worker for worker in workers if worker.has_struck()]


def _kill_any(rig, stage, point, cause):
    victims = strike_any(rig, SIGKILL, stage, point, cause)
    for victim in victims:
        victim.kill()
    if victims:
        if not rig.fleet.running():
            victims[0].start()
        rig.time_recovery(now())
    return bool(victims)


def _kill(rig, random, worker):
    worker.kill()
    killed_at = now()
    if random.random() < 0.3:  # As a supervisor would, while the group still counts on the dead one.
        worker.start()
    rig.time_recovery(killed_at)


def kill(rig, random):
    _kill(rig, random, _anyone(rig, random))


def kill_router(rig, random):
    _kill(rig, random, _router(rig))


def _kill_at(rig, worker, stage, point):
    worker.order(SIGKILL, stage, point)
    if not worker.is_started:
        worker.start()
    hit = _await_strike(worker, SIGKILL)
    rig.time_recovery(now())
    return hit


def kill_in_transaction(rig, random):
    point = random.choice(["before-offsets", "before-commit", "during-commit"])
    return _kill_at(rig, _anyone(rig, random), "evaluate", point)


def kill_with_state_behind(rig, random):
    """Just after it has committed runs without the state. It hits if the next owner says that it has replayed."""
    before = rig.fleet.replays()
    return (
        _kill_at(rig, random.choice(rig.fleet.workers[:2]), "evaluate", "state-behind") and rig.fleet.replays() > before
    )


def kill_with_a_trigger_lagging(rig, random):
    """Just after it has stored inputs that a trigger has yet to take."""
    return _kill_any(rig, "evaluate", "lagging", rig.load.spread_everywhere)


def kill_in_history(rig, random):
    """The router or the trigger's owner, between two pieces of the history for a new trigger."""
    return _kill_any(rig, random.choice(["route", "evaluate"]), "recalling", rig.apply)


def kill_router_in_transaction(rig, random):
    return _kill_at(rig, _router(rig), "route", random.choice(["before-commit", "during-commit"]))


def kill_in_first_transaction(rig, random):
    """No committed offset names this worker as its shards' writer yet."""
    worker = _anyone(rig, random)
    rig.stop(worker)
    rig.wait(rig.fleet.is_balanced, "the others to take over")
    return _kill_at(rig, worker, "evaluate", "before-commit")


def kill_in_restore(rig, random):
    leaver, heir = random.sample(rig.fleet.workers, 2)
    heir.order(SIGKILL, "evaluate", "restoring")
    rig.stop(leaver)
    hit = _await_strike(heir, SIGKILL)
    rig.time_recovery(now())
    return hit


def kill_router_in_restore(rig, random):
    leaver = _router(rig)
    heirs = [worker for worker in rig.fleet.workers if worker is not leaver]
    for heir in heirs:
        heir.order(SIGKILL, "route", "restoring")
    rig.stop(leaver)
    deadline = time.monotonic() + _AIM_SECONDS
    wait_for(lambda: any(heir.has_struck() for heir in heirs) or time.monotonic() > deadline)
    for heir in heirs:
        heir.withdraw_order()
    victim = next((heir for heir in heirs if heir.has_struck()), heirs[0])
    victim.kill()
    rig.time_recovery(now())
    return victim.has_struck()


def _freeze_at(rig, worker, stage, point):
    """It wakes as soon as the others own its shards, which is when it can do the most harm."""
    worker.order(SIGSTOP, stage, point)
    hit = _await_strike(worker, SIGSTOP)
    rig.wait(rig.fleet.is_balanced, "the others to take over")
    return hit


def freeze(rig, random):
    _anyone(rig, random).signal(SIGSTOP)
    rig.wait_for_runs(now())


def freeze_before_commit(rig, random):
    return _freeze_at(rig, _anyone(rig, random), "evaluate", "before-commit")


def freeze_router_in_transaction(rig, random):
    return _freeze_at(rig, _router(rig), "route", random.choice(["before-writing", "before-commit"]))


def freeze_before_writing(rig, random):
    return _freeze_at(rig, _anyone(rig, random), "evaluate", "before-writing")


def freeze_with_only_a_timer_due(rig, random):
    with rig.load.paused():
        rig.wait_for_runs(now() + DEBOUNCE)
        hit = freeze_before_writing(rig, random)
        rig.heal()
    return hit


def scale_to_one_and_back(rig, random):
    rig.stop(*random.sample(rig.fleet.workers, 2))
    rig.wait(rig.fleet.is_balanced, "one worker to own every shard")
    rig.wait_for_runs(now())


def delete_group_offsets(rig, random):
    group = f"{PREFIX}.workers"

    def delete():
        try:
            rig.admin.delete_consumer_groups([group], request_timeout=5)[group].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise

    rig.stop(*rig.fleet.workers)
    persistently(delete, "the group to be deleted")


def expire_transactional_ids(rig, random):
    """Only a frozen worker is idle for long enough. It hits if Kafka deletes an id from its transaction log."""
    reader = consumer(rig.servers, TRANSACTION_LOG, [])
    ends = rig.ends(TRANSACTION_LOG, range(len(NODE_IDS)))
    reader.assign([TopicPartition(TRANSACTION_LOG, partition, end) for partition, end in ends.items()])
    for worker in rig.fleet.workers:
        worker.signal(SIGSTOP)
    unexpired, give_up_at = {f"{PREFIX}.route".encode(), f"{PREFIX}.evaluate.".encode()}, now() + 60 * SECOND
    while unexpired and now() < give_up_at:
        for message in reader.consume(1000, 0.2):
            if not message.error() and message.value() is None:
                unexpired = {id for id in unexpired if id not in message.key()}
    reader.close()
    return not unexpired
