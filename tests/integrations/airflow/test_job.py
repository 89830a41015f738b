"""The `airflow` job. Tests that take `airflow` run on the fake, and with `make test-airflow` on the real one."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import count

import pytest

from streamer import DefinitionError, InputError, times
from streamer.definitions.jobs import read_job
from streamer.errors import Interrupted
from streamer.redact import Secrets
from streamer.runner import log_forwarding
from streamer.runner.airflow.api import PASSWORD, TOKEN, TOKEN_FILE, USERNAME, AirflowApi
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Attempt, Cancelled, JobFailed, TimedOut
from streamer.runner.kinds import airflow as kind
from streamer.runner.output import Output
from tests.integrations.airflow.fake import FakeAirflow
from tests.integrations.airflow.real import LOGIN, release
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.http_server import serving
from tests.support.runs import a_run
from tests.support.terminal import Terminal

DAYS = count(20_000)


def new_dates():
    start = next(DAYS) * 24 * times.HOUR
    return {"logical_date": start, "data_interval_start": start, "data_interval_end": start + times.HOUR}


class Bench:
    def __init__(self, url, folder, release=None, expire_token=lambda: None):
        """The real Airflow's tokens expire by themselves, within seconds."""
        self.release, self.expire_token = release, expire_token
        self.url, self.folder, self.api = url, folder, AirflowApi(url, LOGIN)
        self.output, self.interrupt, self.cancel = Output(Secrets({})), threading.Event(), threading.Event()

    def run(self, key=None, params=(), **fields):
        return a_run("t", key, params={"folder": str(self.folder), **dict(params)}, **fields)

    def run_by_airflow(self, dates):
        """Gives the id of a DAG run that Streamer did not start."""
        id, date = f"own-{dates['logical_date']}", self.run(**dates).to_dict()["logical_date"]
        body = {"dag_run_id": id, "logical_date": date, "conf": {"folder": str(self.folder)}}
        self.api.request("POST", "dags/plain/dagRuns", body)
        self.api.request("PATCH", f"dags/plain/dagRuns/{id}", {"note": "Ask Ann."})
        return id

    def job(self, dag, variables=LOGIN):
        job = read_job({"job": {"airflow": {"url": self.url, "dag_id": dag}}}, None)
        return kind.build(job, Launcher(None, variables, log_forwarding.labelled))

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
        yield Bench(
            request.getfixturevalue("real_url"), tmp_path, partial(release, request.getfixturevalue("real_home"))
        )
    else:
        with serving(fake := FakeAirflow()) as server:
            yield Bench(server.url, tmp_path, fake.release, fake.expire_token)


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
    own = airflow.run_by_airflow(dates := new_dates())
    tick, rerun = (airflow.run(reason=reason, events=[], **dates) for reason in ("schedule", "rerun"))
    airflow.do(tick)
    airflow.do(tick)
    assert airflow.worked() == [own]
    assert "Does it still schedule the DAG?" in airflow.output.text()

    airflow.do(rerun)
    airflow.do(rerun)
    assert airflow.worked() == [own] * 2
    note = airflow.api.request("GET", f"dags/plain/dagRuns/{own}")["note"]
    assert note == f"Cleared for Streamer's run {rerun.run_id}.\nAsk Ann."


def test_a_correction_at_revision_1_runs_a_date_that_an_earlier_run_holds(airflow):
    dates = new_dates()
    first, correction = (airflow.run("eu", revision=1, **dates) for _ in range(2))
    for run in (first, correction, correction):
        airflow.do(run)

    assert airflow.worked() == [first.run_id] * 2
    with pytest.raises(JobFailed, match="has this logical date, for the partition eu"):
        airflow.do(airflow.run("us", **dates))


def test_airflows_own_dag_run_stands_for_one_run_only(airflow):
    own = airflow.run_by_airflow(dates := new_dates())
    for _ in range(2):
        airflow.do(airflow.run("eu", revision=1, events=[], **dates))

    assert airflow.worked() == [own] * 2


def test_new_params_or_events_reach_the_tasks_in_a_dag_run_that_replaces_the_old(airflow):
    dates = new_dates()
    first, fired = airflow.run(params={"rate": 1}, **dates), airflow.run(params={"rate": 2}, reason="manual", **dates)
    correction = airflow.run(params={"rate": 2}, revision=2, **dates)
    correction = replace(correction, events=(replace(correction.events[0], id="corrected", extra={"path": "new.csv"}),))
    for run in (first, fired, correction, correction):
        airflow.do(run)
        assert airflow.dag_run(run)["conf"] == {**run.params, "streamer": run.to_dict()}
        assert datetime.fromisoformat(airflow.dag_run(run)["logical_date"]) == run.logical_date

    assert airflow.worked() == [first.run_id, fired.run_id, correction.run_id]


def test_a_correction_or_a_backfill_that_says_nothing_new_keeps_the_dag_run_and_its_history(airflow):
    dates = new_dates()
    first, correction = airflow.run(**dates), airflow.run(revision=2, **dates)
    correction = replace(correction, events=(replace(correction.events[0], id="corrected"),))
    for run in (first, correction, airflow.run(reason="backfill", events=[], **dates)):
        airflow.do(run)

    assert airflow.worked() == [first.run_id] * 3


