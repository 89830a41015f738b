import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import NewTopic

from streamer.control.applying import Request, apply
from streamer.definitions.loading import load_definitions
from streamer.kafka.applied import read_catalogue
from streamer.kafka.topics import Topics, own_topics
from tests.support.deployment import wait_for
from tests.support.terminal import Terminal


@pytest.fixture
def terminal(deployment):
    deployment.shards = 1
    return Terminal(deployment)


def project(name, **triggers):
    return {"project": name, "assets": ["a", "b"], "triggers": triggers}


def triggers_of(terminal):
    return {row["name"]: row["project"] for row in terminal.json("triggers", "list")}


def create_topic(deployment, name, partitions=1, settings=None):
    admin = deployment.connection.admin()
    admin.create_topics([NewTopic(name, partitions, 1, config=settings or {})])[name].result()
    wait_for(lambda: Topics(deployment.connection).exists(name), "the topic")


def test_a_dry_run_shows_everything_and_creates_nothing(terminal, deployment):
    rows = terminal.json("apply", terminal.file(project("shop", t={"when": "a"})), "--dry-run")

    assert {row["name"] for row in rows if row["kind"] == "topic"} == own_topics(deployment.names)
    assert rows[-1] == {"action": "add", "kind": "trigger", "name": "t", "project": "shop", "fields": {}}
    assert "Run `streamer apply` first" in terminal("triggers", "list", code=1).err


def test_changes_are_shown_and_each_project_prunes_only_its_own(terminal):
    def filtered(least):
        return {"when": "a", "inputs": {"a": {"where": {"rows": {"gt": least}}}}}

    first = project("shop", kept=filtered(0), old={"when": "b"})
    assert terminal.apply(first).out.endswith("Applied 4 changes and 16 new topics.\n")
    assert terminal.apply(first).out == "Nothing to change.\n"
    terminal.apply(project("hr", theirs={"when": "a"}))

    second = project("shop", kept=filtered(5) | {"debounce": "2m"})
    assert terminal.apply(second, "--dry-run", "--prune").out.splitlines() == [
        "~ trigger kept",
        "    debounce: (not set) -> 2m",
        "    inputs.a.where.rows.gt: 0 -> 5",
        "- trigger old",
        "Would apply 2 changes.",
    ]
    assert terminal.apply(second).err.endswith("(--prune removes them): old\n")
    terminal.apply(second, "--prune")

    refusal = terminal.apply(project("shop", theirs={"when": "b"}, new={"when": "b"}), code=2).err
    assert "belongs to the project hr" in refusal
    assert triggers_of(terminal) == {"kept": "shop", "theirs": "hr"}
    assert "has 1 shard." in terminal("apply", terminal.file(second), "--shards", 2, code=2).err


def test_an_existing_topic_with_the_wrong_settings_stops_everything(terminal, deployment):
    create_topic(deployment, deployment.names.events)

    for options in ((), ("--dry-run",)):
        complaint = terminal.apply(project("shop"), *options, code=1).err
        assert f"--topic {deployment.names.events} --add-config message.timestamp.type=LogAppendTime" in complaint
    assert not Topics(deployment.connection).exists(deployment.names.definitions)


def test_event_topics_are_kept_until_dropped_and_never_carry_runs(terminal, deployment):
    more, runs, shop = f"{deployment.prefix}-more", f"{deployment.prefix}-runs", project("shop")
    assert terminal("publish", "a", "--topic", more, code=1).err.endswith(f"{more}. Check its name, or create it.\n")
    assert f"+ event topic {more}" in terminal.apply(shop, "--event-topic", more).out
    terminal.apply(project("hr", theirs={"when": "a", "topic": runs}))
    assert read_catalogue(deployment.connection).event_topics == [more]

    assert "the runs of theirs go there" in terminal.apply(shop, "--event-topic", runs, code=2).err
    assert "Runs cannot go to" in terminal.apply(project("shop", t={"when": "a", "topic": more}), code=2).err
    assert "something else" in terminal.apply(shop, "--event-topic", deployment.names.notices, code=2).err
    assert "always read" in terminal.apply(shop, "--drop-event-topic", deployment.names.events, code=2).err

    dropped = terminal.apply(shop, "--drop-event-topic", more, "--drop-event-topic", "typo")
    assert dropped.out == f"- event topic {more}\nApplied 1 change.\n"
    assert dropped.err == "Not an event topic, so not dropped: typo\n"


