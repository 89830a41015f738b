"""`streamer run`, `runs logs` and `runs cancel`."""

import json
import signal
import sys
from collections import Counter
from contextlib import closing

import pytest

from streamer.web.data.state import State
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.http_server import serving
from tests.support.runs import Stage, run_record, wait_until_it_says
from tests.support.terminal import Terminal, streamer

# Notes its run, and waits while a file named after its partition exists.
NOTE = [
    *("sh", "-c"),
    'echo "$STREAMER_RUN_ID $WHO" >> noted; echo working; while [ -e "$STREAMER_PARTITION_KEY" ]; do sleep 0.05; done',
]
QUICK_TAKEOVER = {"STREAMER_KAFKA_SESSION_TIMEOUT_MS": "3000", "STREAMER_KAFKA_HEARTBEAT_INTERVAL_MS": "200"}


@pytest.fixture
def stage(deployment):
    return Stage(deployment)


@pytest.fixture
def terminal(deployment):
    return Terminal(deployment)


def with_jobs(**jobs):
    return {"assets": ["a"], "triggers": {name: {"when": "a", "job": job} for name, job in jobs.items()}}


def noted(folder):
    path = folder / "noted"
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def test_each_kind_of_job_runs_with_its_own_settings_and_a_registry(registry, deployment, terminal, tmp_path):
    (tmp_path / "defs" / "work").mkdir(parents=True)
    (tmp_path / "defs" / "_jobs.py").write_text(
        "import os\nasync def load(run):\n    print(run.events[0].asset, os.environ['MODE'], os.listdir())\n"
    )
    (tmp_path / "defs" / "work" / "here").touch()
    (tmp_path / "defs" / "more.py").write_text(
        "from streamer import Asset, Trigger\n"
        "report = Trigger('report', when=Asset('loaded'))\n"
        "@report.job(retries=1, retry_delay=0)\n"
        "def make(run):\n    print('token', 'hunter2')\n    raise ValueError('no rows')\n"
    )
    with serving(lambda request: (204, "")) as server:
        load = {"python": "_jobs:load", "cwd": "work", "env": {"MODE": "full"}}
        triggers = {
            "load": {"when": "a", "outlets": ["loaded"], "job": load},
            "hook": {"when": "loaded", "topic": f"{deployment.prefix}-own"},
            "quiet": {"when": "a", "job": {"command": ["sh", "-c", "echo private; exit 4"], "logs": False}},
            "slow": {"when": "a", "job": {"command": ["sh", "-c", "echo stuck; sleep 100"], "timeout": "0.5s"}},
            "other": {"when": "a"},
        }
        triggers["hook"]["job"] = {"webhook": {"url": server.url, "headers": {"X-Team": "data"}}}
        terminal.file({"assets": ["a", "loaded"], "triggers": triggers}, "defs/main.yaml")
        terminal("apply", tmp_path / "defs", "--shards", deployment.shards)
        deployment.worker()
        runner = deployment.spawn("run", tmp_path / "defs", env={"API_TOKEN": "hunter2"})
        deployment.publish("a")
        wait_for(lambda: sum(bool(run["finished_at"]) for run in terminal.json("runs", "list")) == 5, pause=0.5)
    runs = {run["trigger"]: run for run in terminal.json("runs", "list")}

    assert {name: (run["status"], run["message"]) for name, run in runs.items()} == {
        "load": ("succeeded", None),
        "hook": ("succeeded", None),
        "report": ("failed", "the function exited with 1 (attempt 2): ValueError: no rows"),
        "quiet": ("failed", "the command exited with 4"),
        "slow": ("failed", "timed out after 0.5s: stuck"),
        "other": ("pending", None),
    }
    (request,) = server.requests
    assert (request.headers["X-Team"], json.loads(request.body)["trigger"]) == ("data", "hook")
    logs = {name: terminal.json("runs", "logs", run["run_id"]) for name, run in runs.items()}
    assert [each["output"] for each in logs["load"] + logs["quiet"]] == ["a full ['here']\n", None]
    first, second = logs["report"]
    assert first["started_at"] < first["finished_at"] < second["started_at"] < second["finished_at"]
    assert [each["output"].startswith("token ***\nTraceback") for each in (first, second)] == [True, True]
    assert "--- attempt 2, " in terminal("runs", "logs", runs["report"]["run_id"]).out
    assert "No runner has taken" in terminal("runs", "logs", runs["other"]["run_id"]).err
    assert "holds no run 'nope'" in terminal("runs", "logs", "nope", code=2).err
    assert not any(b"_jobs:load" in each.value() for each in deployment.messages(deployment.names.definitions))

    runner.terminate()
    assert runner.wait(PATIENCE_SECONDS) == 0
    assert "report | token ***" in runner.log.read_text()
    assert "left to other runners: other" in runner.log.read_text()


