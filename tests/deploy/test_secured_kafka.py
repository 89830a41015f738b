import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from streamer.kafka.connection import Connection
from streamer.local.ports import free_ports
from streamer.query.run_records import StalePosition
from tests.deploy.scraping import get, metrics_port, total, wait_for_total, wait_until_ready
from tests.deploy.secured import Acl, listed_acls, password_of
from tests.support.deployment import Deployment, wait_for
from tests.support.histories import Reading, expire, wait_until_recorded
from tests.support.ledgers import define, delete_topic
from tests.support.resharding import route_without_evaluating

TOKEN = "a-token-that-only-this-test-knows"


@pytest.fixture
def deployment(secured, tmp_path):
    with closing(Deployment(secured.broker.bootstrap_servers, tmp_path)) as deployment:
        yield deployment


@pytest.fixture
def run_as(secured, deployment):
    return lambda user, *arguments, code=0: deployment.cli(*arguments, env=secured.env(user), code=code)


def written(deployment, definitions):
    path = deployment.folder / "definitions.yaml"
    path.write_text(json.dumps(definitions))
    return path


@pytest.mark.thorough
def test_the_whole_flow_needs_the_listed_acls_and_no_others(secured, deployment, run_as):
    run_topic, event_topic = f"jobs-{deployment.prefix}", f"lake-{deployment.prefix}"
    acls = listed_acls(deployment.prefix, [run_topic], [event_topic])
    secured.grant(acls)
    triggers = {
        "report": {"when": "sales & stock", "outlets": ["summary"]},
        "mail": {"when": "summary", "topic": run_topic},
        "daily": {"when": "sales", "partition_by": "start_of_day", "pool": "p"},
    }
    path = written(deployment, {"assets": ["sales", "stock", "summary"], "pools": {"p": 1}, "triggers": triggers})
    for _ in range(2):  # The second finds the topics, and checks their settings.
        run_as("apply", "apply", path, "--shards", deployment.shards, "--event-topic", event_topic)
    (ui_port,) = free_ports(1)
    ui = deployment.spawn("serve", "--port", ui_port, env=secured.env("ui") | {"STREAMER_API_TOKEN": TOKEN})
    debug = {"STREAMER_LOG_LEVEL": "debug"}
    workers = [deployment.worker(name=name, env=secured.env("worker") | debug) for name in ("one", "two")]
    ports = {metrics_port(worker): worker for worker in workers}
    wait_for(lambda: all(total(port, "streamer_owned_shards") for port in ports), "both workers to own shards")

    run_as("publisher", "publish", "sales", "--partition", "not-a-day")
    assert deployment.notices(1)[0].kind == "rejected"
    assert "stock" in run_as("viewer", "explain", "report").stdout

    router = wait_for(lambda: next((port for port in ports if total(port, "streamer_router_active")), None))
    ports[router].kill()
    deployment.produce(event_topic, b'{"asset": "stock"}', b"unreadable")
    deployment.produce(deployment.names.events, b"unreadable")
    run_as("runner", "subscribe", "report", "mail", "--count", 2, "--", "true")
    assert [event.asset for event in deployment.runs(1)[0].events] == ["sales", "stock"]
    assert [run.trigger for run in deployment.runs(1, run_topic)] == ["mail"]

    wait_until_ready(ui_port)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    run_as("operator", "triggers", "pause", "daily")
    status, text = get(ui_port, "/api/v1/events", headers, b'{"asset": "sales", "partition_key": "2026-04-23"}')
    assert status in range(200, 300), text
    failure = b'{"eventType": "FAIL", "run": {"runId": "one"}, "job": {"name": "load"}}'
    assert json.loads(get(ui_port, "/api/v1/lineage", headers, failure)[1])["events"] == []
    run_as("operator", "triggers", "resume", "daily")
    assert deployment.runs(2)[1].partition_key == "2026-04-23"
    run_as(
        "runner", "subscribe", "daily", "--count", 1, "--", "seq", 9_999
    )  # A later group reads the earlier statuses.
    assert "\n1\n2\n" in run_as("viewer", "runs", "logs", deployment.runs(2)[1].run_id).stdout
    wait_for(lambda: "2026-04-23" in get(ui_port, "/api/v1/runs", headers)[1], "the UI to show the run")

    assert run_as("operator", "dead-letters", "replay", "--all").stdout.count(": sent") == 2
    assert run_as("viewer", "runs", "list").stdout.count("succeeded") == 3
    assert "live group" not in run_as("viewer", "explain", "daily").stdout
    assert "not-a-day" in run_as("viewer", "notices").stdout
    run_as("viewer", "explain", "daily", "--upstream")
    run_as("viewer", "runs", "rerun", "--failed", "--dry-run")
    run_as("operator", "triggers", "backfill", "daily", "--partition", "2026-04-01")
    [backfill] = run_as("viewer", "triggers", "backfills", "--json").stdout.splitlines()
    run_as("operator", "triggers", "cancel-backfill", json.loads(backfill)["id"])
    run_as("operator", "assets", "retract", "sales", "--partition", "2026-04-23")
    run_as("viewer", "simulate", path, "--replay", "--since", "1h")
    assert "Nothing to change" in run_as("viewer", "apply", path, "--dry-run").stdout
    run_as("apply", "apply", path, "--keep-runs", "730d")
    run_as("operator", "triggers", "fire", "report")
    wait_until_recorded(deployment, run_topic)
    expire(deployment, deployment.names.triggers)
    run_as("runner", "subscribe", "report", "--count", 1, "--", "true")  # Only the history has this run.

    assert {request for request in secured.requests("Denied") if deployment.prefix in request[-1]} == set()
    allowed = secured.requests("Allowed")
    assert {acl for acl in acls if not any(acl.covers(*request) for request in allowed)} == set()
    for process, user in [(ui, "ui"), *((worker, "worker") for worker in workers)]:
        assert password_of(user) not in process.log.read_text()
    assert TOKEN not in ui.log.read_text()


