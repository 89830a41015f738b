"""Runs `streamer` with Kafka clients that can strike their own process at a chosen step, or be sabotaged.

Usage: launcher.py ORDER_FILE SABOTAGE ARGUMENTS... An order is "SIGNAL STAGE POINT", and is carried out once: the file
is renamed to say so. Without an order or a sabotage, the clients behave exactly as usual.
"""

import faulthandler
import os
import random
import signal
import sys
import threading
import uuid
from pathlib import Path

import confluent_kafka

ORDER, SABOTAGE, ARGUMENTS = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
OWN_ID_ENDING = f".evaluate.{ARGUMENTS[ARGUMENTS.index('--name') + 1]}"


def ordered(stage):
    """The signal and the point of the order for this stage."""
    try:
        name, wanted_stage, point = ORDER.read_text().split()
    except FileNotFoundError:
        return None, None
    return (signal.Signals[name], point) if wanted_stage == stage else (None, None)


def strike(number):
    try:
        ORDER.rename(ORDER.with_suffix(".struck"))
    except FileNotFoundError:
        return
    signal.raise_signal(number)  # To this thread, so that it takes not one more step.


class Producer(confluent_kafka.Producer):
    def __init__(self, settings):
        id = settings.get("transactional.id", "")
        self._stage = "evaluate" if ".evaluate." in id else "route"
        if SABOTAGE != "none" and self._stage == "evaluate":
            if not id.endswith(OWN_ID_ENDING):  # It is out to end a predecessor's transaction.
                settings = settings | {"transactional.id": uuid.uuid4().hex}
            # Or Kafka's time-out could cover up for the sabotage on a slow machine.
            settings = settings | {"transaction.timeout.ms": 60_000}
        super().__init__(settings)
        self._signal = self._point = None
        self._is_empty, self._counts = True, False

    def begin_transaction(self):
        self._signal, self._point = ordered(self._stage)
        self._is_empty, self._counts = True, self._stage == "route"
        super().begin_transaction()

    def produce(self, topic, *arguments, **options):
        if self._point:
            self._counts |= topic.endswith(".triggers")  # Only a batch with runs in it is worth striking.
            if self._is_empty:
                self._pass("before-writing")
            self._is_empty = False
        super().produce(topic, *arguments, **options)

    def send_offsets_to_transaction(self, *arguments):
        self._pass("before-offsets", flush=True)
        if SABOTAGE != "fencing":
            super().send_offsets_to_transaction(*arguments)

    def commit_transaction(self, *arguments):
        self._pass("before-commit", flush=True)
        if self._point == "during-commit" and self._counts:
            self.flush(5)
            timer = threading.Timer(random.uniform(0, 0.003), strike, [self._signal])
            timer.start()
            try:
                super().commit_transaction(*arguments)
            finally:
                timer.cancel()
        else:
            super().commit_transaction(*arguments)

    def _pass(self, point, flush=False):
        if self._point == point and self._counts:
            if flush:
                self.flush(5)
            strike(self._signal)


class Consumer(confluent_kafka.Consumer):
    def __init__(self, settings):
        if SABOTAGE == "restore-order":
            settings = settings | {"isolation.level": "read_committed"}
        super().__init__(settings)
        self._restores = None

    def incremental_assign(self, partitions):
        for topic in {each.topic for each in partitions if ".state." in each.topic}:
            self._restores = "route" if topic.endswith(".assets") else "evaluate"
        super().incremental_assign(partitions)

    def consume(self, *arguments):
        messages = super().consume(*arguments)
        if self._restores and messages:
            number, point = ordered(self._restores)
            if point == "restoring":
                strike(number)
        return messages

    def committed(self, partitions, **options):
        return partitions if SABOTAGE == "restore-order" else super().committed(partitions, **options)


if __name__ == "__main__":
    for variable in [name for name in os.environ if name.startswith("STREAMER_")]:
        del os.environ[variable]
    confluent_kafka.Producer, confluent_kafka.Consumer = Producer, Consumer
    sys.argv[1:] = ARGUMENTS
    faulthandler.register(signal.SIGUSR1)

    from streamer.cli import main

    main()
