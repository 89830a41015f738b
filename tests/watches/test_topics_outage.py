"""A watch of a topic with `time`, while Kafka is out of reach."""

import time

import pytest

from streamer import times
from streamer.watches import topic_clock
from tests.support.freezing import frozen
from tests.watches.test_topics_times import Clicks

pytestmark = pytest.mark.thorough


@pytest.fixture
def kafka(own_kafka):
    return own_kafka


def test_an_outage_does_not_end_the_hour_and_the_silence_after_it_does(deployment, kafka, monkeypatch):
    monkeypatch.setattr(topic_clock, "IDLE_AFTER", 4 * times.SECOND)
    clicks = Clicks(deployment, 1, lateness="0s")
    clicks.send(0, "01:59:35")
    with clicks.watched():
        clicks.wait_until_complete("01:59:35")
        with frozen(kafka.pid):
            time.sleep(35)  # The length of the outage is the point: it would carry the topic's time past two o'clock.
        thawed_at = time.monotonic()
        clicks.wait_until_complete("02:00:00")
        # Of the 25 seconds that the hour lacked, few were witnessed before the outage.
        assert time.monotonic() - thawed_at > 15
    assert clicks.counts() == {"2026-03-10T01Z": 1}