def test_a_run_topic_without_write_holds_only_its_trigger_until_that_is_granted(secured, deployment, run_as):
    # Kafka hides one topic from the worker, and shows it the other but turns its writes down.
    hidden, visible = topics = [f"{kind}-{deployment.prefix}" for kind in ("hidden", "visible")]
    withheld = {Acl("worker", "topic", topic, "Write") for topic in topics}
    secured.grant(listed_acls(deployment.prefix, topics) - withheld | {Acl("worker", "topic", visible, "Describe")})
    triggers = {topic: {"when": "sales", "topic": topic} for topic in topics} | {"free": {"when": "sales"}}
    run_as("apply", "apply", written(deployment, {"assets": ["sales"], "triggers": triggers}), "--shards", 1)
    port = metrics_port(deployment.worker(env=secured.env("worker")))

    for count, name in enumerate("abc", 1):
        deployment.publish("sales", id=name)
        assert [run.trigger for run in deployment.runs(count)] == ["free"] * count
    for topic in topics:
        wait_for_total(port, 3, "streamer_parked_runs", topic=topic)
    assert deployment.messages(hidden) == deployment.messages(visible) == []

    secured.grant(withheld)
    wait_for_total(port, 0, "streamer_parked_runs")
    for topic in (*topics, None):
        assert [run.events[0].id for run in deployment.runs(3, topic)] == ["a", "b", "c"]


@pytest.mark.thorough
def test_a_worker_names_each_acl_that_the_ledger_needs_and_goes_on_once_it_has_it(secured, deployment, run_as):
    names, listed = deployment.names, listed_acls(deployment.prefix)
    of_state = {acl for acl in listed if acl.role == "worker" and acl.name.endswith(".state.*")}
    others = (names.conditions, names.partitions, names.assets)
    control = Acl("worker", "topic", names.control, "Write")
    secured.grant(listed - of_state - {control} | {acl._replace(name=each) for acl in of_state for each in others})
    define(deployment, {})
    delete_topic(deployment, names.ledger)
    worker = deployment.worker(env=secured.env("worker"))

    def grant_once_asked(words, topic, operation):
        wait_for(lambda: words in worker.log.read_text(), f"the worker to say: {words}")
        secured.grant({Acl("worker", "topic", topic, operation)})

    grant_once_asked("Run `streamer apply`, which creates it.", names.ledger, "Describe")
    run_as("apply", "apply", written(deployment, {"assets": ["a", "b", "c"]}))
    deployment.publish("a", partition_key="1")
    grant_once_asked(f"the Write ACL on {names.ledger}.", names.ledger, "Write")
    define(deployment, {"pair": {"when": "a & b", "partition_by": "identity"}})
    deployment.publish("b", partition_key="1")
    grant_once_asked(f"the Write ACL on {names.control}.", names.control, "Write")
    grant_once_asked(f"the Read ACL on {names.ledger}.", names.ledger, "Read")

    assert [run.partition_key for run in deployment.runs(1)] == ["1"]


