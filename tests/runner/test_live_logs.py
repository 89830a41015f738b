"""An attempt's output on its way through Kafka to `runs logs`. The tests stand in for the runner."""

import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import pytest

from streamer import times
from streamer.errors import InputError, Interrupted
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.kafka.topics import Topics
from streamer.limits import LOG_BYTES
from streamer.messages.logs import LOG_PARTITIONS, log_partition
from streamer.query import run_logs
from streamer.query.run_logs import RunLogs
from streamer.query.runs import RunIndex
from streamer.runner import live_logs
from streamer.runner.live_logs import LiveLogs
from tests.support.attempts import an_attempt
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.support.freezing import frozen
from tests.support.runs import Stage, a_run, wait_until_it_says
from tests.support.terminal import Terminal


@pytest.fixture(autouse=True)
def quick_rounds(monkeypatch):
    monkeypatch.setattr(live_logs, "ROUND_SECONDS", 0.02)
    monkeypatch.setattr(live_logs, "QUICK_SECONDS", 0)


class Scene(Stage):
    def __init__(self, deployment):
        super().__init__(deployment)
        self.live = LiveLogs(deployment.connection)
        self.terminal = Terminal(deployment)

    @contextmanager
    def attempt(self, run_id, number=1, ends="succeeded", is_stale=None):
        attempt, began = replace(an_attempt(a_run(run_id=run_id)), number=number), times.now()
        self.report(run_id, "started", group="g")
        with self.live.sending(attempt, "g", is_stale):
            yield attempt.output
        if ends:
            self.report(run_id, ends, group="g", attempt=number, attempt_started_at=began, output=attempt.output.text())

    def outputs(self, run_id):
        return [each["output"] for each in self.terminal.json("runs", "logs", run_id)]

    def chunks(self):
        return self.deployment.messages(self.names.logs)


@pytest.fixture
def scene(deployment):
    scene = Scene(deployment)
    with closing(scene.live):
        yield scene


def test_a_follower_sees_each_line_once_from_before_the_start_to_the_end(scene, deployment):
    run_id = scene.fire()
    follower = deployment.spawn("runs", "logs", run_id, "--follow")
    wait_until_it_says(follower, "Waiting for one.")
    with scene.attempt(run_id, ends="started") as output:
        output.add(b"one\n")
        wait_until_it_says(follower, "one\n")
        assert scene.outputs(run_id) == ["one\n"]
        output.add(b"two \x1b]0;title\x07")
    with scene.attempt(run_id, 2) as output:
        output.add(b"three\n")

    assert follower.wait(PATIENCE_SECONDS) == 0
    lines = [line.partition(",")[0] for line in follower.log.read_text().splitlines()[1:]]
    assert lines[:5] == ["--- attempt 1", "one", "two \\x1b]0;title\\x07", "--- attempt 1", "--- attempt 2"]
    assert (lines.count("three"), lines[-1]) == (1, "The run has ended: succeeded.")
    assert scene.outputs(run_id) == ["one\ntwo \x1b]0;title\x07", "three\n"]


def test_a_quick_job_sends_nothing_and_a_loud_one_only_its_end(scene, deployment, monkeypatch):
    monkeypatch.setattr(live_logs, "QUICK_SECONDS", 600)
    quick, loud = scene.fire(), scene.fire()
    with scene.attempt(quick) as output:
        output.add(b"done\n")
    assert (scene.outputs(quick), scene.chunks()) == (["done\n"], [])

    printed = "".join(f"{number:99}\n" for number in range(50_000))
    with scene.attempt(loud) as output:
        output.add(printed.encode())
    wait_for(lambda: any(b'"is_last":true' in each.value() for each in scene.chunks()))
    for junk in (b"\xff", b"[]", b'{"run_id": 1}'):
        deployment.produce(scene.names.logs, junk, key=f"{loud}/junk")
    note, _, kept = scene.outputs(loud)[0].partition("\n")
    assert (note, kept) == ("[3,951,500 bytes are left out]", printed[3_951_500:])
    assert LOG_BYTES - 100 < len(kept) <= LOG_BYTES
    assert len({each.partition() for each in scene.chunks() if not each.key().endswith(b"junk")}) == 1


def test_a_stale_attempt_sends_no_more_and_what_it_sent_stays(scene, deployment):
    run_id, is_stale = scene.fire(), threading.Event()
    with RunIndex(deployment.connection) as index, RunLogs(deployment.connection, index) as logs:
        with scene.attempt(run_id, ends=None, is_stale=is_stale.is_set) as output:
            output.add(b"before\n")
            wait_for(scene.chunks)
            page = logs.read(run_id)
            is_stale.set()
            output.add(b"stale\n" * 10_000)
        with scene.attempt(run_id, 2) as output:
            output.add(b"again\n")

        assert ([each["output"] for each in page.attempts], page.running) == (["before\n"], 1)
        rest = logs.read(run_id, page.position)
        assert ("".join(each["output"] for each in rest.attempts), rest.is_final) == ("again\n", True)
        assert logs.read(run_id, rest.position).attempts == []
        with pytest.raises(InputError, match="position"):
            logs.read(run_id, "[1]")
    assert scene.outputs(run_id) == ["before\n", "again\n"]


