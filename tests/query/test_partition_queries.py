"""What became of the latest run, in each view and across an upgrade."""

import httpx

from streamer.local.ports import free_ports
from tests.formats.golden import goldens
from tests.support.runs import Stage
from tests.support.terminal import Terminal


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


def test_a_failure_that_0_1_0_left_is_listed_and_can_be_rerun_by_its_id(deployment):
    released = next(each for each in goldens()["0.1.0"]["outputs"] if "fired_at" in each["record"])
    run_id, trigger = released["record"]["run_id"], released["record"]["trigger"]
    terminal = Terminal(deployment)
    terminal.apply({"assets": ["a"], "triggers": {trigger: {"when": "a"}}})
    deployment.produce(deployment.names.triggers, bytes.fromhex(released["hex"]))
    Stage(deployment).report(run_id, "failed", trigger)

    assert [each["run_id"] for each in terminal.json("runs", "list", "--status", "failed")] == [run_id]
    assert [each["rerun_of"] for each in terminal.json("runs", "rerun", run_id, "--dry-run")] == [run_id]
