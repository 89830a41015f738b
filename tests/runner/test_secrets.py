"""Secrets on their way through a deployment."""

import json
import logging
from contextlib import closing

import pytest

from streamer import redact
from streamer.cli.logs import LogFormat, start_logging
from streamer.control import applying
from streamer.control.steering import Steering
from streamer.definitions.loading import load_definitions
from streamer.errors import DefinitionError
from streamer.kafka.applied import read_catalogue
from streamer.kafka.dead_letters import dead_letter
from streamer.kafka.topics import own_topics
from streamer.messages.formats import EVENT
from streamer.publish.publisher import Publisher
from streamer.query.applied_topics import AppliedTopics
from streamer.query.dead_letters import list_dead_letters
from streamer.query.selection import Selection
from streamer.runner.dispatcher import Dispatcher
from streamer.runner.options import Options
from streamer.runner.stopping import Stopping
from streamer.runner.subscription import Subscription
from streamer.runner.watchdog import Watchdog
from streamer.testing import simulate
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.runs import Stage

SECRET = "swordfish"
URI = f"db://host/t?password={SECRET}"


def topics_with_the_secret(deployment):
    def holds(message):
        return SECRET in repr((message.key(), message.value(), message.headers()))

    names = deployment.names
    return {topic for topic in own_topics(names) if any(map(holds, deployment.messages(topic)))}


def test_what_a_job_prints_is_masked_in_kafka_and_in_the_log(deployment):
    script = 'echo "https://h/a?sig=$1-2 Server=db;Password=$1-3; $2"; '
    script += 'echo "GET http://api:8080 failed, mail o@p.org: $CONN"'
    deployment.apply(
        "assets: [a]\ntriggers:\n  t:\n    when: a\n    job:\n      env: {CONN: !env WAREHOUSE}\n"
        f"      command: [sh, -c, '{script}; exit 1', sh, !env [UNSET, {SECRET}], !env ACCOUNT]\n"
    )
    stage, variables = Stage(deployment), {"WAREHOUSE": f"odbc {SECRET} 1", "ACCOUNT": f"{SECRET}-4"}
    runner = deployment.spawn("run", deployment.folder / "definitions.yaml", env=variables)
    stage.fire()

    [status] = stage.finished(1)
    last = "GET http://api:8080 failed, mail o@p.org: ***"
    assert status["output"] == f"https://h/a?sig=*** Server=db;Password=***; ***\n{last}\n"
    assert status["message"] == f"the command exited with 1: {last}"
    wait_for(lambda: "Failed t" in runner.log.read_text())
    assert f"t | {last}" in runner.log.read_text()
    assert SECRET not in runner.log.read_text()
    assert topics_with_the_secret(deployment) == set()


def test_a_uris_secret_is_in_no_topic_but_where_a_foreign_producer_put_it(deployment):
    assets = [URI, "api://x?key=a", "api://x?key=b"]
    triggers = {"t": {"when": URI}, "a": {"when": assets[1]}, "b": {"when": assets[2]}}
    assert SECRET not in deployment.apply({"assets": assets, "triggers": triggers}).stdout
    worker = deployment.worker()
    with Publisher.over(deployment.connection) as publisher:
        publisher.publish(URI, source=f"https://h?X-Amz-Signature={SECRET}")
        publisher.publish(f"api://x?token={SECRET}&key=a")
    deployment.settle()
    assert topics_with_the_secret(deployment) == set()

    deployment.publish(f"{URI}-rotated", source=f"Server=db;Password={SECRET}")
    deployment.publish(f"https://undeclared/a?sig={SECRET}")
    unreadable = json.dumps({"asset": URI, "time": f"https://h?sig={SECRET}"}).encode()
    deployment.produce(deployment.names.events, unreadable)
    deployment.settle()

    events = [(run.trigger, each.asset, each.source) for run in deployment.runs(3) for each in run.events]
    assert sorted(events) == [
        ("a", "api://x?key=a", None),
        ("t", "db://host/t", "Server=db"),
        ("t", "db://host/t", "https://h"),
    ]
    [letter] = wait_for(lambda: list_dead_letters(deployment.connection))
    assert json.loads(letter["preview"])["asset"] == "db://host/t?password=***"
    assert topics_with_the_secret(deployment) == {deployment.names.events}
    assert SECRET not in worker.log.read_text()


def test_a_masked_dead_letter_is_replayed_from_its_original(deployment):
    deployment.apply({"assets": ["a"]})
    names, value = deployment.names, EVENT.encode({"asset": URI, "id": "1"})
    deployment.produce(names.events, b"another", value)
    producer = deployment.connection.producer()
    for offset in (1, 0, 7):
        topic, kept, _, _, headers = dead_letter(names, value, "why", topic=names.events, partition=0, offset=offset)
        producer.produce(topic, kept, headers=headers)
    assert producer.flush(PATIENCE_SECONDS) == 0

    sent, *others = Steering.over(deployment.connection).replay(everything=True)["affected"]

    assert sent["sent"]
    assert [(each["sent"], "no longer holds" in each["message"]) for each in others] == [(False, True)] * 2
    assert [each.value() for each in wait_for(lambda: deployment.messages(names.events)[2:])] == [value]
    assert topics_with_the_secret(deployment) == {names.events}


