"""An asset's page shows the ledger, and marks an event only with what a trigger decided."""

import re
from contextlib import closing
from urllib.parse import urlencode

import pytest

from streamer.kafka.dead_letters import dead_letter
from streamer.kafka.transactions import Transactor
from tests.support.deployment import Deployment, wait_for
from tests.web.forms import preview
from tests.web.works import OPERATOR_TOKEN, Works, signed_in

DAYS = [f"2026-04-0{day}" for day in range(1, 8)]
DAILY = {"partition_by": "start_of_day"}
DEFINITIONS = {
    "assets": {
        **dict.fromkeys(["orders", "clean", "sums", "sieved", "fixed", "shops", "late", "shown"]),
        "files": {"match": "s3://lake/in/*"},
    },
    "triggers": {
        "load": {"when": "orders", **DAILY, "outlets": ["clean"]},
        "summed": {"when": "sums", "inputs": {"sums": {"changed": "checksum"}}},
        "sieve": {"when": "sieved", "inputs": {"sieved": {"where": {"ok": True}}}},
        "fixing": {"when": "fixed", **DAILY},
        "showing": {"when": "shown", **DAILY},
        "filed": {"when": "files"},
    },
}


@pytest.fixture(scope="module")
def works(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("asset"))) as deployment:
        yield Works(deployment, DEFINITIONS)


@pytest.fixture(scope="module")
def act(works):
    browser = signed_in(works.server, OPERATOR_TOKEN)

    def act(action, **fields):
        answer = preview(browser, action, **fields).confirm(by="ann", reason="a bad export")
        assert answer.status == 200, answer.text

    return act


def calendar(works, asset):
    tags = works.server.page(f"/asset?name={asset}").tags
    labels = dict(
        each["aria-label"].split(": ") for tag, each in tags if "square" in each.get("class", "") and tag == "a"
    )
    return [labels.get(day) for day in DAYS]


def expect_marks(works, asset, *expected):
    """Oldest first."""

    def marks():
        verdicts = works.server.column("/asset/events", "ignored", name=asset)
        return [" ".join(each["reason"] for each in event) for event in reversed(verdicts)]

    wait_for(lambda: marks() == list(expected), f"the marks {expected}")


def test_the_calendar_follows_the_ledger_through_each_action(works, act):
    works.publish("orders", *DAYS[:2])
    done, failed = sorted(works.runs("load", 2), key=lambda run: run.partition_key)
    works.publish("clean", done.partition_key)
    works.report(done, "succeeded")
    works.report(failed, "failed")
    act("mark", asset="orders", partition_key=DAYS[2])
    act("skip", asset="orders", partition_key=DAYS[3])
    act("complete", asset="orders", through=DAYS[5])
    works.shows("/asset?name=orders", "Complete through")
    assert calendar(works, "orders")[2:6] == ["present", "skipped", "complete, with no data", "nothing came"]
    assert f"/runs/{failed.run_id}" in works.shows(f"/asset?name=clean&q={DAYS[1]}", "may have spoilt it").links

    act("retract", asset="orders", partition_key=DAYS[0])
    assert (calendar(works, "orders")[:2], calendar(works, "clean")[:2]) == (
        ["retracted", "present"],
        ["present", "in doubt"],
    )
    text = works.server.page(f"/asset?name=orders&partition_key={DAYS[0]}").text
    assert "by ann: a bad export" in text and f"{DAYS[0]} retracted" in text.partition("Event time")[2]

    act("mark", asset="orders", partition_key=DAYS[0])
    act("retract", asset="orders", partition_key=DAYS[0], downstream="on")
    for asset, relation in (("clean", "Makes it"), ("orders", "Reads it")):
        place = urlencode({"name": asset, "partition_key": DAYS[1]})
        assert f"/asset/clear?{place}" in works.server.page(f"/asset?{place}").links
        choice = works.shows(f"/asset/clear?{place}", f"{relation} load {DAYS[1]} failed")
        assert f"/do/clear?trigger=load&partition_key={DAYS[1]}" in choice.links
    act("clear", trigger="load", partition_key=DAYS[1])
    wait_for(lambda: calendar(works, "clean")[:2] == ["retracted", "nothing came"])


def test_only_a_wide_screen_with_a_pointer_is_told_to_shift_click(works):
    works.publish("shown", DAYS[6])
    path = f"/triggers/showing?partition_key={DAYS[6]}"
    page = works.shows(path, "Backfill from this one")
    assert f"/do/backfill?trigger=showing&from_partition={DAYS[6]}&to_partition={DAYS[6]}" in page.links
    assert re.findall(r'class="([^"]*)">[^<]*Shift-click', works.server.http.get(path).text) == ["muted with-keyboard"]
    style = works.server.http.get("/static/pictures.css").text
    assert re.search(r"@media \(hover: none\), \(max-width.*\.with-keyboard { display: none", style)


def test_keys_with_no_time_are_listed_and_one_that_ends_in_a_space_is_kept(works, act):
    works.publish("shops", "north", "north ")
    works.shows("/asset?name=shops", "2 present")
    act("retract", asset="shops", partition_key="north ")
    assert "north retracted northpresent" in works.server.page("/asset?name=shops").text


def test_each_of_several_equal_checksums_is_marked(works):
    works.publish("sums", None, None, None, None, extra={"checksum": "a"})
    expect_marks(works, "sums", "", "unchanged", "unchanged", "unchanged")


def test_an_id_that_is_sent_again_is_a_repeat_only_if_the_trigger_said_so(works):
    for ok in (False, True, True):
        works.publish("sieved", id="same", extra={"ok": ok})
    expect_marks(works, "sieved", "filtered", "", "duplicate")

    works.publish("fixed", DAYS[0], id="same")
    works.steering.retract("fixed", DAYS[0])
    works.publish("fixed", DAYS[0], DAYS[0], id="same")
    expect_marks(works, "fixed", "", "", "duplicate")


@pytest.mark.thorough
def test_a_replayed_dead_letter_that_counts_has_no_mark(works):
    deployment = works.deployment
    works.publish("late", id="again")
    works.shows("/asset?name=late", "again")
    [message] = [each for each in deployment.messages(deployment.names.events) if b"again" in each.value()]
    with closing(Transactor(deployment.connection, f"{deployment.prefix}.test")) as transactor:
        transactor.open()
        transactor.commit([dead_letter(deployment.names, message.value(), "it was set aside", trigger="waiter")])
    deployment.apply({"project": "more", "assets": ["late"], "triggers": {"waiter": {"when": "late"}}})

    assert works.steering.replay(everything=True)["ok"]
    works.runs("waiter", 1)
    works.shows("/triggers/waiter", "latest run")
    expect_marks(works, "late", "", "")


def test_an_event_of_a_match_leads_to_its_own_events(works):
    for name in ("a.csv", "a.csv", "b.csv"):
        works.publish(f"s3://lake/in/{name}", id="one")
    expect_marks(works, "files", "", "duplicate", "")
    link = f"/asset?{urlencode({'name': 's3://lake/in/a.csv'})}"
    assert link in works.server.page("/asset?name=files").links
    text = works.server.page(link).text
    assert "is one of the assets that this one matches" in text and "b.csv" not in text
