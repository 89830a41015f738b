from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import ConfigResource, NewTopic

from streamer.errors import InputError, KafkaTrouble, StreamerError
from streamer.kafka.topics import DEFAULT_SHARDS, Topics, own_topics
from tests.support.deployment import wait_for

APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
COMPACT = {"cleanup.policy": "compact"}


@pytest.fixture
def names(deployment):
    return deployment.names


@pytest.fixture
def admin(deployment):
    return deployment.connection.admin()


def create_by_hand(admin, topic, partitions, settings):
    admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()
    wait_for(lambda: partition_count(admin, topic), "the topic")


def partition_count(admin, topic):
    found = admin.list_topics(timeout=60).topics.get(topic)
    return len(found.partitions) if found else 0


def setting(admin, topic, name):
    (outcome,) = admin.describe_configs([ConfigResource(ConfigResource.Type.TOPIC, topic)]).values()
    return outcome.result()[name].value


def test_checking_lists_what_is_missing_and_creates_nothing(deployment, names):
    assert set(Topics(deployment.connection).check(3, ["more"], ["custom"])) == own_topics(names) | {"more", "custom"}
    assert not any(map(Topics(deployment.connection).exists, own_topics(names)))


def test_created_topics_have_what_the_guarantees_need(deployment, names, admin):
    more, custom = f"{names.prefix}.more", f"{names.prefix}.custom"
    topics = Topics(deployment.connection)
    topics.create(3, None, [more], [custom])
    assert topics.check(3, [more], [custom]) == []
    for topic in (names.signals, names.conditions, names.partitions):
        assert partition_count(admin, topic) == 3
    assert partition_count(admin, names.definitions) == 1
    for topic in (names.events, more, names.control, names.definitions):
        assert setting(admin, topic, "message.timestamp.type") == "LogAppendTime"
    for topic in (names.conditions, names.partitions, names.assets):
        assert setting(admin, topic, "cleanup.policy") == "compact"
        assert int(setting(admin, topic, "segment.ms")) <= 3_600_000
    lag = int(setting(admin, names.definitions, "min.compaction.lag.ms"))
    assert lag >= int(setting(admin, names.events, "retention.ms"))


def test_two_may_create_at_once(deployment):
    rivals = [Topics(deployment.connection) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda topics: topics.create(2, None, (), ()), rivals))
    assert [topics.check(2) for topics in rivals] == [[], []]


def test_a_suitable_topic_made_by_hand_is_left_as_it_is(deployment, names, admin):
    create_by_hand(admin, names.events, 5, APPEND_TIME | {"retention.ms": "3600000"})
    deployment.create_topics()
    assert Topics(deployment.connection).check(deployment.shards) == []
    assert (partition_count(admin, names.events), setting(admin, names.events, "retention.ms")) == (5, "3600000")


def test_the_shard_count_is_free_until_the_topics_exist(deployment):
    topics = Topics(deployment.connection)
    assert (topics.shards(), topics.shards(2)) == (DEFAULT_SHARDS, 2)
    topics.create(2, None, (), ())
    assert (topics.shards(), topics.shards(2)) == (2, 2)
    with pytest.raises(InputError, match=r"has 2 shards.*streamer reshard --shards 3"):
        topics.shards(3)


@pytest.mark.parametrize(
    ("which", "partitions", "settings", "message"),
    [
        ("events", 1, {}, "type=CreateTime.*kafka-configs.sh .*--add-config message.timestamp.type=LogAppendTime$"),
        ("events", 1, APPEND_TIME | COMPACT, "policy=compact.*--add-config cleanup.policy=delete$"),
        ("conditions", 3, {"cleanup.policy": "compact,delete"}, "loses records.*--add-config cleanup.policy=compact$"),
        ("triggers", 3, COMPACT, "--add-config cleanup.policy=delete$"),
        ("partitions", 2, COMPACT, "has 2 partitions, but .*signals has 3.*streamer reshard --shards 3"),
        ("signals", 4, {}, "has 4 partitions, but .* laid out for 3"),
        ("definitions", 2, APPEND_TIME | COMPACT, "has 2 partitions, but .* laid out for 1"),
    ],
)
def test_a_topic_that_would_break_a_guarantee_is_refused(deployment, admin, which, partitions, settings, message):
    topic = getattr(deployment.names, which)
    create_by_hand(admin, topic, partitions, settings)
    with pytest.raises(StreamerError, match=f"The topic {topic} .*{message}"):
        Topics(deployment.connection).check(3)


def test_more_replicas_than_brokers_are_explained(deployment):
    with pytest.raises(KafkaTrouble, match=r"Cannot create the topic .*replication factor of 3.*only 1 broker"):
        Topics(deployment.connection).create(1, 3, (), ())
