"""Faults of the network and of clocks. Each returns whether it hit.

Those that take a worker are over before its session can run out, so each worker can have its own at the same time.
"""

import time
from contextlib import closing

from tests.chaos.network import ANSWERS, REQUESTS
from tests.chaos.relay import Relay
from tests.chaos.runners import LEASE_SECONDS
from tests.chaos.topics import PREFIX, now
from tests.chaos.workload import SECOND
from tests.support.cluster import NODE_IDS

_AIM_SECONDS = 15
# Time in Streamer never goes back, so the run would stand still for as long as the router had been ahead.
_MOST_AHEAD = 4 * SECOND
_MOST_BEHIND = 3600 * SECOND


def _comes_true(condition, seconds=_AIM_SECONDS):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return bool(condition())


def _drops_bytes(link, toxic, meanwhile):
    before = link.bytes_dropped()
    with toxic:
        meanwhile()
    time.sleep(0.2)  # For both ends of each closed connection to be counted.
    return link.bytes_dropped() > before


def _lose_briefly(link, random, directions, node_ids=NODE_IDS):
    seconds = random.uniform(0.6, 2.5)
    return _drops_bytes(link, link.losing(directions, node_ids), lambda: time.sleep(seconds))


def _stage_of(worker, random):
    return "route" if worker.gauge("router_active") and random.random() < 0.7 else "evaluate"


def partition(rig, random, worker):
    return _lose_briefly(rig.link(worker.name), random, [REQUESTS, ANSWERS])


def partition_from_one_broker(rig, random, worker):
    return _lose_briefly(rig.link(worker.name), random, [REQUESTS, ANSWERS], [random.choice(NODE_IDS)])


def lose_requests(rig, random, worker):
    return _lose_briefly(rig.link(worker.name), random, [REQUESTS])


def lose_answers(rig, random, worker):
    return _lose_briefly(rig.link(worker.name), random, [ANSWERS])


def delay(rig, random, worker):
    """It hits if a whole transaction was slowed: one takes at least three round trips."""
    seconds = random.uniform(0.05, 0.25)
    with rig.link(worker.name).delaying(random.choice([REQUESTS, ANSWERS]), seconds):
        since = now()
        return _comes_true(lambda: any(each.took >= 3 * seconds * SECOND for each in worker.commits(since)))


def reset_in_commit(rig, random, worker):
    """The broker never gets the request, or it obeys and the worker never learns that."""
    link, stage = rig.link(worker.name), _stage_of(worker, random)
    worker.order("WAIT", stage, random.choice(["before-commit", "before-offsets"][: 1 + (stage == "evaluate")]))
    _comes_true(worker.has_struck)
    worker.withdraw_order()
    is_waiting = worker.has_struck()

    def go_on():
        worker.release()
        time.sleep(0.3)

    return _drops_bytes(link, link.resetting(random.choice([REQUESTS, ANSWERS])), go_on) and is_waiting


def hold_back_end_txn(rig, random, worker):
    """It hits if the broker answered the late request, which it got while a later transaction was open."""
    link, stage = rig.link(worker.name), _stage_of(worker, random)
    id = f"{PREFIX}.route" if stage == "route" else f"{PREFIX}.evaluate.{worker.name}"
    with closing(Relay(link.broker_ports, id, writes=random.randint(1, 3))) as relay:
        link.connect(relay.ports)
        since = now()
        _comes_true(lambda: any(each.stage == stage for each in worker.commits(since)))
        relay.armed = True
        if _comes_true(lambda: relay.answer is not None):
            rig.late_commits.append(relay.answer)
        link.connect()
    return relay.answer is not None


def set_clock_ahead(rig, random, worker):
    skew = random.randint(SECOND, _MOST_AHEAD)
    with rig.allowing_for_skew(skew):
        return _skew(worker, skew)


def set_clock_behind(rig, random, worker):
    return _skew(worker, -random.randint(SECOND, random.choice([_MOST_AHEAD, _MOST_BEHIND])))


def _skew(worker, skew):
    """It hits once the worker has committed a few transactions by the wrong time. The clock then jumps back."""
    since = now()
    worker.set_skew(skew)
    hit = _comes_true(lambda: sum(each.skew == skew for each in worker.commits(since)) >= 4)
    worker.set_skew(0)
    return hit


def partition_until_taken_over(rig, random):
    return _lose_until_taken_over(rig, random, [REQUESTS, ANSWERS])


def lose_one_way_until_taken_over(rig, random):
    return _lose_until_taken_over(rig, random, [random.choice([REQUESTS, ANSWERS])])


def _lose_until_taken_over(rig, random, directions):
    """Unlike a frozen worker, this one goes on trying, and believes for a while that it has its shards."""
    worker = random.choice(rig.wait(rig.fleet.owners, "a worker to own a shard"))
    link, others = rig.link(worker.name), [each for each in rig.fleet.workers if each is not worker]

    def await_takeover():
        rig.wait(lambda: rig.fleet.is_balanced(others), "the others to take over")
        rig.wait_for_runs(now())

    return _drops_bytes(link, link.losing(directions), await_takeover)


def cut_off_producers(rig, random):
    return _lose_briefly(rig.link("producers"), random, random.choice([[REQUESTS], [ANSWERS], [REQUESTS, ANSWERS]]))


def cut_off_runners(rig, random):
    with rig.runners.harming, rig.runners.long_job():
        return _lose_briefly(rig.link("runners"), random, random.choice([[REQUESTS], [ANSWERS], [REQUESTS, ANSWERS]]))


def cut_off_runners_past_their_lease(rig, random):
    link, directions = rig.link("runners"), random.choice([[REQUESTS], [ANSWERS], [REQUESTS, ANSWERS]])
    with rig.runners.harming, rig.runners.long_job() as job:
        return _drops_bytes(link, link.losing(directions), lambda: time.sleep(LEASE_SECONDS + 1)) and bool(job)
