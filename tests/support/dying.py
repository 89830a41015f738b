"""`python -m tests.support.dying WORD TIMES MOMENT ARGUMENTS` is `streamer ARGUMENTS`, killed at a chosen transaction.

That is the one that writes WORD for the TIMESth time, and MOMENT is `in` or `after`.
"""

import os
import signal
import sys
from itertools import count

from streamer.cli.app import run
from streamer.kafka.transactions import Transactor
from streamer.messages.formats import COMMAND, SIGNALS


def words_of(topic, value, key):
    """A note's or an instruction's action; or a ledger record's kind, after `routed-`; or `recorded`."""
    if topic.endswith(".control") and COMMAND.wrote(value):
        return [COMMAND.decode(value)["action"]]
    if topic.endswith(".signals"):
        return [each["action"] for each in SIGNALS.decode(value)["inputs"] if "action" in each]
    if topic.endswith(".history"):
        return ["recorded"]
    return [f"routed-{key.partition('/')[0]}"] if topic.endswith(".ledger") else []


def die_at(word, times, moment):
    seen, commit = count(1), Transactor.commit

    def commit_or_die(transactor, records, *arguments):
        if not any(word in words_of(*record[:3]) for record in records) or next(seen) < times:
            return commit(transactor, records, *arguments)
        if moment == "in":
            transactor._write(records, (), None)
        else:
            commit(transactor, records, *arguments)
        return os.kill(os.getpid(), signal.SIGKILL)

    Transactor.commit = commit_or_die


if __name__ == "__main__":
    die_at(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    run(sys.argv[4:])
