import logging
import threading

import pytest

from streamer import retries
from streamer.errors import InputError, Interrupted, KafkaTrouble
from streamer.retries import Backoff, retry

log = logging.getLogger("streamer.test")


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(retries, "time", clock := Clock())
    return clock


def test_the_delay_doubles_up_to_the_longest(clock):
    backoff, delays = Backoff(1, 5), []
    for _ in range(5):
        assert backoff.is_due
        delays.append(backoff.fail())
        assert not backoff.is_due
        clock.now += delays[-1]

    assert delays == [1, 2, 4, 5, 5]


def test_the_delay_starts_afresh_after_a_success_or_a_quiet_time(clock):
    backoff = Backoff(1, 5)
    assert [backoff.fail(), backoff.fail()] == [1, 2]
    backoff.reset()
    assert backoff.is_due
    assert [backoff.fail(), backoff.fail()] == [1, 2]
    clock.now += 60
    assert backoff.fail() == 1


def test_a_wait_that_the_other_side_asks_for_is_kept_once(clock):
    backoff = Backoff(1, 5)
    assert backoff.fail(at_least=30) == 30
    clock.now += 29
    assert not backoff.is_due
    clock.now += 1
    assert backoff.fail() == 2


def failing(*errors):
    left = list(errors)

    def call():
        if left:
            raise left.pop(0)
        return "done"

    return call


def test_trouble_is_logged_and_tried_again(caplog):
    assert retry(failing(KafkaTrouble("Kafka is down.")), threading.Event(), log) == "done"
    assert caplog.messages == ["Kafka is down. Trying again."]


@pytest.mark.parametrize("error", [InputError("bad"), KeyError("bug")])
def test_what_waiting_cannot_mend_is_raised(error):
    with pytest.raises(type(error)):
        retry(failing(error), threading.Event(), log)


def test_a_process_that_stops_still_tries_once():
    stop = threading.Event()
    stop.set()

    assert retry(failing(), stop, log) == "done"
    with pytest.raises(Interrupted):
        retry(failing(KafkaTrouble("Kafka is down.")), stop, log)
