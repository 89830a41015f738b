import subprocess
import sys

from tests.support.deployment import PATIENCE_SECONDS

SIGNALLED_ON_ANOTHER_THREAD = """
import signal, threading, time
from streamer.cli.context import await_stop, stop_on_signals

def take_the_signal():
    while not stop._cond._waiters:
        time.sleep(0.01)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

stop = stop_on_signals()
threading.Thread(target=take_the_signal).start()
await_stop(stop)
"""


def test_a_signal_that_another_thread_gets_stops_a_service():
    subprocess.run([sys.executable, "-c", SIGNALLED_ON_ANOTHER_THREAD], check=True, timeout=PATIENCE_SECONDS)