def test_simultaneous_first_applies_all_take_effect(terminal, deployment):
    names = [f"p{number}" for number in range(3)]
    requests = [
        Request(definitions=load_definitions(project(name, **{name: {"when": "a"}})), shards=2) for name in names
    ]

    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda request: apply(deployment.connection, request), requests))

    assert triggers_of(terminal) == {name: name for name in names}
    revision = read_catalogue(deployment.connection).revision
    assert (revision["number"], revision["shards"]) == (3, 2)


def test_commands_answer_with_no_worker_and_a_later_one_carries_them_out(terminal, deployment):
    definitions = project("shop", t={"when": "schedule & a", "schedule": "0 6 * * *"})
    terminal.apply(definitions)

    listing, explanation = terminal("triggers", "list"), terminal("explain", "t").out
    assert listing.out.splitlines()[1].split() == ["t", "schedule", "&", "a", "new", *"0000", "-", "-"]
    assert "No worker has run yet" in listing.err
    assert "No worker has run yet" in terminal("assets", "list").err
    assert explanation.splitlines()[-2:] == [
        "schedule  cron 0 6 * * *; not started",
        "note      No worker has run yet, so nothing has been evaluated. Start one: streamer worker",
    ]
    queued = json.loads(terminal("triggers", "fire", "t", "--wait", 0, "--json").out)
    assert (queued["status"], queued["run_id"]) == ("queued", None)
    assert "No worker answered" in queued["message"]

    definitions["triggers"]["added"] = {"when": "b"}
    deployment.worker(terminal.file(definitions))
    assert [(run.trigger, run.reason) for run in deployment.runs(1)] == [("t", "manual")]
    assert triggers_of(terminal) == {"added": "shop", "t": "shop"}


def test_a_dry_run_counts_the_waiting_events_that_applying_then_drops(terminal, deployment):
    daily = {"when": "a & b", "partition_by": "start_of_day"}
    terminal.apply(
        project("shop", kept=daily, remapped=daily, refused=daily, closed=daily | {"on_repeat": "rearm"}, gone=daily)
    )
    deployment.worker()
    for asset, day in ["a1", "b1", "a1", "a2", "a2", "b3"]:
        deployment.publish(asset, partition_key=f"2026-04-0{day}")
    deployment.settle()
    changed = project(
        "shop",
        kept=daily | {"debounce": "1m"},
        remapped=daily | {"inputs": {"a": {"mapper": "start_of_month"}}},
        refused=daily | {"inputs": {"a": {"mapper": {"kind": "allowed", "allowed_keys": ["eu"]}}}},
        closed=daily | {"on_repeat": "ignore"},
    )

    rows = terminal.json("apply", terminal.file(changed), "--dry-run", "--prune")

    counts = {row["name"]: row["dropped_events"] for row in rows}
    assert counts == {"kept": 0, "remapped": 0, "refused": 2, "closed": 1, "gone": 3}
    assert "- trigger gone\n    would drop 3 waiting events\n" in terminal.apply(changed, "--dry-run", "--prune").out
    terminal.apply(changed, "--prune")
    deployment.settle()
    dropped = dict.fromkeys(counts, 0)
    for notice in terminal.json("notices"):
        dropped[notice["trigger"]] += sum(map(int, re.findall(r"(\d+) event", notice["message"])))
    assert dropped == counts


def test_a_stall_between_projects_is_warned_of_to_both_and_only_once(terminal):
    producer = project("erp", load={"schedule": "@daily", "outlets": ["a"]})
    assert terminal.apply(producer).err == ""

    for definitions in (project("shop", t={"when": "a", "partition_by": "start_of_day"}), producer):
        (warning,) = terminal.apply(definitions).err.splitlines()
        assert "trigger t: it is partitioned, but a is an outlet of load" in warning
    assert terminal.apply(project("hr", other={"when": "b"})).err == ""
    assert terminal.apply(project("erp"), "--prune").err == ""
