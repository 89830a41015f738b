import weakref
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaException, TopicPartition

from streamer.kafka.group_admin import GroupAdmin


def test_a_request_is_given_up_with_its_client_and_never_timed_out_by_it():
    clients, timeouts = [], []

    class SilentClient:
        def __init__(self):
            clients.append(weakref.ref(self))

        def alter_consumer_group_offsets(self, requests, request_timeout):
            timeouts.append(request_timeout)
            return {"g": Future()}

    admin = GroupAdmin(SimpleNamespace(admin=SilentClient))
    for _ in range(2):
        with pytest.raises(KafkaException, match="coordinator did not answer"):
            admin.result(admin.commit("g", [TopicPartition("t", 0, 1)], 0.01))

    assert [client() for client in clients] == [None, None]
    assert min(timeouts) >= 3_600
