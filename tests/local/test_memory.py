from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from streamer.local.memory import InMemoryKafka


def test_other_clients_can_write_and_read():
    with InMemoryKafka() as cluster:
        address = {"bootstrap.servers": cluster.bootstrap_servers}
        with closing(Producer(address)) as producer:
            producer.produce("greetings", b"hello", partition=3)
            assert producer.flush(60) == 0
        with closing(Consumer({**address, "group.id": "reader"})) as consumer:
            consumer.assign([TopicPartition("greetings", 3, OFFSET_BEGINNING)])
            assert consumer.poll(60).value() == b"hello"


def test_topics_are_created_on_request_with_four_partitions():
    with InMemoryKafka() as cluster:
        cluster.create_topics("one", "two")
        with closing(Producer({"bootstrap.servers": cluster.bootstrap_servers})) as client:
            topics = client.list_topics(timeout=60).topics
    assert {name: len(topic.partitions) for name, topic in topics.items()} == {"one": 4, "two": 4}
