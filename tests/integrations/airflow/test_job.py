"""The `airflow` job. Tests that take `airflow` run on the fake, and with `make test-airflow` on the real one."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import count

import pytest

from streamer import DefinitionError, InputError, times
from streamer.client.running import echoes
from streamer.client.running.airflow.api import PASSWORD, TOKEN, USERNAME, AirflowApi
from streamer.client.running.commands import Launcher
from streamer.client.running.jobs import Attempt, Cancelled, Interrupted, JobFailed, TimedOut
from streamer.client.running.kinds import airflow as kind
from streamer.client.running.output import Output
from streamer.definitions.jobs import read_job
from streamer.redact import Secrets
from tests.cli.terminal import Terminal
from tests.integrations.airflow.fake import FakeAirflow
from tests.integrations.airflow.real import LOGIN
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.http_server import serving
from tests.support.runs import a_run

DAYS = count(20_000)


def new_dates():
    start = next(DAYS) * 24 * times.HOUR
    return {"logical_date": start, "data_interval_start": start, "data_interval_end": start + times.HOUR}


class Bench:
    def __init__(self, url, folder):
        self.url, self.folder, self.api = url, folder, AirflowApi(url, LOGIN)
        self.output, self.interrupt, self.cancel = Output(Secrets({})), threading.Event(), threading.Event()

    def run(self, key=None, **fields):
        return a_run("t", key, params={"folder": str(self.folder)}, **fields)

    def job(self, dag, variables=LOGIN):
        job = read_job({"job": {"airflow": {"url": self.url, "dag_id": dag}}}, None)
        return kind.build(job, Launcher(None, variables, echoes.labelled))

    def do(self, run, dag="plain", number=1, timeout=None, variables=LOGIN, job=None):
        patience = {"timeout": timeout or 120, "interrupt": self.interrupt, "is_cancelled": self.cancel.is_set}
        (job or self.job(dag, variables))(Attempt(run=run, number=number, output=self.output, **patience))

    def dag_run(self, run, dag="plain"):
        return self.api.request("GET", f"dags/{dag}/dagRuns/{run.run_id}")

    def worked(self):
        return (self.folder / "worked").read_text().split() if (self.folder / "worked").exists() else []

    def wait_until_it_says(self, text):
        wait_for(lambda: text in self.output.text(), text)


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(kind, "FIRST_POLL_SECONDS", 0.02)


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.airflow)])
def airflow(request, tmp_path):
    if request.param == "real":
        yield Bench(request.getfixturevalue("real_url"), tmp_path)
    else:
        with serving(FakeAirflow()) as server:
            yield Bench(server.url, tmp_path)


@pytest.fixture
def held(airflow):
    """Starts an attempt in the background. Tasks wait while `hold` exists."""
    (airflow.folder / "hold").touch()
    with ThreadPoolExecutor() as threads:
        yield lambda *arguments, **options: threads.submit(airflow.do, *arguments, **options)
        airflow.interrupt.set()
    (airflow.folder / "hold").unlink(missing_ok=True)


def test_the_dag_run_has_the_runs_id_dates_and_events_and_a_repeat_starts_nothing(airflow):
    run = airflow.run("eu|2024", extra={"note": "Grüße {{ x }}"}, **new_dates())
    airflow.do(run)
    airflow.do(run)

    dag_run = airflow.dag_run(run)
    assert airflow.worked() == [run.run_id]
    assert dag_run["conf"] == {"folder": str(airflow.folder), "streamer": run.to_dict()}
    assert datetime.fromisoformat(dag_run["logical_date"]) == run.logical_date
    assert datetime.fromisoformat(dag_run["data_interval_end"]) == run.data_interval_end


def test_a_partitioned_dag_gets_the_key_and_the_date_if_it_can_use_it(airflow):
    dates, later = new_dates(), times.now() + 48 * times.HOUR
    runs = [airflow.run("eu", **dates), airflow.run("us", **dates), airflow.run("next", logical_date=later)]
    for run in runs:
        airflow.do(run, "keyed")

    found = [airflow.dag_run(run, "keyed") for run in runs]
    assert [each["partition_key"] for each in found] == ["eu", "us", "next"]
    assert [bool(each["logical_date"]) for each in found] == [True, False, False]


def test_a_failure_names_the_task_and_only_a_retry_runs_it_again(airflow):
    run = airflow.run()
    (airflow.folder / "fail").touch()
    for _ in range(2):
        with pytest.raises(JobFailed, match=f"^the DAG run {run.run_id} of plain failed in work$") as failure:
            airflow.do(run)
    assert (airflow.worked(), failure.value.final) == ([run.run_id], False)

    (airflow.folder / "fail").unlink()
    airflow.do(run, number=2)
    assert airflow.worked() == [run.run_id] * 2


def test_a_date_that_airflow_has_run_is_run_again_only_on_request(airflow):
    dates = new_dates()
    first, tick, rerun = (airflow.run("eu", reason=reason, **dates) for reason in ("schedule", "schedule", "rerun"))
    airflow.do(first)
    airflow.do(tick)
    assert airflow.worked() == [first.run_id]
    assert "Does it still schedule the DAG?" in airflow.output.text()

    airflow.do(rerun)
    airflow.do(rerun)
    assert airflow.worked() == [first.run_id] * 2
    with pytest.raises(JobFailed, match="has this logical date, for the partition eu"):
        airflow.do(airflow.run("us", **dates))


def test_a_rerun_waits_for_the_dag_run_of_its_date_which_a_stopped_runner_left_going(airflow, held):
    dates = new_dates()
    first, rerun = airflow.run(**dates), airflow.run(reason="rerun", **dates)
    attempt = held(first)
    wait_for(airflow.worked)
    airflow.interrupt.set()
    assert isinstance(attempt.exception(), Interrupted)
    assert airflow.dag_run(first)["state"] == "running"

    airflow.interrupt.clear()
    attempt = held(rerun)
    airflow.wait_until_it_says(f"Waiting for the DAG run {first.run_id}")
    (airflow.folder / "hold").unlink()
    attempt.result()
    assert airflow.worked() == [first.run_id] * 2


def test_it_warns_of_a_dag_that_airflow_still_schedules(airflow):
    follower = airflow.job("follower")
    airflow.do(airflow.run())
    assert "still schedules" not in airflow.output.text()

    airflow.do(airflow.run(), job=follower)
    assert "Airflow still schedules this DAG itself: it has started asset_triggered__" in airflow.output.text()


def test_cancelling_ends_the_dag_run(airflow, held):
    attempt = held(run := airflow.run())
    wait_for(airflow.worked)
    airflow.cancel.set()

    assert isinstance(attempt.exception(), Cancelled)
    assert airflow.dag_run(run)["state"] == "failed"


def test_a_time_out_ends_the_dag_run_and_a_retry_does_its_work(airflow, held):
    run = airflow.run()
    assert isinstance(held(run, timeout=0.01).exception(), TimedOut)
    assert airflow.dag_run(run)["state"] == "failed"

    before = len(airflow.worked())
    (airflow.folder / "hold").unlink()
    airflow.do(run, number=2)
    assert len(airflow.worked()) > before


def test_a_pause_is_never_silent(airflow, held):
    attempt = held(airflow.run())
    wait_for(airflow.worked)
    airflow.api.request("PATCH", "dags/plain", {"is_paused": True})
    try:
        airflow.wait_until_it_says("waits because the DAG is paused")
        with pytest.raises(JobFailed, match="plain is paused in Airflow"):
            airflow.do(airflow.run())
    finally:
        airflow.api.request("PATCH", "dags/plain", {"is_paused": False})
    (airflow.folder / "hold").unlink()
    attempt.result()


@pytest.mark.parametrize(
    ("options", "message", "final"),
    [
        ({"dag": "no/such"}, "answered 404", False),
        ({"variables": LOGIN | {PASSWORD: "wrong-secret"}}, f"401 to the login; check {USERNAME}", True),
        ({"variables": {TOKEN: "wrong-secret"}}, f"answered 40[13].*check {TOKEN}", True),
        ({"variables": {}}, f"to the login; set {USERNAME}", True),
    ],
)
def test_a_refusal_says_what_to_do(airflow, options, message, final):
    with pytest.raises(JobFailed, match=message) as failure:
        airflow.do(airflow.run(), **options)

    assert failure.value.final is final
    assert "wrong-secret" not in f"{failure.value}{airflow.output.text()}"


def test_through_a_runner_the_dags_own_events_start_what_follows(airflow, deployment):
    terminal, params = Terminal(deployment), {"folder": str(airflow.folder)}
    job = {"url": f"{airflow.url}/", "publish_events": True}
    triggers = {
        "split": {"when": "a", "produces": ["regions"], "job": {"airflow": job | {"dag_id": "keyed"}}},
        "each": {"when": "regions", "partition_by": "identity", "outlets": ["report"]},
        "last": {"when": "report"},
    }
    triggers["each"]["job"] = {"airflow": job | {"dag_id": "plain"}, "concurrency": 2}
    triggers = {name: each | {"params": params} for name, each in triggers.items()}
    terminal.apply(definitions := {"assets": ["a", "regions", "report"], "triggers": triggers})
    deployment.worker()
    runner = deployment.spawn("run", terminal.file(definitions), env=LOGIN)
    deployment.publish("a")
    wait_for(lambda: sum(run["status"] == "succeeded" for run in terminal.json("runs", "list")) == 3, pause=0.5)
    deployment.settle()
    runner.terminate()

    runs = terminal.json("runs", "list")
    assert sorted((run["trigger"], run["partition_key"]) for run in runs if run["trigger"] != "last") == [
        *(("each", "eu"), ("each", "us"), ("split", None))
    ]
    assert {each["name"]: each["event_count"] for each in terminal.json("assets", "list")}["report"] == 2
    run_id = next(run["run_id"] for run in runs if run["trigger"] == "each")
    conf = airflow.api.request("GET", f"dags/plain/dagRuns/{run_id}")["conf"]
    assert [(each["extra"], each["source"]) for each in conf["streamer"]["events"]] == [({"rows": 3}, "split")]
    assert f"/dags/plain/runs/{run_id}" in terminal("runs", "logs", run_id).out
    assert runner.wait(PATIENCE_SECONDS) == 0
    assert LOGIN[PASSWORD] not in runner.log.read_text()


def test_it_sits_out_an_outage_a_lost_answer_and_an_expired_token(tmp_path):
    fake, numbers = FakeAirflow(), count()

    def flaky(request):
        number, answer = next(numbers), fake(request)
        fake.token = "second" if number > 5 else fake.token
        return (502, "<html>") if request.path.endswith("dagRuns") or 5 < number < 8 else answer

    with serving(flaky) as server:
        bench = Bench(server.url, tmp_path)
        bench.do(run := bench.run())

    assert bench.worked() == [run.run_id]
    assert "answered 502. Trying again." in bench.output.text()
    assert sum(request.path == "/auth/token" for request in server.requests) == 2


def test_an_outage_that_lasts_fails_the_attempt(tmp_path, monkeypatch):
    monkeypatch.setattr(kind, "LONGEST_OUTAGE_SECONDS", 0)
    fake = FakeAirflow()
    with serving(lambda request: (503, "") if fake.runs["plain"] else fake(request)) as server:
        bench = Bench(server.url, tmp_path)
        with pytest.raises(JobFailed, match="answered 503; the DAG run may still be going on"):
            bench.do(bench.run())


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, "<html>"), "did not answer in JSON"),
        ((302, ""), "302 to the login; check that the url"),
        ((422, json.dumps({"detail": LOGIN[PASSWORD]})), f"422 to the login; check {USERNAME} and {PASSWORD}$"),
    ],
)
def test_a_server_that_is_not_airflow(tmp_path, answer, message):
    with serving(lambda request: answer) as server:
        bench = Bench(server.url, tmp_path)
        with pytest.raises(JobFailed, match=message):
            bench.do(bench.run())
    assert len(server.requests) == 1


def test_json_that_is_not_airflows_fails_only_the_attempt(tmp_path):
    with serving(lambda request: (200, "{}")) as server:
        bench = Bench(server.url, tmp_path)
        with pytest.raises(JobFailed, match="not that of Airflow 3"):
            bench.do(bench.run(), variables={TOKEN: "any"})


def test_what_could_never_work(tmp_path, nowhere):
    bench = Bench(f"http://{nowhere}", tmp_path)
    with pytest.raises(JobFailed, match=r"did not answer: .*refused"):
        bench.do(bench.run())
    with pytest.raises(InputError, match="Airflow needs both"):
        bench.do(bench.run(), variables={USERNAME: "admin"})
    with pytest.raises(InputError, match="one word of ASCII"):
        bench.do(bench.run(), variables={TOKEN: "Bearer abc"})
    with pytest.raises(DefinitionError, match=r"^(?!.*hunter2).*credentials come from variables"):
        read_job({"job": {"airflow": {"url": f"http://ann:hunter2@{nowhere}", "dag_id": "d"}}}, None)
