import gc
import socket
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from streamer.engine.router import Router
from streamer.engine.shard import Shard
from streamer.errors import StreamerError
from streamer.kafka import reading, transactions
from streamer.local.broker import LocalKafka
from streamer.local.ports import free_ports
from streamer.worker import metrics as metrics_module
from streamer.worker import probes
from streamer.worker.metrics import HUNG_SECONDS, STUCK_SECONDS, Metrics
from streamer.worker.service import run_worker
from streamer.worker.worker import Worker
from tests.deploy.scraping import get, metrics_port, total, wait_for_total, wait_until_ready
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for

DEFINITIONS = {"assets": ["sales"], "triggers": {"report": {"when": "sales"}}}


@contextmanager
def worker_in_this_process(deployment):
    metrics, stop = Metrics(), threading.Event()
    thread = threading.Thread(target=Worker(deployment.connection, "one", stop, metrics).run)
    with probes.serving(metrics, "127.0.0.1", 0) as port:
        thread.start()
        try:
            yield port
        finally:
            stop.set()
            thread.join()


@contextmanager
def service_in_this_process(deployment):
    (port,), stop, thresholds = free_ports(1), threading.Event(), gc.get_threshold()
    thread = threading.Thread(target=run_worker, args=(deployment.connection, stop), kwargs={"port": port})
    thread.start()
    try:
        wait_until_ready(port, "/healthz")
        yield port
    finally:
        stop.set()
        thread.join()
        gc.set_threshold(*thresholds)


def skip_ahead(monkeypatch, seconds):
    monkeypatch.setattr(metrics_module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + seconds))


def stays_alive_but_stalls(port, monkeypatch):
    """Moves the worker's clock on by five minutes, and waits for its loops to come round."""
    skip_ahead(monkeypatch, metrics_module.time.monotonic() - time.monotonic() + 300)
    wait_until_ready(port, "/healthz")
    return (get(port, "/readyz")[0], total(port, "streamer_stalled")) == (503, 1)


def test_a_worker_without_topics_is_healthy_but_not_ready(deployment):
    worker = deployment.worker()
    port = metrics_port(worker)
    wait_for(lambda: "Waiting for `streamer apply`" in worker.log.read_text())
    assert (get(port, "/healthz")[0], get(port, "/readyz")[0]) == (200, 503)

    deployment.apply(DEFINITIONS)
    wait_until_ready(port)
    assert total(port, "streamer_owned_shards") == deployment.shards


def test_a_worker_is_not_ready_while_it_restores(deployment):
    deployment.apply(DEFINITIONS)
    # A restore cannot read past a transaction that is still open.
    writer = deployment.connection.producer(required={"transactional.id": deployment.prefix})
    writer.init_transactions(PATIENCE_SECONDS)
    writer.begin_transaction()
    writer.produce(deployment.names.conditions, b"never committed", "key", 1)
    writer.flush(PATIENCE_SECONDS)

    port = metrics_port(deployment.worker())
    wait_for(lambda: total(port, "streamer_restore_remaining_records"), "the restore")
    assert total(port, "streamer_restoring_shards") == deployment.shards
    assert (get(port, "/healthz")[0], get(port, "/readyz")[0]) == (200, 503)

    writer.abort_transaction(PATIENCE_SECONDS)
    wait_until_ready(port)
    wait_for_total(port, 0, "streamer_restoring_shards")
    assert total(port, "streamer_restore_remaining_records") == 0


