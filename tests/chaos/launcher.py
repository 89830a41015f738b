"""Runs `streamer` with Kafka clients that can strike their own process at a chosen step, or be sabotaged.

Usage: launcher.py ORDER_FILE SABOTAGE ARGUMENTS... An order is "ACTION STAGE POINT", and is carried out once: the file
is renamed to say so. The action is a signal, or WAIT until the renamed file is gone. Beside it, a `.skew` file sets
the clock wrong, and a `.commits` file lists the transactions. Without orders, the clients behave exactly as usual.
"""

import faulthandler
import os
import random
import signal
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import confluent_kafka

ORDER, SABOTAGE, ARGUMENTS = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
NAME = ORDER.stem
BREAKS_FENCING = SABOTAGE in ("fencing", "restore-order")
STRUCK = ORDER.with_suffix(".struck")
COMMITS = os.open(ORDER.with_suffix(".commits"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
HISTORY_PIECE = 12  # keys
SPREAD_WEIGHT, SPREAD_SECONDS = 4_000, 0.06  # What an event would cost that fanned out to 1,000 keys.


class Clock(threading.Thread):
    """The time of day as Python tells it. Monotonic time is left alone, as it is when a machine's clock is set."""

    def __init__(self):
        super().__init__(daemon=True)
        self._true_ns = time.time_ns
        self.skew = 0

    def true_now(self):
        return self._true_ns() // 1000

    def run(self):
        time.time_ns = lambda: self._true_ns() + self.skew * 1000
        time.time = lambda: time.time_ns() / 1e9
        while True:
            with suppress(FileNotFoundError):
                self.skew = int(ORDER.with_suffix(".skew").read_text())
            time.sleep(0.2)


CLOCK = Clock()


def ordered(stage):
    """The action and the point of the order for this stage."""
    try:
        name, wanted_stage, point = ORDER.read_text().split()
    except FileNotFoundError:
        return None, None
    return (name, point) if wanted_stage == stage else (None, None)


def strike(action):
    try:
        ORDER.rename(STRUCK)
    except FileNotFoundError:
        return
    if action != "WAIT":
        signal.raise_signal(signal.Signals[action])  # To this thread, so that it takes not one more step.
    while action == "WAIT" and STRUCK.exists():
        time.sleep(0.005)


def meaning_of(topic, value=None, key=None):
    """The point that a worker is at once it has committed this record, if any."""
    word = key.partition("/")[0] if isinstance(key, str) else None
    if word == "recall" or (topic.endswith(".control") and b"recall" in value):
        return "recalling"
    return {"emitted": "state-behind", "deferred": "lagging"}.get(word) if value is not None else None


def make_small_work_count():
    """A load that really did all this would leave two cores no time for faults. None of it changes a result."""
    if NAME != "worker-3" and Path("streamer/worker/write_behind.py").exists():
        # The load comes in bursts. Only a steady one would make a worker write its state behind.
        from streamer.worker import write_behind

        assert write_behind.STEADY_SECONDS
        write_behind.STEADY_SECONDS = 0
    if Path("streamer/engine/recalling.py").exists():
        from streamer.engine import recalling

        assert recalling.keys_a_step
        recalling.keys_a_step = lambda operand: HISTORY_PIECE
    if Path("streamer/engine/turns.py").exists():
        from streamer.engine.steps import Steps

        tell = Steps.tell

        def tell_at_a_cost(self, trigger, *arguments):
            tell(self, trigger, *arguments)
            if trigger.id.startswith("spread"):
                self.context.journal.weight += SPREAD_WEIGHT
                time.sleep(SPREAD_SECONDS)

        Steps.tell = tell_at_a_cost


class Producer(confluent_kafka.Producer):
    def __init__(self, settings):
        id = settings.get("transactional.id", "")
        self._stage = id.split(".")[1] if id else None
        if BREAKS_FENCING and self._stage == "evaluate":
            if not id.endswith(f".evaluate.{NAME}"):  # It is out to end a predecessor's transaction.
                settings = settings | {"transactional.id": uuid.uuid4().hex}
            # Or Kafka's time-out could cover up for the sabotage on a slow machine.
            settings = settings | {"transaction.timeout.ms": 60_000}
        super().__init__(settings)
        self._action = self._point = None
        self._is_empty, self._counts = True, False
        self._transactions = self._recalls = 0
        self._trailing = []

    def begin_transaction(self):
        self._action, self._point = ordered(self._stage)
        self._is_empty, self._counts = True, self._stage != "evaluate"
        self._transactions, self._written = self._transactions + 1, set()
        self._began_at, self._skew = CLOCK.true_now(), CLOCK.skew
        super().begin_transaction()
        if SABOTAGE == "ledger" and self._stage == "route":  # Only a strike that loses some is of use.
            trailing, self._trailing = self._trailing, []
            self._counts = bool(trailing)
            for record in trailing:
                super().produce(*record)

    def produce(self, topic, *arguments, **options):
        # A worker awaits the report on each partition's first record, so it would notice if that were held back.
        if SABOTAGE == "ledger" and topic.endswith(".ledger") and not options.get("on_delivery"):
            self._trailing.append((topic, *arguments))
            return
        if self._point:
            self._counts |= topic.endswith(".triggers")  # Only a batch with runs in it is worth striking.
            self._written.add(meaning_of(topic, *arguments[:2]))
            if self._is_empty:
                self._pass("before-writing")
            self._is_empty = False
        if CLOCK.skew:  # librdkafka would stamp the record by the true clock.
            options.setdefault("timestamp", time.time_ns() // 1_000_000)
        super().produce(topic, *arguments, **options)

    def send_offsets_to_transaction(self, *arguments):
        self._pass("before-offsets", flush=True)
        if SABOTAGE != "fencing":
            super().send_offsets_to_transaction(*arguments)

    def commit_transaction(self, *arguments):
        self._pass("before-commit", flush=True)
        self._pass(f"before-commit-{self._transactions}", flush=True)
        if self._point == "during-commit" and self._counts:
            self.flush(5)
            timer = threading.Timer(random.uniform(0, 0.003), strike, [self._action])
            timer.start()
            try:
                super().commit_transaction(*arguments)
            finally:
                timer.cancel()
        else:
            super().commit_transaction(*arguments)
        took = CLOCK.true_now() - self._began_at
        os.write(COMMITS, f"{self._stage} {self._began_at} {took} {self._skew}\n".encode())
        self._recalls = self._recalls + ("recalling" in self._written) if self._point == "recalling" else 0
        if self._point in self._written and (self._point != "recalling" or self._recalls > 1):
            strike(self._action)

    def _pass(self, point, flush=False):
        if self._point == point and self._counts:
            if flush:
                self.flush(5)
            strike(self._action)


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
            action, point = ordered(self._restores)
            if point == "restoring":
                strike(action)
        if SABOTAGE == "replay":  # So the shard does not know what was emitted after its checkpoint.
            return [message for message in messages if message.key() != b"emitted"]
        return messages

    def committed(self, partitions, **options):
        return partitions if SABOTAGE == "restore-order" else super().committed(partitions, **options)


if __name__ == "__main__":
    for variable in [name for name in os.environ if name.startswith("STREAMER_")]:
        del os.environ[variable]
    confluent_kafka.Producer, confluent_kafka.Consumer = Producer, Consumer
    sys.argv[1:] = ARGUMENTS
    faulthandler.register(signal.SIGUSR1)
    CLOCK.start()

    from streamer.cli import main

    make_small_work_count()
    main()
