"""An attempt at a job, with no runner around it."""

import threading

from streamer.redact import Secrets
from streamer.runner.jobs import Attempt
from streamer.runner.output import Output
from tests.support.runs import a_run


def an_attempt(run=None, **patience):
    patience = {"timeout": 60, "interrupt": threading.Event()} | patience
    return Attempt(run=run or a_run(), number=1, output=Output(Secrets({})), **patience)
