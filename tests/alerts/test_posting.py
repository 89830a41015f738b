"""`streamer alerts` and `notices --follow`."""

import json
import time
from contextlib import closing
from email.utils import formatdate
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from confluent_kafka import TopicPartition

from streamer import Notice, times
from streamer.alerts.batching import AlertBatcher, Summary
from streamer.alerts.groups import GroupPlace, Stamp, predecessors
from streamer.alerts.receivers import seconds_asked
from streamer.kafka.reading import Offsets
from streamer.messages.control import new_status
from streamer.messages.formats import NOTICE, RUN_STATUS
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.http_server import serving
from tests.support.runs import Stage, wait_until_it_says
from tests.support.terminal import streamer


@pytest.fixture
def stage(deployment):
    return Stage(deployment)


def notify(deployment, kind, trigger="t"):
    notice = {
        "kind": kind,
        "trigger": trigger,
        "at": times.now(),
        "partition_key": "a&b",
        "missing": [],
        "message": "m",
    }
    deployment.produce(
        deployment.names.notices, deployment.connection.wire.encode(deployment.names.notices, NOTICE, notice)
    )


def bodies(server):
    return [json.loads(request.body) for request in server.requests]


def test_alerts_outlast_a_broken_webhook_and_a_restart_and_a_storm_is_folded(registry, stage, deployment):
    answer = [500]
    stage.report("before", "failed")
    with serving(lambda request: (answer[0], "")) as server:
        command = ("alerts", "t", "--webhook", f"{server.url}/hunter2", "--web-url", "https://ui.example/")
        first = deployment.spawn(*command)
        wait_until_it_says(first, "Listening")
        for status in ("started", "succeeded", "cancelled"):
            stage.report("fine", status, message="not final, or no failure")
        stage.report("other", "failed", trigger="u")
        for _ in range(2):
            stage.report("r1", "failed", partition_key="k", message="the command exited with 3: disk full")
        wait_until_it_says(first, "answered 500")
        first.terminate()
        assert first.wait(PATIENCE_SECONDS) == 0

        notify(deployment, "overdue")
        answer[0], server.requests[:] = 200, []
        second = deployment.spawn(*command)
        wait_for(lambda: second.log.read_text().count("Posted:") == 2)
        assert {(body["kind"], body["text"], body["url"]) for body in bodies(server)} == {
            ("failed", "t [k] failed: the command exited with 3: disk full", "https://ui.example/runs/r1"),
            ("overdue", "t [a&b] overdue: m", "https://ui.example/triggers/t?partition_key=a%26b"),
        }
        second.terminate()
        assert second.wait(PATIENCE_SECONDS) == 0

        storm = [new_status(f"s{number}", "t", "failed", times.now()) for number in range(500)]
        deployment.produce(stage.names.control, *map(RUN_STATUS.encode, storm))
        wait_until_it_says(deployment.spawn(*command), "Posted a summary")

    (summary,) = bodies(server)[2:]
    assert (summary["type"], summary["counts"]) == ("summary", [{"trigger": "t", "kind": "failed", "count": 500}])
    assert "hunter2" not in first.log.read_text() + second.log.read_text()
    assert len(stage.statuses()) == 507


def stop(*processes):
    for process in processes:
        process.terminate()
    assert {process.wait(PATIENCE_SECONDS) for process in processes} == {0}


def runs_posted_to(server, path):
    return sorted(json.loads(request.body)["run_id"] for request in server.requests if request.path == path)


