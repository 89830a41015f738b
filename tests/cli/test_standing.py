"""What became of the latest run, in each view and across an upgrade."""

import httpx

from streamer.local.ports import free_ports
from streamer.messages import keys
from streamer.query.view import View
from tests.cli.terminal import Terminal
from tests.formats.golden import goldens
from tests.support.deployment import PATIENCE_SECONDS, wait_for


def test_runs_that_nobody_takes_and_a_missed_sla_show_everywhere(deployment):
    terminal, port = Terminal(deployment), free_ports(1)[0]
    triggers = {
        "untaken": {"when": "a", "partition_by": "identity", "max_partitions": 2},
        "due": {"when": "b", "sla": "1s"},
    }
    definitions = {"assets": ["a", "b"], "triggers": triggers}
    assert "needs runners" not in "".join(terminal.apply(definitions))
    deployment.worker("--metrics-port", port)
    deployment.publish("a", partition_key="k")
    deployment.notices(1)
    terminal("triggers", "pause", "due")
    deployment.settle()

    due, untaken = terminal.json("triggers", "list")
    assert (due["state"], due["status"], due["sla_missed"]) == ("paused", "late", 1)
    assert (untaken["state"], untaken["status"], untaken["pending"]) == ("idle", "pending", 1)
    assert "late, paused" in terminal("triggers", "list").out
    assert terminal("explain", "due").out.startswith("due: late; waiting for b")
    assert "untaken [k]: its run untaken-" in terminal("explain", "untaken").out
    assert "has not been taken by any runner" in terminal("explain", "untaken", "--partition", "k").out
    lines = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text.splitlines()
    metrics = dict(line.split() for line in lines if line.startswith("streamer_"))
    assert (
        metrics['streamer_late_partitions{trigger="due"}']
        == metrics['streamer_pending_runs{trigger="untaken"}']
        == "1.0"
    )
    assert float(metrics['streamer_oldest_pending_age_seconds{trigger="untaken"}']) > 0


def test_failures_are_found_in_partitions_that_have_no_history_as_0_1_0_left_them(deployment):
    terminal, deployment.shards = Terminal(deployment), 1
    terminal.apply({"assets": ["a"], "triggers": {"old": {"when": "a", "partition_by": "identity"}}})
    # The oldest run on the topic shows that 0.1.0 has been here.
    released = next(each for each in goldens()["0.1.0"]["outputs"] if "fired_at" in each["record"])
    deployment.produce(deployment.names.triggers, bytes.fromhex(released["hex"]))
    worker = deployment.worker()
    for key in ("broken", "fine", "mended", "mended", "newer"):
        deployment.publish("a", partition_key=key)
    runs = deployment.runs_of("old")
    for run, status in zip(runs, ("failed", "succeeded", "failed", "succeeded", "failed"), strict=True):
        deployment.report(run, status)
    deployment.settle()
    worker.terminate()
    worker.wait(PATIENCE_SECONDS)
    with View(deployment.connection, partitions_of=None) as view:
        for key, value in view.stored["old"].readiness.items():
            bare = keys.READINESS.codec.encode(keys.READINESS.decode(value) | {"history": None})
            deployment.produce(deployment.names.partitions, bare, key=f"readiness/old/{key}")
    deployment.worker()
    deployment.publish("a", partition_key="newer")
    wait_for(lambda: len(deployment.runs_of("old")) == 6)

    assert [each["rerun_of"] for each in terminal.json("runs", "rerun", "--failed")] == [runs[0].run_id]
    deployment.settle()
    assert terminal.json("runs", "rerun", "--failed") == []
