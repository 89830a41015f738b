from streamer.messages.control import new_command
from streamer.messages.formats import COMMAND
from tests.support.runs import Stage
from tests.support.terminal import Terminal


def test_a_failed_partition_counts_as_the_latest_run_that_took_its_place(deployment):
    terminal = Terminal(deployment)
    terminal.apply({"assets": ["a"], "triggers": {"t": {"when": "a", "partition_by": "identity"}}})
    stage = Stage(deployment)
    command = new_command("backfill", "t", selects="key", partition_keys=list("abcdef"), total=6)
    deployment.produce(stage.names.control, deployment.connection.wire.encode(stage.names.control, COMMAND, command))

    def fire(status, key, trigger="t", **fields):
        run_id = stage.fire(trigger, key, **fields)
        stage.report(run_id, status, trigger)
        return run_id

    fire("succeeded", "d")  # It came before the failure.
    rerun, *_ = [fire("failed", key, request_id=command["id"]) for key in "abcd"]
    fire("failed", None, partition_keys=["e", "f"], request_id=command["id"])
    fire("succeeded", "a", rerun_of=fire("failed", "a", rerun_of=rerun))
    fire("failed", "b")
    fire("cancelled", "b")
    fire("succeeded", "c", trigger="another")
    fire("started", "f")

    [row] = terminal.json("triggers", "backfills")
    counts = {name: row[name] for name in ("fired", "succeeded", "cancelled", "failed", "started", "pending")}
    assert counts == {"fired": 6, "succeeded": 1, "cancelled": 1, "failed": 2, "started": 2, "pending": 0}
