"""The floor: a bare loop that consumes events, decodes and encodes each, and produces it, in transactions.

Usage: python -m benchmarks.floor BOOTSTRAP_SERVERS SOURCE_TOPIC TARGET_TOPIC
"""

import io
import sys

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from fastavro import schemaless_reader, schemaless_writer

from streamer.messages.formats import EVENT, HEADER_LENGTH

BATCH = 10_000


def copy_events(servers: str, source: str, target: str) -> None:
    # The settings that Streamer uses to avoid librdkafka's long back-offs, so that neither side has an edge.
    reading = {"group.id": target, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    writing = {"transactional.id": target, "retry.backoff.ms": 1, "queue.buffering.max.messages": 1_000_000}
    consumer = Consumer({"bootstrap.servers": servers, **reading})
    producer = Producer({"bootstrap.servers": servers, **writing})
    producer.list_topics(target)
    producer.init_transactions()
    consumer.assign([TopicPartition(source, 0, OFFSET_BEGINNING)])
    schema, header = EVENT.schema, EVENT.header
    while True:
        if (first := consumer.poll(1)) is None:
            continue
        messages = [first, *consumer.consume(BATCH, 0)]
        producer.begin_transaction()
        for message in messages:
            event = schemaless_reader(io.BytesIO(message.value()[HEADER_LENGTH:]), schema)
            encoded = io.BytesIO()
            schemaless_writer(encoded, schema, event)
            producer.produce(target, header + encoded.getvalue())
        position = TopicPartition(source, 0, messages[-1].offset() + 1)
        producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    copy_events(*sys.argv[1:])
