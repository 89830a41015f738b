"""Steady events from several producers, and a record of which ones Kafka acknowledged."""

import threading
import time
from contextlib import contextmanager
from functools import partial
from itertools import islice

from confluent_kafka import Producer

from tests.chaos.avro import EVENT
from tests.chaos.topics import EVENTS, client_settings, now
from tests.chaos.workload import drafts
from tests.support.deployment import wait_for

_PRODUCERS = 3
_BURST_SECONDS = 0.25
_MOST_UNACKNOWLEDGED = 5_000
_DUPLICATES = 0.002


class Load(threading.Thread):
    def __init__(self, servers, random, rate):
        super().__init__(daemon=True)
        settings = client_settings(servers) | {"enable.idempotence": True, "message.timeout.ms": 600_000}
        self._producers = [Producer(settings) for _ in range(_PRODUCERS)]
        self._random = random
        self._drafts = drafts(random)
        self._publishing = threading.Lock()
        self._is_paused = False
        self._closing = threading.Event()
        self._sent = 0
        self.rate = rate
        self.acknowledged = {}

    def run(self):
        published_at = time.monotonic()
        while not self._closing.wait(0.01):
            for producer in self._producers:
                producer.poll(0)
            if (elapsed := time.monotonic() - published_at) >= _BURST_SECONDS:
                published_at += elapsed
                with self._publishing:
                    if not self._is_paused and self._unacknowledged() < _MOST_UNACKNOWLEDGED:
                        self._publish(round(self.rate * min(1, elapsed)))

    def pause(self):
        """Returns once nothing is on its way to Kafka."""
        with self._publishing:
            self._is_paused = True
        wait_for(lambda: not self._unacknowledged(), "the producers to finish")

    def resume(self):
        self._is_paused = False

    @contextmanager
    def paused(self):
        self.pause()
        yield
        self.resume()

    def close(self):
        self._closing.set()
        self.join(5)
        for producer in self._producers:
            producer.purge(blocking=False)

    def _unacknowledged(self):
        return sum(map(len, self._producers))

    def _publish(self, count):
        for draft in islice(self._drafts, count):
            self._sent += 1
            id = str(self._sent)
            value = EVENT.encode({"asset": draft.asset, "id": id, "partition_key": draft.key})
            producer = self._producers[self._sent % _PRODUCERS]
            for _ in range(1 + (self._random.random() < _DUPLICATES)):
                producer.produce(EVENTS, value, partition=draft.partition, on_delivery=partial(self._note, id))

    def _note(self, id, error, message):
        if error is None:
            self.acknowledged.setdefault(id, now())
