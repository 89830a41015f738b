import re
from pathlib import Path

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from streamer.engine.catalogue import shard_of
from tests.deploy.scraping import families, get, metrics_port, samples, total, wait_for_total, wait_until_ready
from tests.support.deployment import wait_for

MANUAL = Path(__file__).parents[2] / "docs/monitoring.md"
DEFINITIONS = {
    "assets": ["sales", "clicks", "stock"],
    "triggers": {
        "refresh": {"when": "stock"},
        "report": {"when": "sales & clicks", "partition_by": "start_of_day", "deadline": {"after": "1s"}},
    },
}


@pytest.fixture
def port(deployment):
    deployment.apply(DEFINITIONS)
    port = metrics_port(deployment.worker())
    wait_until_ready(port)
    return port


def limit_message_size(deployment, topic, size):
    entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
    admin = deployment.connection.admin()
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    admin.incremental_alter_configs([resource])[resource].result()
    wait_for(lambda: admin.describe_configs([resource])[resource].result()[entry.name].value == entry.value)


def test_metrics_follow_what_happens_and_name_no_key_or_undeclared_asset(deployment, port):
    deployment.publish("sales", partition_key="2031-04-23")
    deployment.publish("sales", partition_key="not-a-day")
    deployment.publish("sales")
    deployment.publish("stock")
    deployment.publish("misspelt")
    deployment.produce(deployment.names.events, b"unreadable")
    deployment.cli("subscribe", "refresh", "--count", 1, "--", "true")
    deployment.cli("triggers", "pause", "refresh")

    for value, name, labels in [
        (4, "events_total", {"outcome": "routed"}),
        (1, "events_total", {"outcome": "undeclared"}),
        (1, "dead_letters_total", {"stage": "route"}),
        *((1, "trigger_events_total", {"trigger": "report", "outcome": each}) for each in ("counted", "no_key")),
        *((1, "notices_total", {"trigger": "report", "kind": each}) for each in ("rejected", "overdue")),
        (1, "runs_total", {"trigger": "refresh", "reason": "assets"}),
        (1, "run_statuses_total", {"trigger": "refresh", "status": "succeeded"}),
        (1, "run_latency_seconds_count", {}),
        (1, "waiting_partitions", {"trigger": "report"}),
        (1, "overdue_partitions", {"trigger": "report"}),
        (1, "trigger_paused", {"trigger": "refresh"}),
    ]:
        wait_for_total(port, value, f"streamer_{name}", **labels)
    wait_for(lambda: total(port, "streamer_oldest_waiting_age_seconds", trigger="report") >= 1)
    updates = {
        each.labels["asset"]: each.value for each in samples(port, "streamer_asset_last_update_timestamp_seconds")
    }
    assert updates.keys() == {"sales", "stock"}
    assert updates["stock"] == pytest.approx(deployment.runs(1)[0].fired_at.timestamp(), rel=0, abs=0.001)
    assert not re.search("2031-04|not-a-day|misspelt", get(port, "/metrics")[1])


@pytest.mark.parametrize(
    ("stage", "topic", "counters"),
    [
        ("route", "signals", ["events_total", "runs_total"]),
        ("evaluate", "triggers", ["trigger_events_total", "runs_total", "run_latency_seconds_count"]),
    ],
)
def test_counters_move_only_when_the_transaction_commits(deployment, port, stage, topic, counters):
    topic = getattr(deployment.names, topic)
    limit_message_size(deployment, topic, 1_000)
    deployment.publish("stock", extra=f'{{"incompressible": "{7**4000}"}}')
    wait_for(lambda: total(port, "streamer_transaction_aborts_total", stage=stage) >= 2, "two aborts")
    assert [total(port, f"streamer_{name}") for name in counters] == [0] * len(counters)

    limit_message_size(deployment, topic, 1_000_000)
    wait_for(lambda: total(port, "streamer_run_latency_seconds_count"), "the run")
    deployment.settle()
    assert [total(port, f"streamer_{name}") for name in counters] == [1] * len(counters)
    assert len(deployment.runs()) == 1


def test_gauges_leave_with_their_shard_and_their_trigger(deployment):
    names = {f"report-{number}" for number in range(12)}
    deployment.apply({"assets": ["sales", "clicks"], "triggers": {name: {"when": "sales & clicks"} for name in names}})
    deployment.publish("sales")
    first = metrics_port(deployment.worker())
    wait_for_total(first, len(names), "streamer_waiting_partitions")

    second = metrics_port(deployment.worker(name="two"))
    wait_for(lambda: total(second, "streamer_owned_shards"), "a shard to move")
    deployment.settle()
    shards = {
        port: {int(each.labels["shard"]) for each in samples(port, "streamer_shard_lag_seconds")}
        for port in (first, second)
    }
    assert sorted([*shards[first], *shards[second]]) == [0, 1, 2]
    for port, owned in shards.items():
        waiting = {each.labels["trigger"]: each.value for each in samples(port, "streamer_waiting_partitions")}
        assert waiting == {name: 1 for name in names if shard_of(name, deployment.shards) in owned}
        wait_for_total(port, 0 in owned, "streamer_router_active")
        for name in ("streamer_route_lag_seconds", "streamer_asset_last_update_timestamp_seconds"):
            assert bool(samples(port, name)) == (0 in owned)

    deployment.apply({"assets": ["clicks"]}, "--prune")
    deployment.settle()
    for name in ("streamer_waiting_partitions", "streamer_asset_last_update_timestamp_seconds"):
        assert samples(first, name) + samples(second, name) == []


def served(port):
    return {
        (family.name + ("_total" if family.type == "counter" else ""), family.type)
        for family in families(port)
        if family.name.startswith("streamer_") and not family.name.endswith("_created")
    }


def test_the_manual_lists_every_metric(deployment, port):
    runner = metrics_port(deployment.spawn("subscribe", "refresh", "--metrics-port", 0, "--", "true"))
    for name in ("streamer_route_lag_seconds", "streamer_lost_runners"):
        wait_for(lambda name=name: samples(port, name), name)
    tables = MANUAL.read_text().split("### Runners' metrics")
    listed = [set(re.findall(r"^\| `(streamer_\w+)` \| (\w+) \|", table, re.MULTILINE)) for table in tables]
    assert listed == [served(port), served(runner)]