def test_a_rerun_takes_the_latest_version_of_the_dag(airflow):
    dates = new_dates()
    airflow.do(airflow.run(**dates), "versioned")
    airflow.release("mended")
    wait_for(lambda: airflow.api.request("GET", "dags/versioned")["bundle_version"] == "mended", pause=0.2)
    airflow.do(airflow.run(reason="rerun", **dates), "versioned")

    assert airflow.worked() == ["first", "mended"]
    assert "Cleared the DAG run" in airflow.output.text()


@pytest.mark.parametrize("key", [None, "next"])
def test_a_date_that_is_yet_to_come_fails_at_once_in_a_dag_with_no_partitions(airflow, key):
    run = airflow.run(key, logical_date=times.now() + 48 * times.HOUR)
    with pytest.raises(JobFailed, match=r"is yet to come.*PartitionedAtRuntime") as failure:
        airflow.do(run, timeout=10)

    assert failure.value.final
    with pytest.raises(JobFailed, match="404"):
        airflow.dag_run(run)


def test_a_clock_that_is_a_little_behind_keeps_the_date(airflow):
    airflow.do(run := airflow.run(logical_date=times.now() + times.SECOND // 4))

    assert airflow.worked() == [run.run_id]


def test_a_dag_run_with_no_task_for_its_date_is_no_success(airflow):
    with pytest.raises(JobFailed, match="had no task to run; is its date outside"):
        airflow.do(airflow.run(**new_dates()), "retired")

    assert airflow.worked() == []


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


@pytest.mark.parametrize("is_taken_over", [False, True])
def test_the_next_runner_ends_the_dag_run_of_a_cancelled_run_and_starts_none(airflow, held, is_taken_over):
    run = airflow.run(**(dates := new_dates()))
    id = airflow.run_by_airflow(dates) if is_taken_over else run.run_id
    left = held(run)
    airflow.wait_until_it_says("Following")
    airflow.interrupt.set()
    left.exception()
    airflow.interrupt.clear()
    airflow.cancel.set()

    assert isinstance(held(run).exception(), Cancelled)
    assert airflow.api.request("GET", f"dags/plain/dagRuns/{id}")["state"] == "failed"
    unstarted = airflow.run()
    assert isinstance(held(unstarted).exception(), Cancelled)
    with pytest.raises(JobFailed, match="404"):
        airflow.dag_run(unstarted)


def test_a_time_out_ends_the_dag_run_and_a_retry_does_its_work(airflow, held):
    run = airflow.run()
    assert isinstance(held(run, timeout=0.01).exception(), TimedOut)
    assert airflow.dag_run(run)["state"] == "failed"

    before = len(airflow.worked())
    (airflow.folder / "hold").unlink()
    airflow.do(run, number=2)
    assert len(airflow.worked()) > before


@pytest.mark.parametrize("number", [2, 1], ids=["retried", "delivered again"])
def test_a_time_out_before_a_teardown_is_not_taken_for_a_success(airflow, held, number):
    run = airflow.run()
    (airflow.folder / "hold-teardown").touch()
    assert isinstance(held(run, "tidy", timeout=0.01).exception(), TimedOut)
    assert "other than teardowns" in airflow.output.text()

    (airflow.folder / "hold").unlink()
    if number == 2:
        attempt = held(run, "tidy", number=number)
        airflow.wait_until_it_says("Waiting for the teardown tasks")
        (airflow.folder / "hold-teardown").unlink()
    else:
        (airflow.folder / "hold-teardown").unlink()
        wait_for(lambda: airflow.dag_run(run, "tidy")["state"] == "success", pause=0.2)
        assert not (airflow.folder / "loaded").exists()
        attempt = held(run, "tidy", number=number)
    attempt.result()
    assert (airflow.folder / "loaded").exists()

    before = airflow.worked()
    airflow.do(run, "tidy", number=number)
    assert airflow.worked() == before


def test_a_dag_run_that_another_runner_ends_before_its_teardown_has_failed(airflow, held):
    attempt = held(run := airflow.run(), "tidy")
    wait_for(airflow.worked)
    assert isinstance(held(run, "tidy", timeout=0.01).exception(), TimedOut)

    with pytest.raises(JobFailed, match="of tidy failed"):
        attempt.result()
    assert airflow.dag_run(run, "tidy")["state"] == "success"


def test_a_token_that_expires_is_read_again_from_its_file(airflow, held):
    file, tokens = airflow.folder / "token", []

    def renew():
        tokens.append(airflow.api._log_in())
        file.write_text(f"{tokens[-1]}\n")

    renew()
    attempt = held(run := airflow.run(), variables={TOKEN_FILE: str(file)})
    airflow.wait_until_it_says("Following")
    airflow.expire_token()
    airflow.wait_until_it_says(f"401: Token Expired; check {TOKEN_FILE}")
    file.unlink()
    airflow.wait_until_it_says("cannot be read")
    (airflow.folder / "hold").unlink()
    wait_for(lambda: airflow.dag_run(run)["state"] == "success", pause=0.2)
    renew()
    attempt.result()

    assert airflow.worked() == [run.run_id]
    assert not any(token in airflow.output.text() for token in tokens)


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


@pytest.mark.parametrize(
    "stray", [(404, "default backend - 404"), (404, '{"detail": "Not Found"}'), (403, ""), (302, "")]
)
def test_any_one_request_may_get_a_proxys_answer(tmp_path, monkeypatch, stray):
    monkeypatch.setattr(kind, "FIRST_POLL_SECONDS", 0)
    fake, seen = FakeAirflow(), set()

    def proxy(request):
        """Once the DAG has been read, it fails each kind of request once, in each state of the DAG run."""
        if len(server.requests) <= 2:
            return fake(request)
        what = (request.method, request.path, *(each["state"] for each in fake.runs["plain"].values()))
        is_new = what not in seen
        seen.add(what)
        return stray if is_new else fake(request)

    with serving(proxy) as server:
        bench = Bench(server.url, tmp_path)
        bench.do(run := bench.run())

    assert bench.worked() == [run.run_id]
    assert f"answered {stray[0]}" in bench.output.text()


@pytest.mark.parametrize("is_carried_out", [False, True])
@pytest.mark.parametrize(("params", "request_line"), [({}, "POST .*/clear"), ({"rate": 2}, "DELETE ")])
def test_an_outage_in_a_take_over_neither_skips_nor_repeats_the_work(tmp_path, params, request_line, is_carried_out):
    fake, dates, outages = FakeAirflow(), new_dates(), [(502, "")]

    def flaky(request):
        if not (outages and re.match(request_line, f"{request.method} {request.path}")):
            return fake(request)
        if is_carried_out:
            fake(request)
        return outages.pop()

    with serving(flaky) as server:
        bench = Bench(server.url, tmp_path)
        bench.do(bench.run(**dates))
        bench.do(bench.run(params=params, reason="manual", **dates))

    assert (outages, len(bench.worked())) == ([], 2)


def test_a_proxys_404_does_not_leave_a_cancelled_dag_run_going(tmp_path):
    fake, strays = FakeAirflow(), [(404, "")]
    (tmp_path / "hold").touch()

    def cancelling(request):
        bench.cancel.set()
        return strays.pop() if strays and request.method == "PATCH" else fake(request)

    with serving(cancelling) as server:
        bench = Bench(server.url, tmp_path)
        with pytest.raises(Cancelled):
            bench.do(run := bench.run())

    assert (strays, fake.runs["plain"][run.run_id]["state"]) == ([], "failed")


def test_a_dag_run_that_somebody_deletes_fails_the_attempt_at_once(tmp_path):
    fake = FakeAirflow()

    def deleting(request):
        if (tmp_path / "worked").exists():
            fake.runs["plain"].clear()
        return fake(request)

    with serving(deleting) as server:
        bench = Bench(server.url, tmp_path)
        with pytest.raises(JobFailed, match=r"404: The DagRun was not found$"):
            bench.do(bench.run(), timeout=10)


def test_a_user_who_may_not_delete_is_told_and_the_old_params_are_not_run(tmp_path):
    fake, dates = FakeAirflow(), new_dates()
    with serving(
        lambda request: (403, '{"detail": "Forbidden"}') if request.method == "DELETE" else fake(request)
    ) as server:
        bench = Bench(server.url, tmp_path)
        bench.do(first := bench.run(**dates))
        with pytest.raises(
            JobFailed, match=r"other params or events, and could not be deleted.*permissions"
        ) as failure:
            bench.do(bench.run(params={"rate": 2}, reason="manual", **dates))

    assert (bench.worked(), failure.value.final) == ([first.run_id], True)


@pytest.mark.parametrize("lacks", [{"note"}, {"note", "run_on_latest_version"}])
def test_an_older_airflow_is_cleared_with_the_fields_that_it_knows(tmp_path, lacks):
    fake, dates = FakeAirflow(), new_dates()
    fake.clear_fields -= lacks
    with serving(fake) as server:
        bench = Bench(server.url, tmp_path)
        bench.do(bench.run(**dates), "versioned")
        fake.release("mended")
        rerun = bench.run(reason="rerun", **dates)
        for _ in range(2):
            bench.do(rerun, "versioned")

    assert bench.worked() == ["first", "first" if "run_on_latest_version" in lacks else "mended"]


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
    with pytest.raises(InputError, match=f"{TOKEN_FILE} names cannot be read: No such file"):
        bench.do(bench.run(), variables={TOKEN_FILE: str(tmp_path / "token")})
    (tmp_path / "token").write_bytes(b"Bearer \xff")
    with pytest.raises(InputError, match="must hold the token alone"):
        bench.do(bench.run(), variables={TOKEN_FILE: str(tmp_path / "token")})
    with pytest.raises(DefinitionError, match=r"^(?!.*hunter2).*credentials come from variables"):
        read_job({"job": {"airflow": {"url": f"http://ann:hunter2@{nowhere}", "dag_id": "d"}}}, None)
