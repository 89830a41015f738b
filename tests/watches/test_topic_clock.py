"""A topic's time, checked every five seconds as a watch does."""

import pytest

from streamer.times import DAY, HOUR, MINUTE, SECOND, parse_instant
from streamer.watches.topic_clock import TopicClock

TEN = parse_instant("2026-03-10T10:00", "a time")


class Topic:
    def __init__(self, partitions):
        self.clock = TopicClock({})
        self.ends, self.positions = dict.fromkeys(range(partitions), 0), dict.fromkeys(range(partitions), 0)
        self.at = 0

    def read(self, partition, instant):
        self.ends[partition] += 1
        self.positions[partition] += 1
        if instant:
            self.clock.saw(partition, instant)

    def wait(self, duration=5 * SECOND, meanwhile=lambda: None):
        for _ in range(duration // (5 * SECOND)):
            meanwhile()
            self.at += 5 * SECOND
            reached = self.clock.check(self.ends, self.positions, self.at)
        return reached

    def hindrance(self, now=TEN):
        return self.clock.hindrance("clicks", now)


def test_it_is_as_far_as_the_slowest_partition_until_that_is_idle():
    topic = Topic(3)
    topic.read(0, TEN + HOUR)
    topic.read(1, TEN)
    assert topic.wait() is None
    topic.read(2, TEN + MINUTE)
    topic.read(1, TEN - DAY)

    def busy():
        topic.read(0, TEN + HOUR)

    assert topic.wait(MINUTE, busy) == TEN
    assert topic.wait(5 * SECOND, busy) == TEN + HOUR
    topic.read(1, TEN + 2 * MINUTE)
    assert topic.wait() == TEN + 2 * MINUTE


@pytest.mark.parametrize("hold", ["a backlog", "not read yet", "records without a time"])
def test_a_partition_with_more_to_say_is_never_idle_and_is_named(hold):
    topic = Topic(2)
    topic.read(0, TEN)
    topic.ends[1] += hold == "a backlog"
    if hold == "not read yet":
        del topic.positions[1]
    assert topic.wait(HOUR, lambda: hold == "records without a time" and topic.read(1, None)) is None
    assert topic.hindrance() == "Hours wait for clicks [1], which is over an hour behind and is not idle."


def test_an_idle_topic_goes_on_from_its_newest_record_and_does_not_jump_to_the_present():
    topic = Topic(2)
    topic.read(0, TEN)
    topic.wait()
    assert topic.wait(10 * MINUTE) == TEN + 10 * MINUTE
    assert topic.hindrance(TEN + HOUR) is None
    assert "goes on from that of its newest record, 2026-03-10T10:00:00+00:00" in topic.hindrance(TEN + DAY)

    topic.read(0, TEN - DAY)  # A trickle of late records must not keep the last hour open.
    topic.wait()
    assert topic.wait(2 * MINUTE) == TEN + 12 * MINUTE

    topic.read(1, TEN + MINUTE)  # Nor may the pauses of a replay add up.
    topic.wait()
    assert topic.wait(2 * MINUTE) == TEN + 3 * MINUTE


def test_an_outage_is_no_silence_and_producers_get_time_to_come_back():
    topic = Topic(2)
    topic.read(0, TEN)
    topic.read(1, TEN - MINUTE)
    topic.wait()
    assert topic.wait(2 * MINUTE) == TEN + 2 * MINUTE
    topic.at += 3 * HOUR
    assert topic.wait(MINUTE) == TEN - MINUTE
    assert topic.wait() == TEN + 3 * MINUTE


def test_a_topic_that_has_had_no_time_says_so_after_a_while():
    topic = Topic(1)
    assert (topic.wait(), topic.hindrance()) == (None, None)
    assert topic.wait(HOUR) is None
    assert "has had no record with a time" in topic.hindrance()