def test_only_the_time_of_the_runs_attempts_is_read(scene, deployment, monkeypatch):
    def others_print():
        time.sleep(0.1)  # It is the passing of time that sets their records apart.
        deployment.produce(scene.names.logs, *[b"{}"] * 20, key="other")
        time.sleep(0.1)

    def counted(reader, starts, ends):
        stretches.append(sum(ends.values()) - sum(starts.values()))
        return between(reader, starts, ends)

    deployment.produce(scene.names.logs, b"{}", key="other")
    (other,), between, stretches = scene.chunks(), Reader.between, []
    run_id = next(id for n in range(99) if log_partition(id := f"run-{n}", LOG_PARTITIONS) == other.partition())
    scene.fire(run_id=run_id)
    others_print()
    with scene.attempt(run_id) as output:
        output.add(b"x" * 20_000)
    others_print()

    monkeypatch.setattr(run_logs, "_CLOCK_SKEW", 50 * times.MILLISECOND)
    monkeypatch.setattr(run_logs, "Reader", type("Counting", (Reader,), {"between": counted}))
    assert (scene.outputs(run_id), stretches) == (["x" * 20_000], [2])


@pytest.mark.thorough
def test_what_is_printed_during_an_outage_follows_it_once(own_kafka, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(live_logs, "_DELIVERY_SECONDS", 1)
    with closing(Deployment(own_kafka.bootstrap_servers, tmp_path, 1)) as deployment:
        scene = Scene(deployment)
        with closing(scene.live), scene.attempt(run_id := scene.fire(), ends=None) as output:
            output.add(b"before\n")
            wait_for(scene.chunks)
            with frozen(own_kafka.pid):
                output.add(b"during\n")
                wait_for(lambda: "Jobs go on without live logs" in caplog.text)
                output.add(b"still\n")
            wait_for(lambda: any(b"still" in each.value() for each in scene.chunks()))
        assert scene.outputs(run_id) == ["before\nduring\nstill\n"]


def test_a_runner_that_takes_an_attempt_over_replaces_its_output(scene, deployment):
    run_id, groups = scene.fire(), [f"{deployment.prefix}.runners.{label}" for label in ("t", "t+u")]
    scene.report(run_id, "started", group=groups[0])
    for group, text in zip(groups, [b"old\n" * 9_000, b"new\n" * 5_000], strict=True):
        with scene.live.sending(attempt := an_attempt(a_run(run_id=run_id)), group):
            attempt.output.add(text)
    assert scene.outputs(run_id) == ["new\n" * 5_000]


def test_the_end_shows_when_the_next_runner_finds_the_work_done(scene, monkeypatch):
    monkeypatch.setattr(live_logs, "QUICK_SECONDS", 600)
    run_id = scene.fire()
    with suppress(Interrupted), scene.attempt(run_id) as output:
        output.add(b"one\n")
        raise Interrupted
    wait_for(scene.chunks)
    with scene.live.sending(attempt := an_attempt(a_run(run_id=run_id)), "g"):
        attempt.output.add(b"one\ntwo\n")
    scene.report(run_id, "succeeded", group="g", attempt=1, output=attempt.output.text())
    assert scene.outputs(run_id) == ["one\ntwo\n"]


def test_a_status_gives_the_end_that_never_reached_the_logs(scene):
    run_id, is_cut_off = scene.fire(), threading.Event()
    with scene.attempt(run_id, is_stale=is_cut_off.is_set) as output:
        output.add(b"one\ntwo\n")
        wait_for(scene.chunks)
        is_cut_off.set()
        output.add(b"three\n")
    assert scene.outputs(run_id) == ["one\ntwo\nthree\n"]


def test_without_the_topic_a_runner_warns_once_and_an_upgrade_creates_it(scene, deployment, caplog, monkeypatch):
    monkeypatch.setattr(live_logs, "_REFUSED_SECONDS", 0.05)
    admin, topic, run_id = deployment.connection.admin(), scene.names.logs, scene.fire()
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: not Topics(deployment.connection).exists(topic))
    with scene.attempt(run_id, ends="started") as output:
        output.add(b"one\n")
        wait_for(lambda: "There is no topic" in caplog.text)
    assert scene.outputs(run_id) == ["one\n"]

    with scene.attempt(run_id, 2) as output:
        output.add(b"two\n")
        assert [Topics(deployment.connection).create_if_missing(topic) for _ in range(2)] == [True, False]
        wait_for(lambda: any(b"two" in each.value() for each in scene.chunks()))
    assert caplog.text.count("Jobs go on without live logs") == 1
    topics = Topics(deployment.connection)
    assert (topics.count(topic), topics.retention(topic)) == (LOG_PARTITIONS, 30 * times.DAY)
    assert topics.make_of(topic)[1]["cleanup.policy"] == "compact,delete"


def test_many_jobs_share_one_thread_and_go_on_while_kafka_is_away(nowhere, caplog):
    before, attempts = threading.active_count(), [an_attempt() for _ in range(2)]
    with closing(LiveLogs(Connection(nowhere))) as live, live.sending(attempts[0], "g"), live.sending(attempts[1], "g"):
        for attempt in attempts:
            attempt.output.add(b"line\n" * 10_000)
        wait_for(lambda: "Cannot reach Kafka" in caplog.text)
        assert threading.active_count() <= before + 1
    assert caplog.text.count("Jobs go on without live logs") == 1
