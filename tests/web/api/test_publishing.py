import gzip
import json
import uuid

import pytest

from streamer.web.api.publishing import BODY_BYTES, MOST_EVENTS
from tests.support.deployment import wait_for

GZIP = {"Content-Encoding": "gzip"}


def stored_events(shop):
    return shop.messages(shop.names.events)


def lineage(event_type):
    run = {"run": {"runId": str(uuid.uuid4())}, "job": {"namespace": "jobs", "name": "load"}}
    return {"eventType": event_type, **run, "outputs": [{"namespace": "postgres://db:5432", "name": "inbox"}]}


def multiplying_batch():
    start = lineage("START") | {"outputs": [{"namespace": "db", "name": f"t{number}"} for number in range(5_000)]}
    return [start, *[start | {"eventType": "COMPLETE", "outputs": []}] * 5_000]


def test_the_broker_has_the_events_when_it_answers(server, shop):
    events = [{"asset": "inbox", "id": "first", "extra": {"rows": 3}}, {"asset": "inbox", "partition_key": "eu"}]
    answer = server.http.post("/api/v1/events", json=events).json()
    stored = [shop.connection.wire.read_event(message.value()) for message in stored_events(shop)[-2:]]
    assert [each["id"] for each in stored] == [each["id"] for each in answer["events"]]
    assert (stored[0]["id"], stored[0]["extra"], stored[1]["partition_key"]) == ("first", '{"rows":3}', "eu")


def test_a_completed_lineage_run_fires_a_trigger(server, shop):
    response = server.http.post(
        "/api/v1/lineage", content=gzip.compress(json.dumps(lineage("COMPLETE")).encode()), headers=GZIP
    )
    [event] = response.json()["events"]
    run = wait_for(lambda: next((run for run in shop.runs() if run.events[-1].id == event["id"]), None))
    assert (run.trigger, run.events[-1].source) == ("posted", "openlineage:load")


@pytest.mark.parametrize(
    ("event_type", "notes"), [("START", []), ("FAIL", ["Skipped the job load: it reported FAIL."])]
)
def test_other_lineage_events_are_accepted_and_passed_over(server, event_type, notes):
    assert server.http.post("/api/v1/lineage", json=lineage(event_type)).json() == {"events": [], "notes": notes}


REFUSED = {
    "not JSON": ("events", b"{", {}, 400, "not valid JSON"),
    "not UTF-8": ("events", b'"\xff"', {}, 400, "not valid JSON"),
    "not an event": ("events", b"7", {}, 400, "must be an event"),
    "one of two": ("events", b'[{"asset": "inbox"}, {"aset": "x"}]', {}, 400, "event 2: an event has no field 'aset'"),
    "seconds": ("events", b'{"asset": "inbox", "time": 1777000000}', {}, 400, "looks like seconds or milliseconds"),
    "milliseconds": ("events", b'{"asset": "inbox", "time": 1777000000000}', {}, 400, "write an ISO 8601 time"),
    "not a number": ("events", b'{"asset": "inbox", "extra": {"x": NaN}}', {}, 400, "extra cannot be written"),
    "a surrogate": ("events", b'{"asset": "\\ud800"}', {}, 400, "lone surrogate"),
    "too deep": ("events", b"[" * 100_000, {}, 400, "nested too deeply"),
    "too large": ("events", b" " * (BODY_BYTES + 1), {}, 413, "The body is over the limit"),
    "too many": ("events", json.dumps([{"asset": "inbox"}] * (MOST_EVENTS + 1)), {}, 413, "the limit is 10,000"),
    "too large unpacked": ("lineage", gzip.compress(b" " * (BODY_BYTES + 1)), GZIP, 413, "The unpacked body is over"),
    "not gzip": ("lineage", b"{}", GZIP, 400, "not valid gzip"),
    "cut short": ("lineage", gzip.compress(b"{}")[:-5], GZIP, 400, "not valid gzip"),
    "another encoding": ("lineage", b"{}", {"Content-Encoding": "br"}, 415, "must be gzip"),
    "not lineage": ("lineage", b"{}", {}, 400, "runId"),
    "not a batch": ("lineage/batch", b"{}", {}, 400, "must be a list"),
    "one of a batch": ("lineage/batch", json.dumps([lineage("COMPLETE"), {}]), {}, 400, "event 2: an OpenLineage"),
    "too long a batch": ("lineage/batch", json.dumps([{}] * (MOST_EVENTS + 1)), {}, 413, "the limit is 10,000"),
    "a batch that multiplies": ("lineage/batch", json.dumps(multiplying_batch()), {}, 413, "over 10,000 events"),
    "not a flag": ("lineage?running=often", b"{}", {}, 400, "running: "),
}


@pytest.mark.parametrize(("path", "body", "headers", "status", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_bad_body_names_its_cause_and_nothing_is_sent(server, shop, path, body, headers, status, cause):
    before = len(stored_events(shop))
    response = server.http.post(f"/api/v1/{path}", content=body, headers=headers)
    assert response.status_code == status
    assert cause in response.json()["error"]
    assert len(stored_events(shop)) == before


def test_the_limit_holds_for_a_body_of_unstated_length(server):
    chunks = (b" " * (BODY_BYTES // 4) for _ in range(5))
    assert server.http.post("/api/v1/events", content=chunks).status_code == 413