def test_a_webhook_that_replaces_a_revoked_one_gets_what_was_held_and_no_other_loses_any(stage, deployment):
    def start(path):
        return deployment.spawn("alerts", "--webhook", server.url + path)

    def wait_until_posted(process, count):
        wait_for(lambda: process.log.read_text().count("Posted:") >= count, f"{count} posts")

    with serving(lambda request: (404, "no_service") if request.path == "/revoked" else (200, "ok")) as server:
        revoked, other = start("/revoked"), start("/other")
        for process in (revoked, other):
            wait_until_it_says(process, "Listening")
        stage.report("held", "failed")
        wait_until_it_says(revoked, "answered 404 (no_service)")
        wait_until_posted(other, 1)
        stop(revoked)
        stage.report("meanwhile", "failed")

        wait_until_posted(second := start("/second"), 2)
        wait_until_posted(other, 2)
        stop(second)
        stage.report("last", "failed")
        wait_until_posted(third := start("/third"), 1)
        wait_until_posted(other, 3)
        stop(third, other)

    assert runs_posted_to(server, "/second") == ["held", "meanwhile"]
    assert runs_posted_to(server, "/third") == ["last"]
    assert runs_posted_to(server, "/other") == ["held", "last", "meanwhile"]


@pytest.mark.parametrize("path", ["/same", "/new"])
def test_what_a_group_of_the_last_release_held_is_posted_and_nothing_else(stage, deployment, path):
    with serving(lambda request: (200, "ok")) as server:
        stage.report("posted", "failed")
        digest = sha256(json.dumps([f"{server.url}/same", [], []]).encode()).hexdigest()[:12]
        settings = {"group.id": f"{deployment.prefix}.alerts.{digest}"}
        connection = deployment.connection
        with closing(Offsets(connection)) as offsets, closing(connection.consumer(required=settings)) as old:
            ends = offsets.ends(offsets.partitions(stage.names.notices, stage.names.control))
            old.commit(offsets=[TopicPartition(*each, end) for each, end in ends.items()], asynchronous=False)
        stage.report("held", "failed")
        wait_until_it_says(process := deployment.spawn("alerts", "--webhook", server.url + path), "Posted")
        stop(process)

    assert runs_posted_to(server, path) == ["held"]
    assert (settings["group.id"] in process.log.read_text()) == (path == "/same")


@pytest.mark.parametrize(
    ("groups", "counted"),
    [
        pytest.param({"a": (0, 10, False), "b": (11, 20, False)}, "b", id="replaced twice"),
        pytest.param({"a": (0, 10, False), "b": (0, 9, False), "c": (11, 12, True)}, "abc", id="two at once"),
        pytest.param({"a": (0, 12, False), "b": (11, 500, True)}, "b", id="a rolling update long ago"),
        pytest.param({"a": (1, 400, False), "b": (2, 500, True)}, "ab", id="side by side"),
        pytest.param({"a": (1, 5, False), "b": (2, 5, False)}, "ab", id="side by side, briefly"),
        pytest.param({"a": (0, 10, False), "b": (0, 500, False)}, "ab", id="one began at --since"),
        pytest.param({"a": (0, 10, False), "z": (11, 500, False)}, "a", id="one posts other kinds"),
    ],
)
def test_which_groups_a_new_one_starts_from(groups, counted):
    """Each has the minutes at which it took over and was last alive, and whether it runs."""
    places = [
        GroupPlace({name: 0}, Stamp("other" if name == "z" else "s", began * times.MINUTE, alive * times.MINUTE), runs)
        for name, (began, alive, runs) in groups.items()
    ]
    assert "".join(name for each in predecessors(places, "s") for name in each.offsets) == counted


