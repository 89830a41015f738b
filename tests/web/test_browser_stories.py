"""An operator's work in headless Chromium."""

from contextlib import closing

import pytest

from streamer.local.broker import LocalKafka
from tests.support.deployment import Deployment
from tests.web.proxy import tls_proxy
from tests.web.server import TOKEN
from tests.web.works import OPERATOR_TOKEN, Works, signed_in

DAILY = {"when": "orders", "partition_by": "start_of_day"}
DEFINITIONS = {"assets": ["orders"], "triggers": {"load": DAILY}}


def sign_in(page, label, token):
    page.get_by_label(label, exact=True).fill(token)
    page.keyboard.press("Enter")


@pytest.mark.extended
def test_behind_a_tls_proxy_a_failure_is_repaired_and_a_gap_backfilled(page, deployment, tmp_path):
    works = Works(deployment, DEFINITIONS, TOKEN)
    works.publish("orders", "2026-04-20", "2026-04-24")
    failed, other = sorted(works.runs("load", 2), key=lambda run: run.partition_key)
    works.report(failed, "failed", message="no such table")
    works.report(other, "succeeded")
    works.shows("/", "no such table")
    with tls_proxy([works.server.url], tmp_path) as url:
        page.goto(url)
        sign_in(page, "Token", TOKEN)
        page.get_by_role("link", name="load").first.click()
        page.get_by_label("2026-04-20: failed").wait_for()
        page.get_by_role("link", name="Rerun…").click()
        sign_in(page, "Operator token", OPERATOR_TOKEN)
        page.get_by_text("Would rerun load [2026-04-20]").wait_for()
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True, True]
        page.get_by_role("button", name="Rerun").click()
        works.report(works.runs("load", 3)[2], "succeeded")
        page.get_by_role("link", name="Open load").click()
        page.get_by_label("2026-04-20: succeeded").wait_for()

        page.get_by_label("2026-04-23: nothing came").click()
        page.locator("h2", has_text="2026-04-23").first.wait_for()
        page.wait_for_load_state()
        page.get_by_label("2026-04-21: nothing came").click(modifiers=["Shift"])
        page.get_by_text("Would backfill 3 partitions").wait_for()
        page.get_by_role("button", name="Backfill").click()
        page.get_by_text("0 of 3 finished").wait_for()
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Token").wait_for()


@pytest.mark.extended
def test_a_range_of_regions_is_chosen_by_shift_click_and_on_a_phone_by_a_link(page, deployment):
    regional = {"when": "orders & never", "partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]}}
    works = Works(deployment, {"assets": ["orders", "never"], "triggers": {"load": regional}})
    works.publish("orders", *(f"{region}|2026-04-2{day}" for region in ("asia", "eu", "us") for day in (0, 4)))
    works.shows("/triggers/load", "All 6")
    page.goto(f"{works.server.url}/do/pause?trigger=load")
    sign_in(page, "Operator token", OPERATOR_TOKEN)
    page.get_by_text("Would pause").wait_for()
    chosen = f"{works.server.url}/triggers/load?partition_key=eu|2026-04-23"

    for other, expected in (
        ("us|2026-04-21: nothing came", "6 partitions of load, for eu, us"),
        ("2026-04-22: nothing came", "6 partitions of load, for asia, eu, us"),
    ):
        page.goto(chosen)
        assert page.get_by_text("Shift-click").is_visible()
        page.get_by_label(other, exact=True).click(modifiers=["Shift"])
        page.get_by_text(f"Would backfill {expected}").wait_for()

    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(chosen)
    assert not page.get_by_text("Shift-click").is_visible()
    page.get_by_role("link", name="Backfill from this one").click()
    page.get_by_label("To", exact=True).fill("eu|2026-04-24 ")
    page.get_by_role("button", name="Preview").click()
    page.get_by_text("Would backfill 2 partitions of load, for eu").wait_for()
    page.get_by_role("button", name="Backfill").dblclick()
    page.get_by_text("2 pending", exact=True).wait_for()
    assert len(deployment.runs_of("load")) == 2


@pytest.mark.thorough
def test_a_page_follows_several_workers_and_the_loss_of_one(page, deployment):
    names = [f"load_{number}" for number in range(9)]
    works = Works(deployment, {"assets": ["orders"], "triggers": dict.fromkeys(names, DAILY)}, workers=2)
    page.goto(f"{works.server.url}/triggers")
    for count, day in enumerate(("2026-04-20", "2026-04-21"), 1):
        works.publish("orders", day)
        page.locator(f"td[data-label=Runs]:text-is('{count}')").nth(len(names) - 1).wait_for()
        works.workers[0].kill()
    page.locator("#freshness.live").wait_for()


@pytest.mark.thorough
def test_an_outage_leaves_the_last_known_state(page, kafka_installed, tmp_path):
    with LocalKafka(tmp_path / "kafka") as kafka, closing(Deployment(kafka.bootstrap_servers, tmp_path)) as deployment:
        works = Works(deployment, DEFINITIONS)
        works.publish("orders", "2026-04-20")
        [run] = works.runs("load", 1)
        page.goto(f"{works.server.url}/triggers/load")
        page.get_by_label("2026-04-20: pending").wait_for()
        kafka.kill()
        page.get_by_text("This is the last known state, as of").wait_for()
        assert page.get_by_label("2026-04-20: pending").is_visible()
        assert "streamer dev" not in page.content()
        assert run.events[0].id in works.server.page(f"/runs/{run.run_id}").text
        preview = signed_in(works.server, OPERATOR_TOKEN).get("/do/pause?trigger=load")
        assert (preview.status_code, "streamer dev" in preview.text) == (503, False)
