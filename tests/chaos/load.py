"""Steady events from several producers, and a record of which ones Kafka acknowledged."""

import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import islice

from confluent_kafka import Producer

from tests.chaos.avro import EVENT
from tests.chaos.topics import EVENTS, client_settings, now
from tests.chaos.workload import FIRST_KINDS, POOL_SLOTS, drafts, pooled_drafts
from tests.support.deployment import wait_for

_PRODUCERS = 3
_BURST_SECONDS = 0.25
_MOST_UNACKNOWLEDGED = 5_000
_DUPLICATES = 0.002
_POOLED_SECONDS = 5
_POOLED_AT_ONCE = POOL_SLOTS + 2
_LONGEST_POOL_QUEUE = 10  # After a stall, the pool would take minutes to catch up.


class Load(threading.Thread):
    def __init__(self, servers, random, rate, fired):
        """`fired` has the number of runs of each kind."""
        super().__init__(daemon=True)
        settings = client_settings(servers) | {"enable.idempotence": True, "message.timeout.ms": 600_000}
        self._producers = [Producer(settings) for _ in range(_PRODUCERS)]
        self._random, self._fired = random, fired
        self._drafts = drafts(random)
        self._pooled = pooled_drafts(random)
        self._publishing = threading.Lock()
        self._is_paused = False
        self._closing = threading.Event()
        self._sent = 0
        self.rate = rate
        self.kinds = FIRST_KINDS
        """Those that have been applied."""
        self.acknowledged = {}
        self.published = Counter()

    def run(self):
        published_at = pooled_at = time.monotonic()
        while not self._closing.wait(0.01):
            for producer in self._producers:
                producer.poll(0)
            if (elapsed := time.monotonic() - published_at) >= _BURST_SECONDS:
                published_at += elapsed
                with self._publishing:
                    if not self._is_paused and self._unacknowledged() < _MOST_UNACKNOWLEDGED:
                        self._publish(islice(self._drafts, round(self.rate * min(1, elapsed))))
                        queued = self.published["pooled"] - self._fired["pooled"]
                        if published_at - pooled_at >= _POOLED_SECONDS and queued < _LONGEST_POOL_QUEUE:
                            pooled_at = published_at
                            self._publish(islice(self._pooled, _POOLED_AT_ONCE))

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

    def _publish(self, drafts):
        for draft in (each for each in drafts if each.kind in self.kinds):
            self._sent += 1
            self.published[draft.kind] += 1
            id = str(self._sent)
            value = EVENT.encode({"asset": draft.asset, "id": id, "partition_key": draft.key})
            producer = self._producers[self._sent % _PRODUCERS]
            for _ in range(1 + (self._random.random() < _DUPLICATES)):
                producer.produce(EVENTS, value, partition=draft.partition, on_delivery=partial(self._note, id))

    def _note(self, id, error, message):
        if error is None:
            self.acknowledged.setdefault(id, now())
