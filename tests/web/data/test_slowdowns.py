import threading

import pytest

from streamer.errors import StreamerError
from streamer.web.data import slowdowns
from tests.support.deployment import PATIENCE_SECONDS


def test_a_long_comparison_holds_no_page_up_and_is_made_once(monkeypatch):
    may_end, periods = threading.Event(), []

    def compare(runs, now, period):
        periods.append(period)
        assert may_end.wait(PATIENCE_SECONDS)
        return ["a row"]

    monkeypatch.setattr(slowdowns, "slowdowns", compare)
    kept = slowdowns.Slowdowns(None)

    assert [kept.get(7, 0.01), kept.get(7, 0.01)] == [None, None]
    may_end.set()
    assert kept.get(7, None).rows == ["a row"]
    assert periods == [7]


def test_a_failed_comparison_is_the_askers_error(monkeypatch):
    def compare(runs, now, period):
        raise StreamerError("The index is being built.")

    monkeypatch.setattr(slowdowns, "slowdowns", compare)

    with pytest.raises(StreamerError, match="being built"):
        slowdowns.Slowdowns(None).get(7, None)
