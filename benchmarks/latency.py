"""From publishing an event to receiving its run, or its copy from the floor."""

import random
import statistics
import threading
import time
from functools import cache
from itertools import islice

from streamer import times
from streamer.messages.formats import EVENT, RUN

from .rig import PATIENCE_SECONDS, Rig, floor_rig, worker_rig
from .workloads import TRIGGERS, days, event, join_definitions, join_stream


def latencies(rig: Rig, rate: float, count: int, skip_days: int) -> tuple[float, float]:
    """The median and the 99th percentile in milliseconds, with events published at a steady `rate` a second."""
    is_floor = rig.output != rig.deployment.names.triggers
    # An idempotent producer spins on a core whenever five requests are in flight, which starves the broker here.
    producer = rig.deployment.connection.producer({"linger.ms": 1}, {"enable.idempotence": False})
    rng = random.Random(6)
    producer.list_topics(rig.deployment.names.events)
    stream = list(islice(join_stream(days(count // (2 * TRIGGERS), skip_days)), count))

    def publish() -> None:
        started = time.monotonic()
        for number, (asset, key) in enumerate(stream):
            time.sleep(max(0, started + number / rate - time.monotonic()))
            producer.produce(rig.deployment.names.events, event(asset, key, rng, times.now()))
        producer.flush()

    received: list[tuple[int, bytes]] = []
    with rig.reading() as reader:
        publisher, deadline = threading.Thread(target=publish), time.monotonic() + PATIENCE_SECONDS
        publisher.start()
        while len(received) < (len(stream) if is_floor else len(stream) // 2):
            assert time.monotonic() < deadline, "no more output"
            messages = reader.poll(0.1)
            received += [(times.now(), message.value()) for message in messages]
        publisher.join()

    def published_at(value: bytes) -> int:
        return EVENT.decode(value)["time"] if is_floor else RUN.decode(value)["events"][-1]["time"]

    waits = [(at - published_at(value)) / times.MILLISECOND for at, value in received]
    return statistics.median(waits), statistics.quantiles(waits, n=100, method="inclusive")[98]


@cache
def warm_broker(servers: str) -> None:
    """For its first minute of small transactions, the JVM's compiler takes half a core and every hop is slower."""
    with worker_rig(servers, join_definitions()) as rig:
        latencies(rig, 1_000, 75_000, skip_days=0)
    with floor_rig(servers) as rig:
        latencies(rig, 1_000, 15_000, skip_days=0)
