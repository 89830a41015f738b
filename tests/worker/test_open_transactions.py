"""A producer that leaves a transaction open on its own event topic, beside an innocent trigger."""

import pytest
from confluent_kafka.admin import NewTopic

from streamer.messages.formats import EVENT
from tests.deploy.scraping import get, metrics_port, total, wait_for_total
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.terminal import Terminal
from tests.web.server import Server

DEFINITIONS = {"assets": ["hidden", "plain"], "triggers": {"slow": {"when": "hidden"}, "quick": {"when": "plain"}}}
AGE = "streamer_open_transaction_age_seconds"


@pytest.fixture
def topic(deployment):
    name, admin = f"{deployment.prefix}.theirs", deployment.connection.admin()
    admin.create_topics([NewTopic(name, 1, config={"message.timestamp.type": "LogAppendTime"})])[name].result()
    deployment.apply(DEFINITIONS, "--event-topic", name)
    return name


def leave_open(deployment, topic):
    """After one that it commits, whose marker lies just before it."""
    producer = deployment.connection.producer({"transaction.timeout.ms": 600_000}, {"transactional.id": topic})
    producer.list_topics(topic, timeout=PATIENCE_SECONDS)
    producer.init_transactions(PATIENCE_SECONDS)
    producer.begin_transaction()
    producer.produce(topic, EVENT.encode({"asset": "hidden", "id": "committed"}))
    producer.commit_transaction(PATIENCE_SECONDS)
    deployment.runs(1)
    producer.begin_transaction()
    producer.produce(topic, EVENT.encode({"asset": "hidden", "id": "open"}))
    assert producer.flush(PATIENCE_SECONDS) == 0
    return producer


def event_ids(deployment):
    deployment.settle()
    return [event.id for run in deployment.runs() for event in run.events]


def test_it_is_named_everywhere_and_order_is_kept(deployment, topic):
    worker, streamer = deployment.worker(), Terminal(deployment)
    server = Server(deployment)
    port, cause = metrics_port(worker), f"a transaction open on {topic} [0], from offset 2, for "
    producer = leave_open(deployment, topic)
    deployment.publish("plain", id="innocent")

    wait_for(lambda: total(port, AGE, topic=topic, partition="0") >= 5, "the metric")
    assert total(port, "streamer_open_transaction_offset", topic=topic) == 2
    assert worker.log.read_text().count(cause) == 1
    for command in (["explain", "quick"], ["explain", "quick", "--upstream"], ["triggers", "list"], ["assets", "list"]):
        said = streamer(*command)
        assert cause in " ".join((said.out + said.err).split())
    assert cause in server.wait_until("stale").page("/").text
    commits = total(port, "streamer_transaction_duration_seconds_count", stage="evaluate")
    wait_for(lambda: total(port, "streamer_transaction_duration_seconds_count", stage="evaluate") > commits)
    assert (get(port, "/healthz")[0], get(port, "/readyz")[0], len(deployment.runs())) == (200, 200, 1)

    producer.commit_transaction(PATIENCE_SECONDS)
    assert event_ids(deployment) == ["committed", "open", "innocent"]
    wait_for_total(port, 0, AGE)
    server.wait_until("live")
    assert "transaction" not in streamer("explain", "quick").out


def test_a_bound_lets_the_others_go_on_and_loses_nothing_across_a_restart(deployment, topic):
    worker, streamer = deployment.worker("--max-transaction-wait", "2s"), Terminal(deployment)
    producer = leave_open(deployment, topic)
    deployment.publish("plain", id="innocent")
    deployment.runs(2)
    wait_for(lambda: "Later events of that partition wait" in " ".join(streamer("explain", "slow").out.split()))
    worker.terminate()
    worker.wait(PATIENCE_SECONDS)

    producer.commit_transaction(PATIENCE_SECONDS)
    deployment.worker()
    assert event_ids(deployment) == ["committed", "innocent", "open"]
    assert "transaction" not in streamer("explain", "slow").out


def test_a_bound_that_is_no_duration_is_refused(deployment):
    assert "--max-transaction-wait" in deployment.cli("worker", "--max-transaction-wait", "soon", code=2).stderr
