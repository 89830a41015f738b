"""OpenLineage runs whose events come in separate requests."""

import uuid
from contextlib import closing

import pytest

from streamer import times
from streamer.errors import KafkaTrouble
from streamer.integrations.openlineage.reports import read_report
from streamer.kafka.connection import Connection
from streamer.kafka.topics import Topics
from streamer.local.ports import free_ports
from streamer.web.lineage import runs, shared_cache
from streamer.web.lineage.runs import RunMemory
from tests.support.deployment import wait_for
from tests.web.server import TOKEN, Server


def event(kind, run_id, *names, **facets):
    outputs = [{"namespace": "s3://lake", "name": name, "facets": facets} for name in names]
    return {"eventType": kind, "run": {"runId": run_id}, "job": {"name": "load"}, "outputs": outputs}


def post(server, body, path="lineage"):
    response = server.http.post(f"/api/v1/{path}", json=body)
    assert response.status_code == 200, response.text
    return [each["asset"] for each in response.json()["events"]]


def judge(memory, *arguments):
    return memory.judge([read_report(event(*arguments))], False, 10_000)


def assets(found):
    return [each.asset for each in found.events]


@pytest.fixture
def memory(deployment):
    deployment.create_topics()
    with closing(RunMemory(deployment.connection)) as memory:
        yield memory


def test_failures_and_outputs_hold_between_replicas_and_across_a_restart(deployment):
    deployment.create_topics()
    one, two = Server(deployment, token=TOKEN), Server(deployment, token=TOKEN)
    for number in range(10):
        writer, reader = (one, two) if number % 2 else (two, one)
        assert post(writer, event("START", f"good-{number}", "sales")) == []
        assert post(reader, event("COMPLETE", f"good-{number}")) == ["s3://lake/sales"]
        assert post(writer, event("FAIL", f"bad-{number}", "sales")) == []
        assert post(reader, event("COMPLETE", f"bad-{number}", "sales")) == []

    post(one, event("START", "good", "sales"))
    post(two, event("ABORT", "bad"))
    for server in (one, two):
        server.process.kill()
    restarted = Server(deployment, token=TOKEN)
    assert post(restarted, event("COMPLETE", "bad", "sales")) == []
    assert post(restarted, event("COMPLETE", "good")) == ["s3://lake/sales"]
    assert len(deployment.messages(deployment.names.events)) == 11


def test_a_batch_is_judged_as_a_file_is(deployment):
    deployment.create_topics()
    server = Server(deployment, token=TOKEN)
    good, bad = str(uuid.uuid4()), str(uuid.uuid4())
    batch = [event("START", good, "a"), event("COMPLETE", bad, "b"), event("FAIL", bad), {"dataset": {}}]
    assert post(server, [*batch, event("COMPLETE", good)], "lineage/batch") == ["s3://lake/a"]
    assert post(server, event("COMPLETE", bad, "b")) == []


def test_a_deployment_without_the_topic_works_and_takes_it_up_after_apply(deployment):
    assets = {"default.named": None, "s3://lake/located": None, "default.both": "s3://lake/both"}
    definitions = {"assets": assets, "triggers": {f"t{n}": {"when": name} for n, name in enumerate(assets)}}
    deployment.apply(definitions)
    topic, admin = deployment.names.lineage, deployment.connection.admin()
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: not Topics(deployment.connection).exists(topic), "the topic to go")
    deployment.worker()
    server = Server(deployment, token=TOKEN)

    post(server, event("FAIL", "bad"))
    answer = server.http.post("/api/v1/lineage", json=event("COMPLETE", "bad", "both")).json()
    assert answer["events"] == []
    assert all("Run `streamer apply`" in text for text in (answer["notes"][-1], server.process.log.read_text()))
    for name in ("named", "located", "both"):
        link = {"namespace": "hive://metastore", "name": f"default.{name}", "type": "TABLE"}
        post(server, event("COMPLETE", name, name, symlinks={"identifiers": [link]}))
    deployment.settle()
    assert sorted((run.trigger, len(run.events)) for run in deployment.runs()) == [("t0", 1), ("t1", 1), ("t2", 1)]

    deployment.apply(definitions)
    wait_for(lambda: not server.http.post("/api/v1/lineage", json=event("START", "x")).json()["notes"], "the topic")
    with closing(RunMemory(deployment.connection)) as other:
        assert judge(other, "COMPLETE", "bad", "both").events == []


def test_a_failure_that_came_during_an_outage_still_counts(deployment, memory, monkeypatch):
    nowhere = Connection(f"127.0.0.1:{free_ports(1)[0]}", deployment.prefix)
    with closing(RunMemory(nowhere)) as cut_off:
        with pytest.raises(KafkaTrouble, match="Cannot reach Kafka"):
            judge(cut_off, "FAIL", "bad")
        monkeypatch.setattr(nowhere, "bootstrap_servers", deployment.connection.bootstrap_servers)
        assert judge(cut_off, "COMPLETE", "bad", "sales").events == []
    assert judge(memory, "COMPLETE", "bad", "sales").events == []


@pytest.mark.parametrize(("limit", "value"), [("MOST_ENTRIES", 2), ("MOST_BYTES", 200)])
def test_only_the_latest_runs_are_held(memory, monkeypatch, limit, value):
    monkeypatch.setattr(shared_cache, limit, value)
    for name in "abc":
        judge(memory, "START", name, name)
    assert [assets(judge(memory, "COMPLETE", name)) for name in "abc"] == [[], ["s3://lake/b"], ["s3://lake/c"]]


def test_a_stream_is_written_again_only_to_outlast_retention(deployment, memory, monkeypatch):
    for kind in ("START", "RUNNING", "RUNNING"):
        judge(memory, kind, "stream", "clicks")
    assert len(deployment.messages(deployment.names.lineage)) == 1
    later = times.now() + times.DAY
    monkeypatch.setattr(times, "now", lambda: later)
    judge(memory, "RUNNING", "stream")
    assert len(deployment.messages(deployment.names.lineage)) == 2


def test_outputs_that_are_too_many_to_remember_are_reported(memory):
    names = [f"{number:01000}" for number in range(runs.RUN_BYTES // 1_000)]
    assert "too many to remember" in judge(memory, "START", "large", *names).notes[0]
    assert len(judge(memory, "COMPLETE", "large", *names).events) == len(names)


def test_a_damaged_record_is_passed_over_with_a_warning(deployment, memory, caplog):
    judge(memory, "START", "one", "a")
    (stored,) = deployment.messages(deployment.names.lineage)
    deployment.produce(deployment.names.lineage, b"\xff", key=stored.key())
    deployment.produce(deployment.names.lineage, None)
    assert assets(judge(memory, "COMPLETE", "one", "b")) == ["s3://lake/b"]
    assert "Passed over the stored outputs" in caplog.text
