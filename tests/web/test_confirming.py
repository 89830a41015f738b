"""A confirmation does what its preview showed, or shows a new one. Worker, runner and servers are processes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streamer import Steering, times
from streamer.query.backfills import backfill_progress
from streamer.query.runs import RunIndex
from streamer.query.view import View
from tests.support.deployment import Deployment, wait_for
from tests.web.forms import preview
from tests.web.server import Server
from tests.web.works import OPERATOR_TOKEN, Works, signed_in

DAYS = [f"2026-04-{day:02}" for day in range(1, 15)]
DAILY = {"partition_by": "start_of_day"}
REGIONS = {"partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]}}
PLAIN = ("failing", "shared", "held", "busy")
CHANGED = "Nothing was done, because things have changed"
DEFINITIONS = {
    "assets": [*(f"for_{name}" for name in PLAIN), "sales", "orders", "made", "never"],
    "triggers": {
        **{name: {"when": f"for_{name}", **DAILY} for name in PLAIN},
        **{name: {"manual": True, **DAILY, "max_active_runs": 1} for name in ("slow", "paced", "resting")},
        "worked": {"manual": True, **DAILY, "max_active_runs": 1, "outlets": ["made"], "job": {"command": ["true"]}},
        "regional": {"when": "sales & never", **REGIONS},
        "by_day": {"when": "orders & never", **DAILY},
        "by_month": {"when": "orders", "partition_by": "start_of_month"},
        "any_order": {"when": "orders"},
        "latest_order": {"when": "orders & never", "inputs": {"orders": {"latest": True}}},
    },
}


@pytest.fixture(scope="module")
def works(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("confirming"))) as deployment:
        yield Works(deployment, DEFINITIONS)


@pytest.fixture(scope="module")
def browser(works):
    return signed_in(works.server, OPERATOR_TOKEN)


@pytest.fixture(scope="module")
def elsewhere(works):
    """A browser that reaches another server."""
    server = Server(works.deployment, "--operator-token-file", works.deployment.folder / "operator")
    return signed_in(server.wait_until("live"), OPERATOR_TOKEN)


def fail(works, trigger, *days):
    works.publish(f"for_{trigger}", *days)
    runs = [run for run in works.deployment.runs_of(trigger) if run.partition_key in days]
    for run in runs:
        works.report(run, "failed")
    works.deployment.settle()
    return runs


def reruns(works, trigger):
    return [run.partition_key for run in works.deployment.runs_of(trigger) if run.rerun_of]


def test_more_failures_make_a_new_preview_which_any_server_carries_out_once(works, browser, elsewhere):
    fail(works, "failing", DAYS[0])
    shown = preview(browser, "rerun-failed", trigger="failing")
    fail(works, "failing", *DAYS[1:3])

    again = shown.confirm(elsewhere, reason="the disk")

    assert (again.status, again.text.count("Would rerun"), again.form["reason"]) == (409, 3, "the disk")
    assert CHANGED in again.text and reruns(works, "failing") == []
    assert again.confirm(browser).text.count("Fired") == 3
    repeat = again.confirm(elsewhere)
    assert (repeat.status, "confirmed before" in repeat.text) == (200, True)
    assert reruns(works, "failing") == DAYS[:3]


def test_a_post_without_a_preview_gets_one(works, browser):
    response = browser.post("/do/fire", data={"trigger": "any_order", "previewed": "-"})
    assert (response.status_code, "Would fire" in response.text) == (409, True)
    assert not [run for run in works.deployment.runs_of("any_order") if run.reason == "manual"]


def test_a_rerun_that_somebody_else_has_made_is_pointed_out(works, browser):
    [run] = fail(works, "shared", DAYS[0])
    one, all_failed = preview(browser, "rerun", run_id=run.run_id), preview(browser, "rerun-failed", trigger="shared")
    works.steering.rerun(run.run_id)
    assert "is already being repaired" in one.confirm().text
    works.report(works.runs("shared", 2)[1], "succeeded")

    assert f"{run.run_id} is already repaired: its rerun" in one.confirm().text
    assert "already repaired" in all_failed.confirm().text
    assert reruns(works, "shared") == DAYS[:1]


@pytest.mark.thorough
def test_two_people_who_confirm_at_one_moment_repair_a_partition_once(works, browser, elsewhere):
    [run] = fail(works, "shared", DAYS[1])
    previews = [preview(each, "rerun", run_id=run.run_id) for each in (browser, elsewhere)]
    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(lambda each: each.confirm().status, previews)) == [200, 409]
    assert reruns(works, "shared").count(DAYS[1]) == 1


def test_what_is_queued_is_shown_cancelled_and_listed_before_it_is_discarded(works, browser):
    first, second, third = fail(works, "held", *DAYS[:3])
    works.steering.pause("held")
    works.steering.rerun(first.run_id, second.run_id, third.run_id)
    cancel = f"/do/cancel-rerun?run_id={first.run_id}"
    assert cancel in works.shows("/triggers/held", "Queued reruns").links
    assert cancel in works.server.page(f"/runs/{first.run_id}").links
    assert "Cancelled the queued rerun" in preview(browser, "cancel-rerun", run_id=first.run_id).confirm().text
    assert f"a rerun of {second.run_id} [{DAYS[1]}], by a test" in works.deployment.cli("explain", "held").stdout
    works.deployment.cli("runs", "cancel-rerun", second.run_id)
    assert "No rerun of" in works.deployment.cli("runs", "cancel-rerun", second.run_id, code=1).stderr

    shown = preview(browser, "resume", trigger="held", drop="on")
    started = works.steering.backfill("held", from_partition=DAYS[5], to_partition=DAYS[7])
    again = shown.confirm()

    assert started["outcomes"][0]["status"] == "done" and CHANGED in again.text
    assert f"cancel the backfills that held has queued: {DAYS[5]} to {DAYS[7]} (3 to go, by a test)" in again.text
    assert f"1 queued run of held that somebody had asked for: a rerun of {third.run_id}" in again.text
    assert "go on with 1 queued run" in preview(browser, "resume", trigger="held").text
    assert again.confirm().status == 200
    assert len(works.deployment.runs_of("held")) == 3


def test_more_events_may_be_accepted_in_advance_but_no_other_change(works, browser):
    works.steering.pause("busy")
    first = preview(browser, "resume", trigger="busy")
    works.publish("for_busy", DAYS[0])
    works.deployment.settle()
    second = first.confirm()
    assert "Go ahead even if" in second.text

    works.steering.backfill("busy", DAYS[5])
    third = second.confirm(accepts_events="on")
    assert CHANGED in third.text and "go on with the backfills" in third.text

    works.publish("for_busy", DAYS[1])
    works.deployment.settle()
    assert "Resumed busy" in third.confirm(accepts_events="on").text and len(works.runs("busy", 3)) == 3


def test_a_backfill_is_not_over_for_a_state_that_is_older_than_it(works):
    connection = works.deployment.connection
    with View(connection) as earlier, RunIndex(connection) as runs:
        [started] = works.steering.backfill("paced", *DAYS[:3])["outcomes"]
        works.runs("paced", 1)

        def progress():
            runs.refresh()
            return [each for each in backfill_progress(runs, earlier, [], only=started["request_id"]) if each["fired"]]

        assert [(each["state"], each["dropped"]) for each in wait_for(progress)] == [("firing", 0)]


def test_a_held_backfill_leads_to_its_page_which_counts_what_was_cancelled(works, browser):
    progress = preview(browser, "backfill", trigger="slow", from_partition=DAYS[0], to_partition=DAYS[-1]).confirm()
    assert progress.path.startswith("/backfills/") and f"{DAYS[0]} to {DAYS[-1]}" in progress.text
    cancelling = preview(browser, "cancel-backfill", id=progress.path.rpartition("/")[2])
    for count in range(1, 7):
        works.report(works.runs("slow", count)[-1], "succeeded")
    works.runs("slow", 7)

    assert "Cancelled 1 pending run" in cancelling.confirm().text
    assert "cancelled slow" in works.shows(progress.path, "6 done, 8 cancelled").text
    assert cancelling.confirm().status == 200


def test_a_backfill_is_paused_with_its_trigger_and_can_be_cancelled_meanwhile(works, browser):
    works.steering.pause("resting")
    progress = preview(browser, "backfill", trigger="resting", from_partition=DAYS[0], to_partition=DAYS[2]).confirm()
    works.shows(progress.path, "paused resting")
    assert [each["state"] for each in works.deployment.json("triggers", "backfills", "resting")] == ["paused"]

    preview(browser, "cancel-backfill", id=progress.path.rpartition("/")[2]).confirm()
    works.steering.resume("resting")

    assert "cancelled resting" in works.shows(progress.path, "3 cancelled").text
    assert works.deployment.runs_of("resting") == []


def test_a_runner_finishes_a_backfill_of_which_one_run_was_cancelled(works, browser):
    span = ("--from-partition", DAYS[0], "--to-partition", DAYS[2])
    [started] = works.deployment.json("triggers", "backfill", "worked", *span)
    assert started["message"] == f"Started the backfill {started['request_id']} of worked, for 3 partitions."
    cancelling = preview(browser, "cancel", run_id=works.runs("worked", 1)[0].run_id)
    assert [cancelling.confirm().status for _ in range(2)] == [200, 200]

    works.deployment.spawn("run", works.deployment.folder / "definitions.yaml")

    works.shows(f"/backfills/{started['request_id']}", "finished worked")
    assert "2 done, 1 cancelled" in works.server.page("/backfills?trigger=worked").text
    works.shows("/asset?name=made", "2 present")


@pytest.mark.parametrize(("action", "subject"), [("backfill", {"trigger": "slow"}), ("mark", {"asset": "orders"})])
def test_a_range_that_ends_in_the_future_is_warned_of(browser, action, subject):
    year = int(times.iso(times.now())[:4]) + 2
    shown = preview(browser, action, **subject, from_partition=DAYS[0], to_partition=f"{year}-04-01")
    assert f"to {year}-04-01, are in the future" in shown.text
    assert "future" not in preview(browser, action, **subject, from_partition=DAYS[0], to_partition=DAYS[1]).text


def test_a_range_over_regions_is_one_backfill_for_those_that_are_drawn(works, browser):
    works.publish("sales", *(f"{region}|{DAYS[0]}" for region in ("asia", "eu", "us")))
    works.deployment.settle()
    days = preview(browser, "backfill", trigger="regional", from_partition=DAYS[0], to_partition=DAYS[1])
    assert "Would backfill 6 partitions of regional, for asia, eu, us." in days.text

    corners = {"from_partition": f"us|{DAYS[0]}", "to_partition": f"eu|{DAYS[1]}"}
    assert ", for eu, us" in preview(browser, "backfill", trigger="regional", **corners).confirm().text

    runs = works.runs("regional", 4)
    assert {run.partition_key for run in runs} == {f"{region}|{day}" for region in ("eu", "us") for day in DAYS[:2]}
    assert len({run.request_id for run in runs}) == 1


def test_a_mistyped_key_is_not_retracted(works, browser):
    works.publish("orders", *DAYS[9:12])
    for typo in ("2026-04-1", "2026-04-21"):
        shown = preview(browser, "retract", asset="orders", partition_key=typo)
        assert "The nearest keys are" in shown.text and DAYS[10] in shown.text and not shown.form, typo
        assert not works.steering.retract("orders", typo)["ok"]
    assert (
        f"Would retract orders [{DAYS[10]}]"
        in preview(browser, "retract", asset="orders", partition_key=f"{DAYS[10]} ").text
    )


def test_a_double_click_replays_once(works, browser, elsewhere):
    works.deployment.produce(works.deployment.names.events, b"junk")
    [id] = wait_for(lambda: works.server.column("/dead-letters", "id"))
    shown, other = preview(browser, "replay", id=id), preview(browser, "replay", id=id)
    with ThreadPoolExecutor() as pool:
        answers = [*pool.map(shown.confirm, (browser, elsewhere)), shown.confirm()]

    assert all(each.status == 200 and f"Sent the dead letter {id}" in each.text for each in answers)
    assert "replayed already" in other.confirm().text
    assert [each.value() for each in works.deployment.messages(works.deployment.names.events)].count(b"junk") == 2


@pytest.mark.parametrize(
    ("action", "fields", "shown"),
    [
        ("backfill", {"trigger": "slow", "from_partition": DAYS[0]}, "needs both “From” and “To”"),
        ("backfill", {"trigger": "slow", "to_partition": DAYS[0], "partition_key": "k"}, "either one partition or"),
        ("backfill", {"trigger": "slow", "from_partition": f" {DAYS[0]}", "to_partition": f"{DAYS[1]} "}, "2 part"),
        ("fire", {"trigger": "slow", "logical_date": "soon"}, "“Logical date”"),
        ("fire", {"trigger": "slow"}, "See “Partition”"),
        ("rerun-failed", {"since": "soon"}, "“Since"),
        ("mark-done", {"trigger": "slow"}, "with “Partition”"),
        ("retract", {"asset": "orders"}, "Without “Partition”"),
        ("mark", {"asset": "orders"}, "without “Partition”"),
    ],
)
def test_a_form_speaks_of_its_own_fields(browser, action, fields, shown):
    text = preview(browser, action, **fields).text
    assert shown in text and "--" not in text


@pytest.mark.thorough
def test_with_no_worker_changes_are_queued_once_and_previews_know_of_them(deployment):
    ticking = {"schedule": {"kind": "cron", "cron": "0 0 1 1 *", "start_date": "2020-01-01", "catchup": True}}
    triggers = {"failing": DEFINITIONS["triggers"]["failing"], "ticking": ticking | {"max_active_runs": 1}}
    works = Works(deployment, {"assets": ["for_failing", "a"], "triggers": triggers})
    browser = signed_in(works.server, OPERATOR_TOKEN)
    first, second = fail(works, "failing", *DAYS[:2])
    works.steering.pause("ticking")
    works.workers[0].terminate()
    works.workers[0].wait()
    hasty = Steering.over(deployment.connection, by="ann", wait=0)
    hasty.pause("failing")
    hasty.rerun(first.run_id)

    assert "is queued already" in preview(browser, "rerun", run_id=first.run_id).text
    assert f"a rerun of {first.run_id} by ann" in preview(browser, "resume", trigger="failing", drop="on").text
    assert "overdue ticks of ticking, 202" in preview(browser, "resume", trigger="ticking").text
    previews = [
        preview(browser, "cancel-rerun", run_id=first.run_id),
        *[preview(browser, "rerun", run_id=second.run_id)] * 2,
        preview(browser, "mark", asset="a", from_partition="2020-01-01", to_partition="2023-01-01"),
        preview(browser, "backfill", trigger="failing", partition_key=DAYS[5]),
    ]
    with ThreadPoolExecutor(len(previews)) as pool:
        *queued, backfill = pool.map(lambda each: each.confirm(), previews)
    assert all(each.status == 200 and "is queued, and will be carried out" in each.text for each in queued)
    assert "starts when a worker takes it" in backfill.text

    hasty.resume("failing")
    deployment.worker(name="next")
    assert [run.partition_key for run in works.runs("failing", 4)[2:]] == [DAYS[1], DAYS[5]]
    works.shows("/asset?name=a", "1,097 present")
    assert len(deployment.runs_of("failing")) == 4
