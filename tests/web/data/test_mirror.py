from types import SimpleNamespace

from streamer import times
from streamer.web.data.mirror import Mirror


def test_a_reader_that_has_stalled_without_failing_is_not_called_live():
    now, mirror = times.now(), Mirror.__new__(Mirror)
    state = SimpleNamespace(what="state", latest=SimpleNamespace(as_of=now, holdup=None), trouble=None, read_at=now)
    runs = SimpleNamespace(what="runs", latest=object(), trouble=None, read_at=now)
    vars(mirror).update(prefix="shop", state=state, _followers=[state, runs], _optional=[])
    assert mirror.status()["state"] == "live"

    runs.read_at -= times.MINUTE

    status = mirror.status()
    assert (status["state"], "still reading the runs" in status["message"]) == ("stale", True)
