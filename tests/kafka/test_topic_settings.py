"""`apply` on a real broker, behind stand-ins for the policies of managed services."""

import re
import shlex
from concurrent.futures import Future
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, ConfigSource

from streamer.kafka.topics import Topics, own_topics
from tests.support.deployment import wait_for
from tests.support.terminal import Terminal

SHOP = {"assets": ["a"], "triggers": {"t": {"when": "a"}}}
WEEK = "604800000"


def confluent_cloud(name, value):
    return int(value) >= least if (least := {"segment.bytes": 52_428_800, "segment.ms": 600_000}.get(name)) else True


def msk_serverless(name, value):
    return name in ("cleanup.policy", "message.timestamp.type", "retention.ms")


@pytest.fixture
def terminal(deployment):
    return Terminal(deployment)


@pytest.fixture
def enforce(monkeypatch):
    """Call it with `allows(name, value)`."""
    create_topics = AdminClient.create_topics

    def enforce(allows):
        def guarded(admin, topics, **options):
            allowed = [each for each in topics if all(allows(*setting) for setting in each.config.items())]
            refusal = Future()
            refusal.set_exception(KafkaException(KafkaError(KafkaError.POLICY_VIOLATION, "Against the policy")))
            outcomes = create_topics(admin, allowed, **options) if allowed else {}
            return {each.topic: outcomes.get(each.topic, refusal) for each in topics}

        monkeypatch.setattr(AdminClient, "create_topics", guarded)

    return enforce


def own_settings(deployment, which):
    admin = deployment.connection.admin()
    (outcome,) = admin.describe_configs([ConfigResource("topic", getattr(deployment.names, which))]).values()
    entries = outcome.result().values()
    return {each.name: each.value for each in entries if each.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value}


def nothing_exists(deployment):
    return not any(map(Topics(deployment.connection).exists, own_topics(deployment.names)))


def test_the_defaults_are_within_the_limits_of_confluent_cloud(terminal, deployment, enforce):
    enforce(confluent_cloud)
    assert terminal.apply(SHOP).err == ""
    assert own_settings(deployment, "conditions")["segment.bytes"] == "52428800"


def test_what_msk_serverless_refuses_is_left_out_with_its_cost(terminal, deployment, enforce):
    enforce(msk_serverless)
    warnings = terminal.apply(SHOP).err

    refused = re.findall(r"^Kafka refused (\S+), so new topics go without it\. \w.+", warnings, re.MULTILINE)
    assert refused == ["min.compaction.lag.ms", "min.insync.replicas", "segment.bytes", "segment.ms"]
    assert own_settings(deployment, "conditions") == {"cleanup.policy": "compact"}
    assert own_settings(deployment, "events").keys() == {"cleanup.policy", "message.timestamp.type", "retention.ms"}


def test_only_what_is_refused_is_left_out(terminal, deployment, enforce):
    enforce(lambda name, value: name != "segment.ms")
    assert len(terminal.apply(SHOP).err.splitlines()) == 1
    assert own_settings(deployment, "assets").keys() == {"cleanup.policy", "segment.bytes", "min.insync.replicas"}


def test_a_refused_retention_is_for_the_user_to_choose(terminal, deployment, enforce):
    enforce(lambda name, value: name != "retention.ms" or int(value) <= int(WEEK))
    assert "Against the policy. --topic-config NAME=VALUE" in terminal.apply(SHOP, code=1).err
    assert nothing_exists(deployment)

    terminal.apply(SHOP, "--topic-config", f"retention.ms={WEEK}")
    assert own_settings(deployment, "control")["retention.ms"] == WEEK


def test_a_value_of_the_user_that_the_broker_refuses_is_not_dropped(terminal, deployment):
    assert "segment.bytes" in terminal.apply(SHOP, "--topic-config", "segment.bytes=1", code=1).err
    assert nothing_exists(deployment)


def test_the_example_sets_and_drops(terminal, deployment):
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text("utf-8")
    options = shlex.split(re.search(r"streamer apply shop\.yaml (--topic-config .*)", manual)[1])
    options += ["--topic-config", "compression.type=zstd"]
    planned = terminal.apply(SHOP, *options, "--dry-run").err

    assert terminal.apply(SHOP, *options).err == planned
    assert planned.startswith("New topics go without segment.bytes. Busy state may be compacted later")
    events, state = own_settings(deployment, "events"), own_settings(deployment, "conditions")
    assert (events["retention.ms"], events["compression.type"]) == (WEEK, "zstd")
    assert state.keys() == {"cleanup.policy", "segment.ms", "min.insync.replicas", "compression.type"}
    assert "changes nothing" in terminal.apply(SHOP, *options).err


def test_a_worker_that_applies_takes_the_settings_from_the_variable(terminal, deployment):
    worker = deployment.worker(terminal.file(SHOP), env={"STREAMER_TOPIC_CONFIG": f"segment.ms= retention.ms={WEEK}"})
    wait_for(lambda: "New topics go without segment.ms" in worker.log.read_text(), "the warning")
    assert own_settings(deployment, "events")["retention.ms"] == WEEK


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("segment.ms", "must be NAME=VALUE"),
        ("=1", "must be NAME=VALUE"),
        ("cleanup.policy=delete", "cannot change cleanup.policy"),
        ("message.timestamp.type=", "cannot change message.timestamp.type"),
        ("segment.mss=", "cannot drop segment.mss: Streamer sets only segment.ms"),
    ],
)
def test_bad_settings_are_refused(terminal, pair, message):
    assert message in terminal.apply(SHOP, "--topic-config", pair, code=2).err
