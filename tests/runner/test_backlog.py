import random
import tracemalloc

import pytest

from streamer.query.renames import Naming
from streamer.runner.backlog import BACKFILL, LIVE, RERUN, Backlog, Delivery
from streamer.runner.overflow import Overflow


def delivery(number, *keys, rank=LIVE, partition=0, value=b""):
    order = number, number, (number, 0, "")
    place = ("runs", partition), number, Naming("t", number)
    return Delivery(None, f"t-{number}", "t", keys or (None,), rank, order, value, *place)


def backlog_of(*deliveries):
    backlog = Backlog()
    for each in deliveries:
        backlog.add(each)
    return backlog


def worked_through(backlog):
    numbers = []
    while first := backlog.first("t", lambda each: True):
        numbers.append(first.offset)
        backlog.remove(first.run_id)
    return numbers


def test_live_runs_go_first_and_take_the_earlier_runs_of_their_key_along():
    ranks = {"a": BACKFILL, "b": BACKFILL, "c": RERUN}
    waiting = [delivery(number, key, rank=rank) for number, (key, rank) in enumerate(ranks.items())]

    assert worked_through(backlog_of(*waiting, delivery(3, "b"), delivery(4, "d"))) == [1, 3, 4, 2, 0]


def test_a_live_run_takes_along_what_an_earlier_run_with_several_keys_waits_for():
    waiting = [delivery(number, *keys, rank=BACKFILL) for number, keys in enumerate(["x", "a", "ab"])]

    assert worked_through(backlog_of(*waiting, delivery(3, "b"))) == [1, 2, 3, 0]


def test_runs_that_others_finish_behind_a_long_job_are_not_kept():
    backlog = backlog_of(delivery(0, "long"))
    tracemalloc.start()
    try:
        for number in range(1, 2_000):
            backlog.add(delivery(number, "short", value=bytes(1_000)))
            backlog.remove(f"t-{number}")
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert kept < 200_000
    assert worked_through(backlog) == [0]


@pytest.mark.parametrize("seed", range(20))
def test_every_run_gets_its_turn_and_each_key_keeps_its_order(seed):
    chance, logs = random.Random(seed), [[], [], []]
    for number in range(200):
        keys = chance.sample("abcdef", chance.choice([1, 1, 1, 2, 3]))
        partition = 0 if keys[1:] else ord(keys[0]) % 3
        logs[partition].append(delivery(number, *keys, rank=chance.randrange(3), partition=partition))
    runs, backlog = {each.offset: each for log in logs for each in log}, Backlog()
    while unread := [log for log in logs if log]:
        backlog.add(chance.choice(unread).pop(0))
    for number in (cancelled := chance.sample(sorted(runs), 120)):
        backlog.remove(f"t-{number}")

    done = worked_through(backlog)

    assert sorted(done + cancelled) == sorted(runs)
    for key in "abcdef":
        its = [number for number in done if key in runs[number].keys]
        assert its == sorted(its)
    assert not (backlog.sizes or backlog.deliveries or backlog.firsts())


def test_an_overflow_knows_where_it_begins_and_never_forgets_a_key():
    overflow, left = Overflow(1 << 16), [delivery(number, f"k{number}", partition=number % 2) for number in range(500)]
    for each in left:
        overflow.add(each)

    assert overflow.starts == {("runs", 0): 0, ("runs", 1): 1}
    assert all(map(overflow.may_precede, left))
    assert sum(overflow.may_precede(delivery(0, f"other{number}")) for number in range(500)) < 20