@pytest.mark.parametrize(("stage", "owner", "method"), [("evaluate", Shard, "feed"), ("route", Router, "flush")])
def test_a_hung_stage_fails_readiness_and_then_liveness_until_it_moves_again(
    deployment, monkeypatch, stage, owner, method
):
    original, stuck, released = getattr(owner, method), threading.Event(), threading.Event()

    def hang(*arguments, **options):
        stuck.set()
        released.wait()
        return original(*arguments, **options)

    deployment.apply(DEFINITIONS)
    deployment.publish("sales")
    with worker_in_this_process(deployment) as port:
        deployment.runs(1)
        wait_until_ready(port)
        monkeypatch.setattr(owner, method, hang)
        try:
            assert stuck.wait(PATIENCE_SECONDS)
            skip_ahead(monkeypatch, STUCK_SECONDS + 1)
            wait_for(lambda: f"{stage} has been stuck" in get(port, "/readyz")[1], f"{stage} to be named")
            assert (get(port, "/healthz")[0], get(port, "/readyz")[0]) == (200, 503)
            skip_ahead(monkeypatch, HUNG_SECONDS + 1)
            wait_for(lambda: f"{stage} has hung" in get(port, "/healthz")[1], f"{stage} to be named")
            assert (get(port, "/healthz")[0], get(port, "/readyz")[0], get(port, "/metrics")[0]) == (503, 503, 200)
        finally:
            released.set()
        wait_until_ready(port, "/healthz")


def test_an_owner_without_a_router_is_alive_and_shows_its_stall(deployment, monkeypatch, caplog):
    deployment.apply(DEFINITIONS)
    tend_routing = Worker._tend_routing
    monkeypatch.setattr(Worker, "_tend_routing", lambda *arguments: None)
    with service_in_this_process(deployment) as port:
        wait_for_total(port, deployment.shards, "streamer_owned_shards")
        wait_for(lambda: stays_alive_but_stalls(port, monkeypatch), "the stall")
        assert "shard 1 has been stuck" in get(port, "/readyz")[1]
        wait_for(lambda: "shard 0, shard 1, shard 2. Check" in caplog.text, "the warning")

        monkeypatch.setattr(Worker, "_tend_routing", tend_routing)
        wait_until_ready(port)
        assert total(port, "streamer_stalled") == 0


@pytest.mark.thorough
def test_workers_wait_out_an_outage_even_one_that_starts_in_it(kafka_installed, tmp_path, monkeypatch):
    monkeypatch.setattr(transactions, "_CALL_SECONDS", 3)  # An attempt fails sooner than usual.
    monkeypatch.setattr(reading, "_REQUEST_SECONDS", 3)
    with LocalKafka(tmp_path / "kafka") as kafka, closing(Deployment(kafka.bootstrap_servers, tmp_path)) as deployment:
        deployment.apply(DEFINITIONS)
        with service_in_this_process(deployment) as port:
            deployment.publish("sales", id="before")
            deployment.runs(1)
            kafka.kill()
            late = deployment.worker(name="late")
            late_port = metrics_port(late)
            wait_for(lambda: "Cannot reach Kafka" in late.log.read_text(), "the late worker to complain")
            assert (get(late_port, "/healthz")[0], get(late_port, "/readyz")[0]) == (200, 503)
            wait_for(lambda: stays_alive_but_stalls(port, monkeypatch), "the stall")
            assert "has been stuck" in get(port, "/readyz")[1]

            kafka.start()
            deployment.publish("sales", id="after")
            assert [run.events[0].id for run in deployment.runs(2)] == ["before", "after"]
            wait_until_ready(late_port)
            wait_until_ready(port)


def test_a_stage_that_has_stopped_on_purpose_is_not_stuck(monkeypatch):
    metrics = Metrics()
    metrics.pulse("route")
    monkeypatch.setattr(metrics_module, "STUCK_SECONDS", -1)
    assert metrics.stuck_stages() == ["route"]
    metrics.retire("route")
    assert metrics.stuck_stages() == []


def test_an_unknown_path_lists_the_known_ones():
    with probes.serving(Metrics(), "127.0.0.1", 0) as port:
        assert get(port, "/") == (404, "Try /metrics, /healthz or /readyz.\n")
        assert get(port, "/healthz?verbose") == (200, "ok\n")


def test_a_busy_port_is_passed_over_unless_it_was_asked_for(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        busy = occupant.getsockname()[1]
        monkeypatch.setattr(probes, "DEFAULT_PORT", busy)
        with probes.serving(Metrics(), "127.0.0.1", None) as port:
            assert port > busy
        with pytest.raises(StreamerError, match=f":{busy}: Address"), probes.serving(Metrics(), "127.0.0.1", busy):
            pass
