from streamer import times
from streamer.control.requests import whoami
from tests.support.runs import Stage
from tests.support.terminal import Terminal, with_worker


def test_runs_are_listed_newest_first_and_filtered(deployment):
    stage = Stage(deployment)
    assert deployment.cli("runs", "list").stdout == "No run has fired yet.\n"
    failed, other, latest = stage.fire("t", "k1"), stage.fire("u"), stage.fire("t", "k2")
    stage.report(failed, "failed", message="no\x1b[2J disk")

    listed = deployment.json("runs", "list")
    table = deployment.cli("runs", "list", "t", "--status", "failed", "--limit", 1).stdout.splitlines()

    assert [(row["run_id"], row["status"]) for row in listed] == [
        (latest, "pending"),
        (other, "pending"),
        (failed, "failed"),
    ]
    assert len(table) == 2
    assert table[1].split()[2:6] == ["t", "k1", "assets", "failed"]
    assert table[1].endswith("no\\x1b[2J disk")
    assert "pending, started" in deployment.cli("runs", "list", "--status", "ok", code=2).stderr


def test_a_run_shows_who_reran_it_and_the_inputs_of_its_earlier_revisions(kafka, tmp_path):
    close = {"when": "sales & rates", "partition_by": "identity"}
    with with_worker(kafka, tmp_path, {"assets": ["sales", "rates"], "triggers": {"close": close}}) as terminal:
        deployment = terminal.deployment
        for id, asset, key in [("s1", "sales", "march"), ("x", "sales", "april"), ("r1", "rates", "march")]:
            deployment.publish(asset, id=id, partition_key=key, extra='{"rows": 3}')
        deployment.settle()
        terminal.apply({"assets": ["sales", "rates"], "triggers": {"books": close | {"formerly": "close"}}})
        for id in ("s2", "s3"):
            deployment.publish("sales", id=id, partition_key="march")
        deployment.settle()
        first, second, _ = (run.run_id for run in deployment.runs(3))
        [rerun] = terminal.json("runs", "rerun", second, "--reason", "audit\x1b[2J")
        [again] = terminal.json("runs", "rerun", rerun["run_id"])
        deployment.settle()

        [shown], [repeated] = (terminal.json("runs", "show", id) for id in (second, again["run_id"]))
        text = terminal("runs", "show", second).out
        unknown = terminal("runs", "show", "nothing\udcff", code=2).err

    inputs = [(each["id"], each["revision"], each["run_id"]) for each in shown["inputs"]]
    assert inputs == [("s1", 1, first), ("r1", 1, first), ("s2", 2, second)]
    assert [each["id"] for each in shown["events"]] == ["s2"]
    assert repeated["inputs"] == shown["inputs"] and shown["notes"] == repeated["notes"] == []
    assert [each["run_id"] for each in shown["reruns"]] == [again["run_id"], rerun["run_id"]]
    assert repeated["requested_by"] == shown["reruns"][1]["requested_by"] == whoami()
    assert text.startswith(f"{second}: pending\n  trigger        books\n  partition      march\n  revision       2\n")
    assert "audit\\x1b[2J" in text and '{"rows": 3}' in text
    assert "Kafka holds no run" in unknown


def test_a_run_shows_every_attempt_and_says_which_inputs_are_not_known(deployment):
    stage, terminal = Stage(deployment), Terminal(deployment)
    run_id = stage.fire("t", "k", revision=3, event_count=1_500)

    def attempts():
        [run] = terminal.json("runs", "show", run_id)
        return [(each["attempt"], each["status"], each["output"]) for each in run["attempts"]]

    stage.report(run_id, "started", group="g")
    assert attempts() == [(1, "started", None)]
    stage.report(run_id, "started", group="g")
    stage.report(run_id, "started", group="g", attempt=1, message="no disk", output="é" * 5_000)
    stage.report(run_id, "succeeded", group="g", attempt=2, output="")
    assert attempts() == [(1, "interrupted", None), (1, "failed", "é" * 5_000), (2, "succeeded", "")]
    assert [each["status"] for each in terminal.json("runs", "logs", run_id)] == ["failed", "succeeded"]
    assert terminal("runs", "show", run_id).err.splitlines() == [
        "The history no longer has 2 earlier revisions.",
        f"{run_id} lists only the latest 1 of 1,500 events.",
    ]
    odd = stage.fire(events=[{"asset": "a", "id": "e", "time": 2**62, "arrived_at": 0, "extra": "{}"}])
    assert "cannot have written" in terminal("runs", "show", odd, code=2).err


def test_stats_count_and_time_the_latest_period_and_the_one_before(deployment):
    stage, terminal, now = Stage(deployment), Terminal(deployment), times.now()
    assert terminal("runs", "stats").out == "No run fired in either period.\n"
    for hours, queued, took, end in [
        *((1, seconds, 60 * seconds, "succeeded") for seconds in range(1, 20)),
        (2, 20, 6_000, "failed"),
        (30, 5, 7, "succeeded"),
        (31, 7, 9_999, "cancelled"),
        (50, 1, 1, "succeeded"),
    ]:
        run_id = stage.fire(fired_at=(at := now - hours * times.HOUR))
        stage.report(run_id, "started", at=at + queued * times.SECOND)
        stage.report(run_id, end, at=at + (queued + took) * times.SECOND)
    stage.fire("t"), stage.fire("u"), stage.fire("old", fired_at=now - 3 * times.DAY)

    rows = terminal.json("runs", "stats", "--period", "1d")
    counts = ("trigger", "period", "runs", "pending", "succeeded", "failed", "cancelled")
    spans = [f"{what}_{rank}_seconds" for what in ("queued", "running") for rank in ("median", "p95")]
    assert [[row[name] for name in (*counts, *spans)] for row in rows] == [
        ["t", "current", 21, 1, 19, 1, 0, 10.5, 19, 630, 1_140],
        ["t", "previous", 2, 0, 1, 0, 1, 6, 7, 7, 7],
        ["u", "current", 1, 1, 0, 0, 0, None, None, None, None],
        ["u", "previous", 0, 0, 0, 0, 0, None, None, None, None],
    ]
    table = terminal("runs", "stats", "t", "--period", "1d").out.splitlines()
    assert len(table) == 3 and table[1].split()[-4:] == ["10s", "19s", "10m30s", "19m"]
    for period, cause in (("0", "longer than zero"), ("soon", "--period must be a duration")):
        assert cause in terminal("runs", "stats", "--period", period, code=2).err