def test_a_run_with_several_partitions_feeds_each_of_them_downstream(deployment, terminal):
    show = ["sh", "-c", 'echo "$0 $STREAMER_PARTITION_KEYS"', "{{ partition_keys | join('+') }}"]
    load = {"when": "a", "partition_by": "identity", "max_partitions": 5, "outlets": ["b"], "job": {"command": show}}
    use = {"when": "b", "partition_by": "identity", "job": {"command": show}}
    terminal.apply({"assets": ["a", "b"], "triggers": {"load": load, "use": use}})
    deployment.worker()
    runner = deployment.spawn("run", deployment.folder / "definitions.yaml")
    terminal("triggers", "pause", "load", "--wait", PATIENCE_SECONDS)
    for key in ("x", "y z"):
        deployment.publish("a", partition_key=key)
    terminal("triggers", "resume", "load")

    for line in ('load [x +1] | x+y z ["x","y z"]', 'use [x] | x ["x"]', 'use [y z] | y z ["y z"]'):
        wait_until_it_says(runner, line)
    (run,) = terminal.json("runs", "list", "load", "--partition", "y z")
    assert (run["partition_key"], run["partition_keys"]) == (None, ["x", "y z"])
    assert "x, y z" in terminal("runs", "list", "load").out
    ids = {each.partition_key: each.events[0].id for each in deployment.runs(3) if each.trigger == "use"}
    assert ids == {"x": f"{run['run_id']}/1", "y z": f"{run['run_id']}/2"}


def test_a_rolling_deploy_that_adds_a_job_then_a_kill(stage, deployment, terminal, tmp_path):
    job = {"command": NOTE, "concurrency": 2}
    (tmp_path / "held").touch()
    held = stage.fire("t", "held")
    fired = stage.fire_all([run_record(name, f"k{number}") for name in "tu" for number in range(6)])
    old = deployment.spawn("run", terminal.file(with_jobs(t=job), "old.yaml"), env={"WHO": "old"})
    stage.finished(6)

    files = terminal.file(with_jobs(t=job, u=job), "new.yaml")
    one, two = (deployment.spawn("run", files, env={"WHO": who, **QUICK_TAKEOVER}) for who in ("one", "two"))
    for process in (one, two):
        wait_until_it_says(process, "Listening for runs of t")
        wait_until_it_says(process, "Listening for runs of u")
    old.terminate()
    wait_until_it_says(old, "Stopping")
    fired += stage.fire_all([run_record(name, f"k{number}") for name in "tu" for number in range(12)])
    (tmp_path / "held").unlink()
    assert old.wait(PATIENCE_SECONDS) == 0
    stage.finished(len(fired) + 1)

    assert Counter(run_id for run_id, _ in noted(tmp_path)) == Counter([held, *fired])
    assert "More than one live group" not in "".join(each.log.read_text() for each in (old, one, two))

    (tmp_path / "held").touch()
    last = stage.fire("u", "held")
    victim = wait_for(lambda: dict(noted(tmp_path)).get(last))
    {"one": one, "two": two}[victim].send_signal(signal.SIGKILL)
    wait_for(lambda: dict(noted(tmp_path))[last] != victim, "the other to take over")
    (tmp_path / "held").unlink()
    stage.finished(len(fired) + 2)
    assert Counter(run_id for run_id, _ in noted(tmp_path)) == Counter([held, *fired, last, last])
    # Only by now must both have had a run, since one alone may be quick enough for a burst of short jobs.
    assert {who for _, who in noted(tmp_path)} == {"old", "one", "two"}


