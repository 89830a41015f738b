"""Runners together with a real worker."""

import sys
import threading

from tests.integrations.tools import published
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.runs import Stage, running, wait_until_it_says

# It dies at the worst moment: as if the outlet were out, and the status not yet.
PUBLISH_THEN_HANG = """
import os, signal, streamer
streamer.Publisher().publish("b", id=os.environ["STREAMER_RUN_ID"], partition_key=os.environ["STREAMER_PARTITION_KEY"])
print("half way", flush=True)
signal.pause()
"""


def test_a_runner_killed_in_mid_job_gets_the_run_again_and_the_next_trigger_fires_once(deployment):
    load = {"when": "a", "partition_by": "identity", "outlets": ["b"]}
    deployment.apply(
        {"assets": ["a", "b"], "triggers": {"load": load, "next": {"when": "b", "partition_by": "identity"}}}
    )
    deployment.worker()
    deployment.publish("a", partition_key="k")
    quick = {"STREAMER_KAFKA_SESSION_TIMEOUT_MS": "3000"}
    doomed = deployment.spawn("subscribe", "load", "--", sys.executable, "-c", PUBLISH_THEN_HANG, env=quick)
    wait_until_it_says(doomed, "half way")
    doomed.kill()

    again = deployment.cli("subscribe", "load", "--count", 1, "--", "echo", "{{ run_id }}")
    deployment.publish("b", partition_key="last")

    wait_for(lambda: any(run.partition_key == "last" for run in deployment.runs()))
    runs = deployment.runs()
    assert [(run.trigger, run.partition_key) for run in runs] == [("load", "k"), ("next", "k"), ("next", "last")]
    assert again.stdout == f"{runs[0].run_id}\n"
    assert [event.id for event in published(deployment)].count(runs[0].run_id) == 2


def test_max_active_runs_waits_for_the_runner(deployment):
    limited = {"when": "a", "partition_by": "identity", "max_active_runs": 1}
    deployment.apply({"assets": ["a", "b"], "triggers": {"t": limited, "witness": {"when": "b"}}})
    deployment.worker()
    stage, release, seen = Stage(deployment), threading.Event(), []

    def handle(run):
        seen.append(run.partition_key)
        release.wait(PATIENCE_SECONDS)

    with running(stage.runner(handle, concurrency=3)):
        for key in "xyz":
            deployment.publish("a", partition_key=key)
        deployment.publish("b")
        wait_for(lambda: seen and "witness" in [run.trigger for run in deployment.runs()])
        assert [run.partition_key for run in deployment.runs() if run.trigger == "t"] == ["x"]
        release.set()
        stage.finished(3)

    assert seen == ["x", "y", "z"]
    assert [status["status"] for status in stage.statuses()] == ["started", "succeeded"] * 3


def test_subscribers_wait_for_an_unknown_trigger_and_follow_it_to_its_topic(deployment):
    triggers = {"reports": {"when": "a"}}
    deployment.apply({"assets": ["a"], "triggers": triggers})
    deployment.worker()
    subscribers = [
        deployment.spawn("subscribe", "report", "--count", 1),
        deployment.spawn("subscribe", "report", "--count", 1, "--", "echo", "ran {{ trigger }}"),
    ]
    for process in subscribers:
        wait_until_it_says(process, "did you mean reports?")
        wait_until_it_says(process, "Listening")

    topic = f"{deployment.prefix}.custom"
    deployment.apply({"assets": ["a"], "triggers": triggers | {"report": {"when": "a", "topic": topic}}})
    deployment.publish("a")

    assert [process.wait(PATIENCE_SECONDS) for process in subscribers] == [0, 0]
    assert "run  report: assets" in subscribers[0].log.read_text()
    assert "ran report\n" in subscribers[1].log.read_text()
    assert [row["status"] for row in deployment.json("runs", "list", "report")] == ["succeeded"]
    assert len(deployment.json("subscribe", "--topic", topic, "--from-beginning", "--count", 1)) == 1