def test_triggers_fire_while_a_worker_names_each_acl_that_the_history_needs(secured, deployment, monkeypatch):
    names, listed = deployment.names, listed_acls(deployment.prefix)
    asked = {
        "Write on the transactional id": Acl("worker", "transactional id", names.history, "Write"),
        f"the Write ACL on {names.history}.": Acl("worker", "topic", names.history, "Write"),
        f"the Read ACL on {names.triggers}.": Acl("worker", "topic", names.triggers, "Read"),
    }
    read, view = (Acl(role, "topic", names.history, "Read") for role in ("worker", "viewer"))
    secured.grant(listed - {*asked.values(), read, view})
    define(deployment, {"t": {"when": "a"}})
    worker = deployment.worker(env=secured.env("worker"))
    deployment.publish("a")
    (run,) = deployment.runs(1)

    for words, acl in {f"Read and Write ACLs on the topic {names.history}.": read, **asked}.items():
        wait_for(lambda words=words: words in worker.log.read_text(), f"the worker to say: {words}")
        secured.grant({acl})
    wait_until_recorded(deployment)
    for name, value in secured.env("viewer").items():
        monkeypatch.setenv(name, value)
    viewer = SimpleNamespace(connection=Connection(prefix=deployment.prefix))
    partial = Reading(viewer).on()
    assert partial.runs == [run.run_id]
    assert f"the Read ACL on {names.history}." in partial.warnings[0]
    expire(deployment, names.triggers)
    secured.grant({view})
    with pytest.raises(StalePosition):  # What was read without the history may lack older runs.
        partial.on()
    assert Reading(viewer).on().runs == [run.run_id]


def test_serve_remembers_lineage_alone_until_it_may_write_its_topic(secured, deployment, run_as):
    withheld = {acl for acl in listed_acls(deployment.prefix) if acl.role == "lineage"}
    secured.grant(listed_acls(deployment.prefix) - withheld)
    run_as("apply", "apply", written(deployment, {"assets": ["sales"]}), "--shards", 1)
    (port,) = free_ports(1)
    deployment.spawn("serve", "--port", port, env=secured.env("ui") | {"STREAMER_API_TOKEN": TOKEN})
    wait_until_ready(port)

    def send(kind, *outputs):
        event = {"eventType": kind, "run": {"runId": "one"}, "job": {"name": "load"}, "outputs": outputs}
        status, text = get(port, "/api/v1/lineage", {"Authorization": f"Bearer {TOKEN}"}, json.dumps(event).encode())
        assert status == 200, text
        return json.loads(text)

    assert "authorization failed" in send("START", {"namespace": "db", "name": "sales"})["notes"][0]
    assert [event["asset"] for event in send("COMPLETE")["events"]] == ["sales"]
    secured.grant(withheld)
    wait_for(lambda: send("RUNNING")["notes"] == [], "the server to use the topic")
    assert len(deployment.messages(deployment.names.lineage)) == 1


@pytest.mark.thorough
def test_without_the_acls_of_the_logs_jobs_go_on_and_statuses_give_their_output(secured, deployment, run_as):
    listed = listed_acls(deployment.prefix)
    secured.grant({acl for acl in listed if acl.name != deployment.names.logs})
    run_as("apply", "apply", written(deployment, {"assets": ["a"], "triggers": {"t": {"when": "a"}}}), "--shards", 1)
    deployment.worker(env=secured.env("worker"))
    deployment.publish("a"), deployment.publish("a")

    said = run_as("runner", "subscribe", "t", "--count", 2, "--", "seq", 9_999).stderr
    assert said.count(f"the Write ACL on {deployment.names.logs}.") == 1

    secured.grant({Acl("runner", "topic", deployment.names.logs, "Write")})
    deployment.publish("a")
    run_as("runner", "subscribe", "t", "--count", 1, "--", "seq", 9_999)
    shown = run_as("viewer", "runs", "logs", deployment.runs(3)[2].run_id)
    assert shown.stdout.endswith("9998\n9999\n")
    assert f"the Read ACL on {deployment.names.logs}." in shown.stderr