def test_cancelled_runs_never_start_or_are_ended_and_free_their_trigger(stage, deployment, terminal, tmp_path):
    (tmp_path / "held").touch()
    files = terminal.file(with_jobs(t={"command": NOTE}, u={"command": ["false"], "retries": 1, "retry_delay": "1h"}))
    early, running, queued, kept = stage.fire_all([run_record("t", "held", outlets=["a"]) for _ in range(4)])
    retrying = stage.fire("u")

    assert f"Would cancel {early}, which is pending" in terminal("runs", "cancel", early, "--dry-run").out
    assert stage.statuses() == []
    assert "It will not start" in terminal("runs", "cancel", early, "--reason", "bad input").out
    (again,) = terminal.json("runs", "cancel", early, early)
    assert (again["was"], again["done"], len(stage.statuses())) == ("cancelled", True, 1)

    runner = deployment.spawn("run", files)
    wait_until_it_says(runner, "t [held] | working")
    wait_for(lambda: any(status["attempt"] for status in stage.statuses()), "the first attempt to fail")
    assert terminal.json("runs", "list", "u")[0]["message"] == "the command exited with 1"
    answers = terminal.json("runs", "cancel", running, queued, retrying, "nope", code=2)
    assert [(each["was"], each["done"]) for each in answers] == [
        *(("started", True), ("pending", True), ("started", True), (None, False))
    ]
    wait_for(lambda: len(noted(tmp_path)) == 2, "the next run")
    wait_until_it_says(runner, f"Ended u ({retrying})")
    (tmp_path / "held").unlink()
    stage.finished(1)

    assert noted(tmp_path) == [(running,), (kept,)]
    assert [event["id"] for event in stage.events()] == [kept]
    runs = {run["run_id"]: run for run in terminal.json("runs", "list", "--status", "cancelled")}
    assert runs.keys() == {early, running, queued, retrying}
    assert runs[early]["message"].startswith("cancelled by ") and runs[early]["message"].endswith(": bad input")
    assert [(each["status"], each["output"]) for each in terminal.json("runs", "logs", running)] == [
        ("cancelled", "working\n")
    ]
    assert "it has succeeded already" in terminal("runs", "cancel", kept, code=1).err


def test_a_cancellation_frees_a_place_and_outlasts_a_runners_restart(deployment, terminal):
    terminal.apply({"assets": ["a"], "triggers": {"t": {"when": "a", "max_active_runs": 1}}})
    deployment.worker()
    terminal("subscribe", "t", "--timeout", 0.5, "--", "true")  # The group is older than the cancellation.
    deployment.publish("a")
    (first,) = deployment.runs(1)
    deployment.publish("a")
    terminal("runs", "cancel", first.run_id)

    assert deployment.cli("subscribe", "t", "--count", 1, "--", "echo", "{{ run_id }}").stdout.split() == [
        deployment.runs(2)[1].run_id
    ]


def test_two_live_groups_that_report_for_one_trigger_are_warned_of(deployment, terminal):
    terminal.apply(with_jobs(t={"command": ["true"]}, u={"command": ["true"]}))
    first = deployment.spawn("subscribe", "t", "u", "--group", f"{deployment.prefix}.runners.mine", "--", "true")
    watcher = deployment.spawn("subscribe", "u", "--no-report", "--", "true")
    for process in (first, watcher):
        wait_until_it_says(process, "Listening")
    second = deployment.spawn("run", deployment.folder / "definitions.yaml", "t")
    wait_until_it_says(second, "Listening")

    def warnings(name):
        return [note for note in terminal.json("explain", name)[0]["notes"] if "live group" in note]

    groups = f"{deployment.prefix}.runners.mine, {deployment.prefix}.runners.t."
    wait_until_it_says(second, f"WARNING: More than one live group reports for t: {groups}")
    assert [groups in note for note in warnings("t")] == [True]
    assert warnings("u") == []
    with closing(State.read(deployment.connection)) as state:
        state.refresh()
        assert warnings("t")[0] in state.explain("t", None)["notes"]
    Stage(deployment).fire("t")
    wait_until_it_says(first, "WARNING: More than one live group reports for t")
    first.terminate()
    wait_for(lambda: warnings("t") == [], "the group to go")


@pytest.mark.parametrize(
    ("job", "arguments", "cause"),
    [
        (None, [], "No trigger in the files has a job"),
        (None, ["t"], "The trigger t has no job"),
        ({"command": ["true"]}, ["tt"], "no trigger tt"),
        ({"command": ["./missing.sh"]}, [], "d.yaml: the job of t: The command './missing.sh' was not found in /"),
        ({"command": ["true"], "cwd": "nowhere"}, [], "nowhere, is not a folder"),
        ({"command": [sys.executable, "{{ dss }}"]}, [], "did you mean 'ds'"),
        ({"python": "missing.jobs:load"}, [], "The module missing is neither in"),
        ({"webhook": {"url": "http://127.0.0.1/", "headers": {"A": "b\nC: d"}}}, [], "one line of ASCII"),
    ],
)
def test_jobs_that_could_never_run_are_refused_before_kafka_is_contacted(tmp_path, nowhere, job, arguments, cause):
    (tmp_path / "d.yaml").write_text(json.dumps(with_jobs(t=job)))
    assert cause in streamer("--bootstrap-servers", nowhere, "run", tmp_path / "d.yaml", *arguments, code=2).err
