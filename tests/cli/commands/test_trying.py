"""`streamer try`, which has no Kafka to reach."""

import json
import signal
import subprocess
import sys

import pytest

from streamer import times
from streamer.definitions.loading import load_definitions
from streamer.messages.outputs import Run
from streamer.runner.trying import trial_run
from streamer.testing import simulate
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.terminal import streamer

JOBS = """
from streamer import Publisher, Result

def answer(run):
    print("working on", run.partition_key, run.params)
    Publisher().publish("own", id="1")
    Publisher().complete("own", "2026-04-01")
    return [Result(asset="b", extra={"rows": 3}), Result(asset="s3://lake/c/", skipped=True)]

def wrong(run):
    return Result(extra={"rows": {1}})
"""
DAILY = {"when": "a", "partition_by": "start_of_day", "outlets": ["b"], "produces": ["c"], "params": {"n": 1}}


@pytest.fixture
def attempt(tmp_path, nowhere):
    def attempt(trigger, *arguments, code=0):
        assets = {"a": None, "b": None, "own": None, "c": {"uri": "s3://lake/c"}}
        (tmp_path / "my_jobs.py").write_text(JOBS)
        (file := tmp_path / "defs.yaml").write_text(json.dumps({"assets": assets, "triggers": {"t": trigger}}))
        return streamer("--bootstrap-servers", nowhere, "try", file, *arguments, code=code)

    return attempt


def test_it_shows_what_the_job_and_the_runner_would_publish(attempt, capfd):
    done = attempt(DAILY | {"job": {"python": "my_jobs:answer"}}, "t", "--partition", "2026-04-23")
    assert done.out.splitlines() == [
        "Would publish own",
        "Would complete own through 2026-04-01 00:00:00Z",
        'Would publish b [2026-04-23] with {"rows": 3}',
        "Would skip c [2026-04-23]",
    ]
    assert capfd.readouterr() == ("", "working on 2026-04-23 {'n': 1}\n")


def test_json_has_the_forms_that_the_event_topics_take(attempt):
    lines = '{"partition_keys": ["x"]} {"partition_keys": ["y"], "skipped": true}'
    job = {"command": ["sh", "-c", 'echo "$0" > "$STREAMER_RESULT"', lines]}
    printed = attempt({"when": "a", "outlets": ["b"], "job": job}, "t", "--json").out
    event, skip = map(json.loads, printed.splitlines())
    assert (event["asset"], event["partition_key"], event["source"]) == ("b", "x", "t")
    assert skip == {"skip": "b", "partition_key": "y"}


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"command": ["false"], "retries": 3}, "the command exited with 1"),
        ({"command": ["sleep", "60"], "timeout": "0.1s"}, "timed out after 0.1s"),
        ({"python": "my_jobs:wrong"}, "the job's result is not valid: extra cannot be written as JSON: it holds a set"),
    ],
)
def test_a_failure_publishes_no_outlet(attempt, job, message):
    done = attempt({"when": "a", "outlets": ["b"], "job": job}, "t", code=1)
    assert (done.out, done.err.splitlines()[-1]) == ("", f"Error: The job failed: {message}")


def test_a_failure_shows_the_events_of_its_failure_outlets(attempt):
    trigger = DAILY | {"failure_outlets": ["own"], "job": {"command": ["false"]}}
    event = json.loads(attempt(trigger, "t", "--partition", "2026-04-23", "--json", code=1).out)
    assert (event["asset"], event["partition_key"]) == ("own", "2026-04-23")
    assert event["extra"] == {"run_id": event["id"], "trigger": "t", "message": "the command exited with 1"}


@pytest.mark.parametrize(
    ("trigger", "arguments", "message"),
    [
        (DAILY, ["tt"], "no trigger tt"),
        (DAILY | {"job": None}, ["t"], "t has no job"),
        (DAILY, ["t"], "t is partitioned, so add --partition 20"),
        (DAILY, ["t", "--partition", "monday"], "t would never make the key 'monday': its keys look like 20"),
        (DAILY, ["t", "--partition", ""], "The partition key is empty"),
        ({"when": "a"}, ["t", "--partition", "x"], "t is not partitioned"),
        (
            {"when": "a", "job": {"command": ["./nothing"]}},
            ["t"],
            "of t: The command './nothing' was not found",
        ),
    ],
)
def test_what_cannot_be_tried_is_refused(attempt, trigger, arguments, message):
    assert message in attempt({"job": {"command": ["true"]}} | trigger, *arguments, code=2).err


def test_only_the_variables_of_the_tried_job_are_needed(tmp_path):
    (file := tmp_path / "defs.yaml").write_text(
        "triggers:\n"
        "  t: {manual: true, job: {command: ['true']}}\n"
        "  u: {manual: true, job: {command: ['true'], env: {A: !env NOT_SET_ANYWHERE}}}\n"
    )
    assert "It would publish nothing." in streamer("try", file, "t").err
    assert "NOT_SET_ANYWHERE" in streamer("try", file, "u", code=2).err


@pytest.mark.parametrize(
    "schedule",
    [
        "0 6 * * *",
        {"kind": "cron_interval", "cron": "0 0 * * *", "timezone": "Europe/Berlin"},
        {"kind": "cron_partition", "cron": "0 2 * * *", "run_offset": -1, "key_format": "%Y-%m-%d"},
    ],
)
def test_the_run_is_that_of_the_schedules_latest_tick(schedule):
    def telling(run: Run):
        names = ("partition_key", "partition_keys", "logical_date", "data_interval_start", "data_interval_end")
        return [getattr(run, name) for name in (*names, "params", "outlets")]

    definitions = {"assets": ["b"], "triggers": {"t": {"schedule": schedule, "outlets": ["b"], "params": {"n": 1}}}}
    real = simulate(definitions, [], start="2026-04-20", until="2026-04-23T12:00")[-1]
    plan, now = load_definitions(definitions).plans["t"], times.parse_instant("2026-04-23T12:00", "now")
    assert telling(trial_run(plan, None, now)) == telling(real)
    if real.partition_key:
        assert telling(trial_run(plan, real.partition_key, now + 9 * times.DAY)) == telling(real)


def test_ctrl_c_ends_the_job(tmp_path):
    job = {"command": ["sh", "-c", "trap 'touch ended; exit' TERM; touch began; sleep 60 & wait"]}
    (file := tmp_path / "defs.yaml").write_text(json.dumps({"triggers": {"t": {"manual": True, "job": job}}}))
    with subprocess.Popen([sys.executable, "-m", "streamer", "try", file, "t"]) as process:
        wait_for((tmp_path / "began").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_SECONDS) == 130
    assert (tmp_path / "ended").exists()