def test_a_role_cannot_do_the_work_of_another(secured, deployment, run_as):
    secured.grant(listed_acls(deployment.prefix))
    run_as("apply", "apply", written(deployment, {"assets": ["sales"], "triggers": {"report": {"when": "sales"}}}))

    assert "authoriz" in run_as("viewer", "publish", "sales", code=1).stderr.lower()
    assert "authoriz" in run_as("ui", "triggers", "pause", "report", code=1).stderr.lower()
    assert "authoriz" in run_as("publisher", "explain", "report", code=1).stderr.lower()
    mistyped = secured.env("publisher") | {"STREAMER_KAFKA_SASL_PASSWORD": "mistyped"}
    refusal = deployment.cli("publish", "sales", env=mistyped, code=1).stderr
    assert "Check the TLS and SASL settings" in refusal
    assert "mistyped" not in refusal
    assert "Check the TLS" in deployment.cli("worker", "--metrics-port", 0, env=mistyped, code=1).stderr
    assert deployment.messages(deployment.names.events) == deployment.messages(deployment.names.control) == []


@pytest.mark.thorough
def test_a_watch_needs_only_the_acls_that_its_page_adds(secured, deployment, run_as):
    prefix, topic = deployment.prefix, f"lake-{deployment.prefix}"
    added = {
        *(Acl("runner", "topic", f"{prefix}.state.watches", operation) for operation in ("Read", "Write")),
        Acl("runner", "group", f"{prefix}.watches.*", "Read"),
        Acl("runner", "transactional id", f"{prefix}.watches.*", "Write"),
        Acl("runner", "topic", topic, "Read"),
    }
    secured.grant(listed_acls(prefix, event_topics=[topic]) | added)
    path = written(deployment, {"assets": {"sales": {"watch": {"topic": topic}}}})
    run_as("apply", "apply", path, "--shards", 1, "--event-topic", topic)
    deployment.produce(topic, b"anything")
    deployment.spawn("run", path, env=secured.env("runner"))
    wait_for(lambda: deployment.messages(deployment.names.events), "the event")
    assert {request for request in secured.requests("Denied") if prefix in request[-1]} == set()


@pytest.mark.thorough
def test_a_reshard_needs_only_the_acls_that_its_section_adds_and_can_go_back_without_one(secured, deployment, run_as):
    prefix = deployment.prefix
    to_go_up = {
        Acl("worker", "transactional id", f"{prefix}.reshard", "Write"),
        Acl("worker", "topic", f"{prefix}.*", "Alter"),
    }
    create, delete = (Acl("worker", "topic", f"{prefix}.signals*", each) for each in ("Create", "Delete"))
    secured.grant(listed_acls(prefix) | to_go_up)
    path = written(deployment, {"assets": ["a", "b"], "triggers": {"both": {"when": "a & b"}}})
    run_as("apply", "apply", path, "--shards", deployment.shards)
    deployment.publish("a")
    route_without_evaluating(deployment, "a", 1)

    run_as("worker", "reshard", "--shards", 4)
    assert {request for request in secured.requests("Denied") if prefix in request[-1]} == set()
    assert "Cannot create" in run_as("worker", "reshard", "--shards", 2, code=1).stderr
    secured.grant({create})
    assert "go back with --shards 4" in run_as("worker", "reshard", "--shards", 2, code=1).stderr
    run_as("worker", "reshard", "--shards", 4)
    secured.grant({delete})
    run_as("worker", "reshard", "--shards", 2)

    deployment.worker(env=secured.env("worker"))
    deployment.publish("b")
    assert [run.event_count for run in deployment.runs(1)] == [2]
