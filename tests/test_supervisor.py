import threading

import pytest

from streamer.supervisor import Supervisor


def test_a_failed_task_stops_the_others_and_its_error_is_raised():
    stop = threading.Event()
    supervisor = Supervisor(on_failure=stop.set)
    supervisor.start("patient", stop.wait)
    assert not supervisor.join(0)
    supervisor.check()

    supervisor.start("broken", lambda: 1 / 0)

    assert supervisor.join(30)
    with pytest.raises(ZeroDivisionError):
        supervisor.check()


def test_a_task_that_returns_is_no_failure():
    stop = threading.Event()
    supervisor = Supervisor(on_failure=stop.set)
    supervisor.start("brief", lambda: None)

    assert supervisor.join(30)
    supervisor.check()
    assert not stop.is_set()