def test_a_refusal_is_obeyed_and_logged_without_secrets_whatever_the_kafka_settings(stage, deployment):
    asked_at, posted = [], []

    class Limiter(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            asked_at.append(time.monotonic())
            self.send_response(200 if asked_at[1:] else 429)
            self.send_header("Retry-After", "2")
            self.end_headers()
            self.wfile.write(f"rate_limited\n\x1b{self.path} {self.headers['Authorization']}".encode())

    env = {
        "STREAMER_WEBHOOK_TOKEN": "hunter2-token",
        "STREAMER_KAFKA_GROUP_PROTOCOL": "consumer",
        "STREAMER_KAFKA_GROUP_REMOTE_ASSIGNOR": "uniform",
        "STREAMER_KAFKA_PARTITION_ASSIGNMENT_STRATEGY": "cooperative-sticky",
        "STREAMER_KAFKA_ENABLE_PARTITION_EOF": "true",
    }
    stage.report("r1", "failed", message="cannot reach postgres://ann:hunter2@db/shop")
    with HTTPServer(("127.0.0.1", 0), Limiter) as server:
        url, server.timeout = f"http://127.0.0.1:{server.server_port}/hunter2", PATIENCE_SECONDS
        process = deployment.spawn("alerts", "--webhook", url, "--since", "1h", env=env)
        for _ in range(2):
            server.handle_request()
        wait_until_it_says(process, "Posted")

    log = process.log.read_text()
    assert "answered 429 (rate_limited *** ***). Trying again in 2 s." in log
    assert asked_at[1] - asked_at[0] >= 2
    assert "hunter2" not in log + str(posted)
    assert "Kafka:" not in log


def test_retry_after_is_seconds_or_a_date():
    assert list(map(seconds_asked, ["30", "", "soon", "-1", "nan", "1e9", formatdate(0)])) == [30, 0, 0, 0, 0, 3600, 0]
    assert 100 < seconds_asked(formatdate(time.time() + 120, usegmt=True)) <= 120


def test_slack_gets_the_chosen_kinds_as_text(stage, deployment):
    notify(deployment, "missed")
    stage.report("r1", "failed", message="<!channel> & <http://x|y>")
    with serving(lambda request: (200, "ok")) as server:
        options = ("--format", "slack", "--kind", "failed", "--kind", "overdue", "--since", "1h")
        wait_until_it_says(deployment.spawn("alerts", "--webhook", server.url, *options), "Posted")

    text = "t failed: &lt;!channel&gt; &amp; &lt;http://x|y&gt;\n<http://127.0.0.1:8080/runs/r1|Open in Streamer>"
    assert bodies(server) == [{"text": text}]


def test_following_prints_what_was_and_then_what_comes(stage, deployment):
    notify(deployment, "missed")
    process = deployment.spawn("notices", "--follow", "--json")
    wait_until_it_says(process, "missed")
    stage.report("r1", "failed", message="boom")
    wait_until_it_says(process, "boom")
    process.terminate()

    assert process.wait(PATIENCE_SECONDS) == 0
    assert [json.loads(line)["kind"] for line in process.log.read_text().splitlines()] == ["missed", "failed"]


@pytest.mark.parametrize("seconds_apart", [0.01, 1, 5, 20])
def test_however_fast_alerts_come_each_is_counted_once_and_posts_are_few(seconds_apart):
    alert = Notice(kind="failed", trigger="t", at=None, partition_key=None, missing=(), message="", run_id=None)
    batcher, posts, count = AlertBatcher(), [], 300
    for step in range(count + round(60 / seconds_apart)):
        now = step * seconds_apart
        while due := batcher.due(now):
            batcher.posted(due, now)
            posts.append((now, due.counts.total() if isinstance(due, Summary) else 1))
        if step < count:
            batcher.add(alert, now)

    assert sum(size for _, size in posts) == count
    assert max(sum(start <= at < start + 60 for at, _ in posts) for start, _ in posts) <= 12
    assert (len(posts) == count) == (seconds_apart == 20)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--webhook", "hooks/hunter2"], "must be a URL"),
        (["--webhook", "http://127.0.0.1/", "--kind", "fail"], "--kind must be one of"),
        (["--webhook", "http://127.0.0.1/", "--kind", "failed", "overdue"], "--kind failed --kind overdue"),
        (["--webhook", "http://127.0.0.1/", "--web-url", "ui"], "--web-url must be a URL"),
    ],
)
def test_bad_usage(nowhere, arguments, cause):
    assert cause in streamer("--bootstrap-servers", nowhere, "alerts", *arguments, code=2).err
