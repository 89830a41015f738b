"""The parts of the load that wait for the deployment. Each is a generator, which yields until the next burst."""

import time
from itertools import count

from tests.chaos.workload import EVENT_PARTITIONS, SAYINGS, Draft, maker_for, newcomer, operands, outlet, shard_of

_FIRST_STOCK = 40
_LATER_STOCK = 3
_DOUBT_SECONDS = 1
_REPAIRS = ("mark", "correction", "success alone", "none")


def greet_newcomer(load, random, version):
    """One side gets a key in each burst until the trigger is applied. The other side then gets all of those keys."""
    stock, probe = operands(newcomer(version))
    keys = count()

    def publish(asset, key, says="event"):
        # A second copy on the other side of the `apply` would rightly be both history and news.
        load.publish(Draft("newcomer", asset, str(key), random.randrange(EVENT_PARTITIONS), says), may_repeat=False)

    def add_stock(number):
        for _ in range(number):
            publish(stock, key := next(keys), random.choice(SAYINGS) if "marked" in load.kinds else "event")
        return key + 1

    stocked = add_stock(_FIRST_STOCK)
    while not load.has_applied(version):
        if load.is_ending:
            return
        stocked = add_stock(1)
        yield
    for key in range(stocked + 2 * _LATER_STOCK):  # Some wait for their stock, and some wait for ever.
        publish(probe, key)
    yield
    add_stock(_LATER_STOCK)


def pass_on_a_skip(load, reader, key):
    """The maker's only input is skipped, so its outlet is too, which is all that the reader's event waits for."""
    maker = maker_for(reader)
    load.publish(Draft("reader", operands(reader)[0], key, 0))
    load.publish(Draft("maker", operands(maker)[0], key, 1, "skip"))
    yield


def fail_and_repair(load, random, reader, key):
    """The harness does the maker's runs itself. The reader has all that it needs while their outlet is in doubt."""
    maker, repair, old_data = maker_for(reader), random.choice(_REPAIRS), random.choice(["event", "mark"])

    def publish(asset, says="event"):
        return load.publish(Draft("maker", asset, key, shard_of(maker) % EVENT_PARTITIONS, says))

    def acknowledged(id):
        yield from _until(lambda: id in load.acknowledged)

    def make(revision):
        publish(operands(maker)[0])
        return (yield from _until(lambda: load.watcher.made.get((maker, key, revision))))

    publish(outlet(maker), old_data)
    failed = yield from make(1)
    load.report(failed, "failed")
    yield from _until(lambda: failed.run_id in load.doubts.run_ids)
    yield from acknowledged(publish(operands(reader)[0]))
    repair_at = time.monotonic() + _DOUBT_SECONDS
    yield from _until(lambda: time.monotonic() > repair_at)
    if repair == "mark":
        publish(outlet(maker), "mark")
    elif repair != "none":
        second = yield from make(2)
        if repair == "correction":
            yield from acknowledged(publish(outlet(maker)))
        load.report(second, "succeeded")


def _until(condition):
    while not (result := condition()):
        yield
    return result
