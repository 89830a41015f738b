"""Pools heed what the live runners could start, on real Kafka."""

from itertools import count

from streamer.messages.leases import HEARTBEAT, entry
from tests.support.deployment import PATIENCE_SECONDS, wait_for

POOLED = {"partition_by": "identity", "pool": "p"}


def test_a_slot_goes_to_a_run_that_can_start_also_after_the_router_has_restarted(deployment):
    numbers = count(1)

    def beat(state="working"):
        offers = [{"group": "g", "triggers": ["backlog"], "slots": 1, "reports": True}]
        heartbeat = {"runner": "r", "name": "host", "started_at": 0, "state": state, "offers": offers}
        value, key = entry(HEARTBEAT, heartbeat, "r", next(numbers))
        deployment.produce(deployment.names.leases, value, key=key)

    def fired(least):
        beat()
        return (runs := deployment.runs())[least - 1 :] and [(run.trigger, run.partition_key) for run in runs]

    triggers = {"backlog": {"when": "a", **POOLED}, "other": {"when": "b", **POOLED}}
    deployment.apply({"assets": ["a", "b"], "pools": {"p": 2}, "triggers": triggers})
    beat()
    worker = deployment.worker()
    for key in "123":
        deployment.publish("a", partition_key=key)
    wait_for(lambda: fired(1))
    worker.terminate()
    worker.wait(PATIENCE_SECONDS)

    deployment.report(deployment.runs()[0], "succeeded")
    deployment.publish("b", partition_key="1")
    beat()
    deployment.worker()
    assert sorted(wait_for(lambda: fired(3))) == [("backlog", "1"), ("backlog", "2"), ("other", "1")]

    deployment.report(deployment.runs_of("other")[0], "succeeded")
    assert len(deployment.runs_of("backlog")) == 2
    beat("stopped")
    assert deployment.runs(4)[-1].partition_key == "3"
    assert deployment.messages(deployment.names.dead_letters) == []
