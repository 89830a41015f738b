from streamer import times
from streamer.messages.control import new_command
from streamer.messages.formats import COMMAND, NOTICE
from streamer.query.history import RunHistory
from tests.support.runs import Stage, run_record


def statuses(history):
    history.refresh()
    return [(row["run_id"], row["status"]) for row in history.runs()]


def test_a_status_moves_forward_and_the_first_final_one_counts(deployment):
    stage = Stage(deployment)
    run_id = stage.fire()
    deployment.produce(stage.names.control, COMMAND.encode(new_command("pause", "t")), b"junk")
    notice = {"kind": "timed_out", "trigger": "t", "at": times.now(), "missing": [], "message": "", "run_id": run_id}

    with RunHistory(deployment.connection) as history:
        assert statuses(history) == [(run_id, "pending")]
        stage.report(run_id, "started", group="g")
        assert statuses(history) == [(run_id, "started")]
        deployment.produce(stage.names.notices, NOTICE.encode(notice))
        assert statuses(history) == [(run_id, "timed_out")]
        stage.report(run_id, "failed", group="g", message="no disk")
        stage.report(run_id, "succeeded", group="h")
        stage.report(run_id, "started", group="h")
        assert statuses(history) == [(run_id, "failed")]

        [row] = history.runs()
        assert (row["group"], row["message"]) == ("g", "no disk")
        assert row["fired_at"] < row["started_at"] < row["finished_at"]


def test_only_the_latest_runs_are_kept(deployment):
    stage = Stage(deployment)
    fired = stage.fire_all([run_record("t", f"k{number}") for number in range(60)])

    with RunHistory(deployment.connection, capacity=3) as history:
        assert statuses(history) == [(run_id, "pending") for run_id in fired[:-4:-1]]
        stage.report("overtaken", "succeeded")
        history.refresh()
        stage.fire(run_id="overtaken")
        assert statuses(history) == [("overtaken", "succeeded"), (fired[-1], "pending"), (fired[-2], "pending")]