def test_assets_that_were_stored_with_a_secret_match_and_keep_what_waits_when_applied_again(deployment, monkeypatch):
    named = f"https://h/named?sig={SECRET}"
    mine = {
        "project": "mine",
        "assets": {URI: None, "named": named, "files": {"match": f"https://h/*.csv?token={SECRET}"}, "last": None},
        "triggers": {"t": {"when": [URI, "named", "files", "last"]}},
    }
    theirs = {"project": "theirs", "assets": {f"{URI}2": None, "named": named}, "triggers": {"u": {"when": f"{URI}2"}}}
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(redact, "_without_settings", lambda text: text)
        request = applying.Request(definitions=load_definitions(mine, theirs), shards=deployment.shards)
        applying.apply(deployment.connection, request)
    assert URI in read_catalogue(deployment.connection).trigger("t")["operands"]
    deployment.worker()
    for asset in (URI, named, f"https://h/a.csv?token={SECRET}"):
        deployment.publish(asset, id="1")
    assert len(deployment.runs_of("u")) == 1

    request = applying.Request(definitions=load_definitions(mine))
    preview = applying.preview(deployment.connection, request)
    assert preview.dropped_events == {"t": 0}
    assert SECRET not in repr(preview.rows())
    applying.apply(deployment.connection, request)
    deployment.publish("db://host/t", id="1")  # A repeat, which the rename must not have forgotten.
    deployment.publish("last")

    [run] = deployment.runs_of("t")
    assert [each.asset for each in run.events] == ["db://host/t", "named", "https://h/a.csv", "last"]
    deployment.publish("db://host/t", id="2")
    assert len(deployment.runs_of("u")) == 2
    applying.apply(deployment.connection, applying.Request(definitions=load_definitions(theirs)))
    assert SECRET not in repr(read_catalogue(deployment.connection).records)


def test_a_simulation_matches_as_a_deployment_does():
    [run] = simulate({"assets": [URI], "triggers": {"t": {"when": URI}}}, [{"at": "2026-04-23", "asset": f"{URI}2"}])
    assert run.events[0].asset == "db://host/t"


@pytest.mark.parametrize("files", [f"https://h/a.csv?sig={SECRET}", f"az://c/*?sv=1&sig={SECRET}"])
def test_a_watch_of_a_signed_url_is_refused(files):
    with pytest.raises(DefinitionError, match="give credentials in `options`") as refusal:
        load_definitions({"assets": {"a": {"watch": {"files": files}}}})
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("format", LogFormat)
def test_the_log_is_masked(format, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setattr(redact, "_hidden", set())
    start_logging(format)
    redact.hide([f"{SECRET}!"])
    logging.getLogger("a.library").error("No %s", f"{SECRET}!", exc_info=OSError(URI))
    logged = capsys.readouterr().err
    assert "No ***" in logged and "db://host/t?password=***" in logged and SECRET not in logged


def dispatch(deployment, work, count, **options):
    connection = deployment.connection
    with closing(AppliedTopics(connection)) as applied, closing(Watchdog()) as watchdog:
        dispatcher = Dispatcher(connection, applied, Stopping(), watchdog)
        dispatcher.subscribe([Subscription(Selection(connection, ["t"], None, applied), work, Options(**options))])
        dispatcher.run(count, PATIENCE_SECONDS)


def test_what_a_kind_of_job_raises_unexpectedly_fails_only_that_attempt(deployment, caplog):
    stage = Stage(deployment)
    broken, flaky = stage.fire("t", "broken"), stage.fire("t", "flaky")

    def work(attempt):
        if attempt.run.partition_key == "broken" or attempt.number == 1:
            raise KeyError(URI)

    dispatch(deployment, work, 2, retries=1, retry_delay=0)

    statuses = {each["run_id"]: each for each in stage.finished(2)}
    assert (statuses[broken]["status"], statuses[flaky]["status"]) == ("failed", "succeeded")
    assert statuses[broken]["message"] == "KeyError: 'db://host/t?password=***' (attempt 2)"
    assert statuses[broken]["output"].startswith("Traceback")
    assert "Traceback" in caplog.text and SECRET not in caplog.text


def test_a_runner_that_reports_nothing_stops_instead_of_using_runs_up(deployment):
    Stage(deployment).fire()

    def work(attempt):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        dispatch(deployment, work, 1, report=False, from_beginning=True)
