from tests.support.deployment import wait_for
from tests.support.runs import Stage
from tests.support.terminal import with_worker
from tests.web.server import Server

SLOW = {"when": "a", "max_active_runs": 1, "run_timeout": "1s"}


def test_a_run_has_one_status_in_every_list_and_by_its_id(kafka, tmp_path):
    with with_worker(kafka, tmp_path, {"assets": ["a"], "triggers": {"slow": SLOW}}) as terminal:
        deployment = terminal.deployment
        server = Server(deployment).wait_until("live")
        deployment.publish("a")
        [run] = deployment.runs(1)
        deployment.report(run, "started")

        def is_everywhere(status):
            wait_for(lambda: server.column("/runs", "run_id", status=status) == [run.run_id], f"it to be {status}")
            [listed], [shown] = terminal.json("runs", "list"), terminal.json("runs", "show", run.run_id)
            assert listed["status"] == shown["status"] == status
            assert server.api("/runs")["items"] == [listed] and server.api(f"/runs/{run.run_id}") == shown
            assert server.api("/runs/stats", trigger="slow", period="1h")["items"][0][status] == 1
            for path in ("/runs", f"/runs/{run.run_id}"):
                assert ("span", {"class": f"badge {status}"}) in server.page(path).tags

        is_everywhere("timed_out")
        assert server.api("/overview")["counts"]["failed_runs"] == 1
        assert "timed_out" in terminal("runs", "cancel", run.run_id, "--dry-run").out
        deployment.report(run, "succeeded")
        is_everywhere("succeeded")
        assert server.api("/overview")["counts"]["failed_runs"] == 0


def test_a_runs_page_has_its_unended_attempts_and_the_inputs_of_earlier_revisions(deployment):
    stage = Stage(deployment)
    events = [[{"asset": name, "id": name, "time": 0, "arrived_at": 0, "extra": "{}"}] for name in ("early", "late")]
    stage.fire("t", "k", revision=2, events=events[0])
    run_id = stage.fire("t", "k", revision=3, events=events[1])
    for _ in range(2):
        stage.report(run_id, "started")
    server = Server(deployment).wait_until("stale")

    text = server.page(f"/runs/{run_id}").text
    assert "Attempt 1 interrupted" in text and "Its runner has not reported its end." in text
    assert "early revision 2" in text and "late revision 3" in text and "no longer has 1 earlier revision" in text
    assert server.http.get("/api/v1/runs/stats?period=soon").status_code == 400
