"""Results and live logs through a worker and real runners."""

import threading

from streamer import Result
from streamer.runner import outlets
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.runs import Stage, running, wait_until_it_says
from tests.support.terminal import Terminal

DAYS = {"partition_by": "start_of_day"}
LOAD = """
echo "attempt $STREAMER_ATTEMPT with $API_TOKEN"
echo '{"extra": {"rows": 0}}' > "$STREAMER_RESULT"
[ "$STREAMER_ATTEMPT" = 2 ] || exit 1
until [ -e go ]; do sleep 0.05; done
echo '{"partition_keys": ["2026-04-01"], "extra": {"rows": 42}}' > "$STREAMER_RESULT"
echo '{"partition_keys": ["2026-04-02"], "skipped": true}' >> "$STREAMER_RESULT"
echo '{"asset": "own", "partition_keys": ["2026-04-02"]}' >> "$STREAMER_RESULT"
echo done
"""


def test_a_command_is_followed_through_a_retry_and_only_its_last_results_count(deployment):
    terminal, job = Terminal(deployment), {"command": ["sh", "-c", LOAD], "retries": 1, "retry_delay": "0s"}
    triggers = {
        "load": {"when": "a", "outlets": ["b"], "produces": ["own"], "job": job},
        "use": {"when": "b", **DAYS},
        "join": {"when": "b & own", **DAYS},
    }
    terminal.apply({"assets": ["a", "b", "own"], "triggers": triggers})
    deployment.worker()
    deployment.spawn("run", deployment.folder / "definitions.yaml", env={"API_TOKEN": "hunter2"})
    deployment.publish("a")
    follower = deployment.spawn("runs", "logs", deployment.runs(1)[0].run_id, "--follow")
    wait_until_it_says(follower, "attempt 2 with ***")
    (deployment.folder / "go").touch()

    assert follower.wait(PATIENCE_SECONDS) == 0
    lines = [line for line in follower.log.read_text().splitlines() if line.startswith(("attempt", "done"))]
    assert lines == ["attempt 1 with ***", "attempt 2 with ***", "done"]
    fired = {run.trigger: (run.partition_key, [each.extra for each in run.events]) for run in deployment.runs(3)[1:]}
    assert fired == {"use": ("2026-04-01", [{"rows": 42}]), "join": ("2026-04-02", [{}])}


def test_a_functions_prints_are_live_and_its_invalid_result_fails_the_run_at_once(deployment):
    stage, terminal, may_end = Stage(deployment), Terminal(deployment), threading.Event()
    run_id = stage.fire(outlets=["b"])

    def handler(run):
        print("working")
        may_end.wait(PATIENCE_SECONDS)
        return [Result(asset="b"), Result(asset="typo")]

    with running(stage.runner(handler, retries=3)):
        wait_for(lambda: deployment.messages(stage.names.logs), "the first line", pause=0.3)
        may_end.set()
        (status,) = stage.finished(1)

    assert status["message"].startswith("the job's result is not valid: 'typo' is not among the outlets")
    assert (status["status"], status["attempt"], stage.events()) == ("failed", 1, [])
    assert [each["output"] for each in terminal.json("runs", "logs", run_id)] == ["working\n"]


def test_without_logs_nothing_that_a_function_prints_is_sent(deployment):
    stage = Stage(deployment)
    stage.fire()
    with running(stage.runner(lambda run: print("private\n" * 10_000), logs=False)):
        (status,) = stage.finished(1)
    assert (status["output"], deployment.messages(stage.names.logs)) == (None, [])


def test_runs_that_skip_read_the_definitions_again_only_after_an_apply(deployment, monkeypatch):
    readings, read = [], outlets.read_catalogue
    monkeypatch.setattr(outlets, "read_catalogue", lambda connection: readings.append(1) or read(connection))
    deployment.apply({"assets": ["a", "b"], "triggers": {"t": {"when": "a"}}})
    stage = Stage(deployment)

    with running(stage.runner(lambda run: Result(asset="b" if run.partition_key else None, skipped=True))):
        stage.fire()
        stage.fire()
        stage.finished(2)
        assert len(readings) == 1
        deployment.apply({"assets": ["a", "b"], "triggers": {"t": {"when": "a", "produces": ["b"]}}})
        stage.fire("t", "key")
        assert [each["status"] for each in stage.finished(3)] == ["succeeded"] * 3
