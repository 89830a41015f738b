"""Steady events from several producers, and a record of which ones Kafka acknowledged."""

import threading
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from random import Random

from confluent_kafka import Producer

from tests.chaos import scripts
from tests.chaos.avro import STATUS
from tests.chaos.topics import CONTROL, EVENTS, client_settings, encode_draft, now
from tests.chaos.workload import EVENT_PARTITIONS, POOL_SLOTS, TRIGGERS, drafts, pooled_drafts, spread_drafts
from tests.support.deployment import wait_for

_BURST_SECONDS = 0.5  # The brokers' work goes by transactions rather than by events, and each burst costs several.
_MOST_UNACKNOWLEDGED = 5_000
_DUPLICATES = 0.002
_OCCASION_SECONDS = 5
_POOLED_AT_ONCE = POOL_SLOTS + 2
_LONGEST_POOL_QUEUE = 10  # After a stall, the pool would take minutes to catch up.
_SPREAD_AT_ONCE = 6
_REPAIRS_AT_ONCE = 3
_MOST_SCRIPTS = 20
_ENDING_SECONDS = 45
_READERS, _SPREADS = ([name for name in TRIGGERS if TRIGGERS[name] == kind] for kind in ("reader", "spread"))


class Load(threading.Thread):
    def __init__(self, servers, seed, rate, watcher, applies):
        super().__init__(daemon=True)
        settings = client_settings(servers) | {"enable.idempotence": True, "message.timeout.ms": 600_000}
        # One for each partition, which keeps its events in order, and sends those of a burst in one request.
        self._producers = [Producer(settings | {"linger.ms": 30}) for _ in range(EVENT_PARTITIONS)]
        # The steady events have a generator to themselves, so that the timing of the others does not change them.
        self._drafts, self._random = drafts(Random(seed)), Random(-seed)
        self._pooled = pooled_drafts(self._random)
        self._spreads = {name: spread_drafts(name) for name in _SPREADS}
        self._applies, self._greeted = applies, 0
        self._scripts, self._keys = [], map(str, count())
        self._publishing = threading.Lock()
        self._is_paused = False
        self._closing = threading.Event()
        self._sent = 0
        self.rate, self.watcher = rate, watcher
        self.doubts = None
        self.kinds = ()
        """Those that have been applied."""
        self.is_ending = False
        self.acknowledged = {}
        self.published = Counter()

    def run(self):
        published_at = occasion_at = time.monotonic()
        while not self._closing.wait(0.02 if self._unacknowledged() else 0.05):
            for producer in self._producers:
                producer.poll(0)
            if (elapsed := time.monotonic() - published_at) >= _BURST_SECONDS:
                published_at += elapsed
                with self._publishing:
                    if not self._is_paused and self._unacknowledged() < _MOST_UNACKNOWLEDGED:
                        self._publish_all(islice(self._drafts, round(self.rate * min(1, elapsed))))
                        if published_at - occasion_at >= _OCCASION_SECONDS and not self.is_ending:
                            occasion_at = published_at
                            self._begin_occasional_work()
                        self._step_scripts()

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

    def end_scripts(self):
        """One that cannot end waits for a run or a doubt, and the checker then says which is missing."""
        self.is_ending, deadline = True, time.monotonic() + _ENDING_SECONDS
        while (self._scripts or self._greeted < len(self._applies)) and time.monotonic() < deadline:
            time.sleep(0.1)

    def close(self):
        self._closing.set()
        self.join(5)
        for producer in self._producers:
            producer.purge(blocking=False)

    def has_applied(self, version):
        return version < len(self._applies) and self._applies[version].returned_at is not None

    def spread_everywhere(self):
        """Make a trigger lag on every shard."""
        with self._publishing:
            for each in self._spreads.values():
                self._publish_all(islice(each, _SPREAD_AT_ONCE))

    def publish(self, draft, may_repeat=True):
        """Only in a burst. Returns the id."""
        self._sent += 1
        self.published[draft.kind] += 1
        id, producer = str(self._sent), self._producers[draft.partition]
        value = encode_draft(draft, id)
        for _ in range(1 + (may_repeat and self._random.random() < _DUPLICATES)):
            producer.produce(EVENTS, value, partition=draft.partition, on_delivery=partial(self._note, id))
        return id

    def report(self, run, status):
        record = {"run_id": run.run_id, "trigger": run.trigger, "status": status, "at": now(), "partition_key": run.key}
        self._producers[0].produce(CONTROL, STATUS.encode(record))

    def _unacknowledged(self):
        return sum(map(len, self._producers))

    def _publish_all(self, drafts):
        for draft in drafts:
            if draft.kind in self.kinds:
                self.publish(draft)

    def _begin_occasional_work(self):
        random = self._random
        if self.published["pooled"] - self.watcher.fired["pooled"] < _LONGEST_POOL_QUEUE:
            self._publish_all(islice(self._pooled, _POOLED_AT_ONCE))
        self._publish_all(islice(self._spreads[random.choice(_SPREADS)], _SPREAD_AT_ONCE))
        if "reader" in self.kinds and len(self._scripts) < _MOST_SCRIPTS:
            self._scripts.append(scripts.pass_on_a_skip(self, random.choice(_READERS), next(self._keys)))
            for reader in random.sample(_READERS, _REPAIRS_AT_ONCE):
                self._scripts.append(scripts.fail_and_repair(self, random, reader, next(self._keys)))

    def _step_scripts(self):
        if self.doubts:
            self.doubts.poll()
        if self.has_applied(self._greeted):
            self._scripts.append(scripts.greet_newcomer(self, self._random, self._greeted + 1))
            self._greeted += 1
        self._scripts = [each for each in self._scripts if next(each, StopIteration) is not StopIteration]

    def _note(self, id, error, message):
        if error is None:
            self.acknowledged.setdefault(id, now())
