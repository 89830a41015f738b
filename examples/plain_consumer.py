"""Print runs with nothing but confluent-kafka, fastavro and the schema.

Usage: python plain_consumer.py 127.0.0.1:9092 streamer.triggers schemas/run.avsc
"""

import io
import json
import sys

from confluent_kafka import Consumer
from fastavro import schemaless_reader
from fastavro.schema import load_schema

HEADER_LENGTH = 10  # Avro single-object encoding: two marker bytes, then the schema's fingerprint

servers, topic, schema_file = sys.argv[1:]
schema = load_schema(schema_file)
consumer = Consumer(
    {
        "bootstrap.servers": servers,
        "group.id": "plain-consumer",
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",  # Otherwise the runs of an aborted transaction show too.
    }
)
consumer.subscribe([topic])
while True:
    message = consumer.poll(1)
    if message is not None and not message.error():
        run = schemaless_reader(io.BytesIO(message.value()[HEADER_LENGTH:]), schema)
        print(json.dumps(run, default=str), flush=True)
