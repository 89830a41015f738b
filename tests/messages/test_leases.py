"""The rules by which every runner judges claims and attempts, with no Kafka."""

import pytest

from streamer import times
from streamer.messages import leases
from streamer.messages.control import new_status
from streamer.messages.groups import share_of
from streamer.messages.leases import Bounds, Held, LeaseTable
from streamer.messages.statuses import Attempts

LEASE = 20 * times.SECOND


def claim(run_id, key=None, trigger="t", pool=None, reports=True):
    locks = [leases.lock(trigger, key or run_id)]
    return leases.Claim(
        run_id=run_id, trigger=trigger, partition_key=key, since=0, reports=reports, pool=pool, locks=locks
    )


def listing(runner, number, *claims):
    value, key = leases.entry(leases.CLAIMS, {"lease": LEASE, "claims": list(claims), "done": []}, runner, number)
    return key.encode(), value


def death(runner):
    beat = leases.Heartbeat(runner=runner, name=runner, started_at=0, state="dead", offers=[])
    value, key = leases.entry(leases.HEARTBEAT, beat, runner, leases.LAST_NUMBER)
    return key.encode(), value


def in_force(table, at):
    return [each["run_id"] for each in table.in_force(at, besides="me")]


@pytest.mark.parametrize(
    ("asked", "bounds", "is_allowed"),
    [
        (claim("r2", "a"), Bounds(), False),
        (claim("r2", "b"), Bounds(), True),
        (claim("r2", "b"), Bounds(trigger=1), False),
        (claim("r2", "b"), Bounds(trigger=2), True),
        (claim("r2", "a", "u", "p"), Bounds(1, 1), False),
        (claim("r2", "a", "u", "q"), Bounds(1, 1), True),
        (claim("r2", "b", pool="p", reports=False), Bounds(1, 1), True),
        (claim("r1", "a", "renamed"), Bounds(), False),
    ],
)
def test_a_claim_needs_its_keys_and_room_and_a_watcher_takes_no_room(asked, bounds, is_allowed):
    held = Held([claim("r1", "a", pool="p"), claim("r3", "c", pool="q", reports=False)])

    assert held.allows(asked, bounds) == is_allowed


def test_claims_hold_until_they_are_replaced_run_out_or_their_runner_is_dead():
    table = LeaseTable()
    for record in (listing("a", 2, claim("new")), listing("a", 1, claim("late")), listing("b", 1, claim("b"))):
        table.take(*record, 0)
    for key, value in [(None, None), (b"a/3", b"junk"), (b"a/x", listing("a", 3)[1]), listing("me", 1, claim("own"))]:
        table.take(key, value, 0)
    assert (in_force(table, LEASE - 1), in_force(table, LEASE)) == (["new", "b"], [])

    table.take(*death("b"), 1)
    table.take(*listing("b", 2, claim("sent before it died")), 2)
    assert in_force(table, 2) == ["new"]

    table.take(None, None, times.HOUR)
    assert not (table.claims or table.heartbeats)


def test_attempts_count_once_however_often_they_are_reported():
    start = new_status("r", "t", "started", 0, "g", None)
    ends = [start | {"attempt": 1, "message": "boom"}, start | {"attempt": 2, "message": "lost: it died"}]
    ends.append(start | {"attempt": 3, "message": "interrupted: it was stopped"})

    past = Attempts.of([*(report for end in ends for report in (start, start, end, end)), start])

    assert past == Attempts(number=4, start=start, failures=1, lost=1, latest_lost=2)


@pytest.mark.parametrize(
    ("group", "is_shared"),
    [
        ("p.runners.t+u", True),
        (f"p.runners.{'a' * 80}+{'0' * 16}", True),
        ("p.runners.+all", False),
        ("p.runners.tt", False),
        ("q.runners.t", False),
        ("p.watchers.t", False),
        ("mine", False),
    ],
)
def test_the_default_groups_that_name_a_trigger_share_its_runs(group, is_shared):
    assert (share_of(group, "t") == share_of("p.runners.t", "t")) == is_shared
