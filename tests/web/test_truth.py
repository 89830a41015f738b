"""Pages say what is true, cut nothing without a way to the rest, and lead nowhere dead."""

from contextlib import closing
from urllib.parse import quote, urlencode

import pytest

from streamer import Steering, times
from tests.support.deployment import Deployment, wait_for
from tests.web.server import TOKEN
from tests.web.shop import DAYS
from tests.web.works import OPERATOR_TOKEN, Works, signed_in

DAY = "2026-04-23"
ASSETS = [
    "orders",
    "clean",
    "hours",
    "marked",
    "leaky",
    "resembling",
    "daily_sales",
    "hub",
    "stock",
    "never",
    "ping",
    "job",
    "pooled",
]
DEFINITIONS = {
    "project": "works",
    "pools": {"warehouse": 1},
    "assets": {"sales": "s3://lake/sales", **dict.fromkeys(ASSETS)},
    "triggers": {
        "load": {"when": "orders", "partition_by": "start_of_day", "outlets": ["clean"]},
        "report": {"when": "clean & sales", "partition_by": "start_of_day"},
        "rollup": {"when": "hours", "partition_by": DAYS},
        "marks": {"when": "marked", "partition_by": "start_of_day"},
        "leak": {"when": "leaky"},
        "resembles": {"when": "resembling", "partition_by": "identity"},
        "stuck": {"when": "stock & never", "partition_by": "identity", "deadline": {"after": "1s"}},
        "again": {"when": "ping"},
        "retried": {"when": "job"},
        "queue": {"when": "pooled", "partition_by": "identity", "pool": "warehouse"},
        "nightly": {"schedule": "0 0 29 2 *"},
        "ended": {"schedule": {"kind": "cron", "cron": "0 0 * * *", "end_date": "2020-01-01"}},
        "byhand": {"manual": True, "partition_by": "start_of_day"},
        **{f"hub_reader_{number:02}": {"when": "hub"} for number in range(55)},
    },
}


@pytest.fixture(scope="module")
def works(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("truth"))) as deployment:
        yield Works(deployment, DEFINITIONS, TOKEN)


def squares(page):
    return [
        attributes["aria-label"]
        for tag, attributes in page.tags
        if "square" in attributes.get("class", "") and tag == "a"
    ]


def test_a_failure_shows_everywhere_until_it_is_repaired(works):
    def seen():
        server, nodes = works.server, works.server.api("/graph", trigger="load")["nodes"]
        overview = server.api("/overview")
        return (
            [(each["trigger"], each["partition_key"]) for each in overview["failing_partitions"]],
            (overview["counts"]["failing_partitions"], server.api("/failing")["total"]),
            server.column("/triggers", "name", health="failing"),
            [node["name"] for node in nodes if node["health"] == "failing"],
            [squares(server.page(path))[0] for path in ("/triggers/load", "/asset?name=clean")],
        )

    works.publish("orders", DAY)
    works.publish("sales", DAY)
    [run] = works.runs("load", 1)
    works.report(run, "failed", message="no such table")
    works.shows("/triggers/load", "failed: no such table")
    works.shows("/asset?name=clean", "1 in doubt")
    assert seen() == ([("load", DAY)], (1, 1), ["load"], ["load", "clean"], [f"{DAY}: failed", f"{DAY}: in doubt"])
    why = works.shows(f"/triggers/report/upstream?partition_key={DAY}", "clean comes from load 2026-04-23 failed")
    assert f"/do/rerun?run_id={run.run_id}" in why.links

    works.steering.rerun(run.run_id)
    rerun = works.runs("load", 2)[1]
    works.publish("clean", DAY)
    works.report(rerun, "succeeded")
    wait_for(lambda: works.server.column("/triggers/load/partitions", "status") == ["succeeded"])
    assert seen() == ([], (0, 0), [], [], [f"{DAY}: succeeded", f"{DAY}: present"])
    assert "Nothing is failing" in works.server.page("/").text
    assert f"/runs/{rerun.run_id}" in works.shows(f"/runs/{run.run_id}", "Reruns").links
    assert f"/runs/{run.run_id}" in works.server.page(f"/runs/{rerun.run_id}").links


def test_a_run_has_its_attempts_with_their_logs(works):
    works.publish("job")
    [run] = works.runs("retried", 1)
    began = times.now()
    for number, status in ((1, "started"), (2, "succeeded")):
        ended = began + 90 * times.SECOND
        works.report(run, status, attempt=number, attempt_started_at=began, at=ended, output=f"<b>line {number}")
    text = works.shows(f"/runs/{run.run_id}", "Attempt 2 succeeded took 1 min 30 s").text
    assert all(each in text for each in ("Attempt 1 failed", "<b>line 1", "<b>line 2"))


def test_all_of_an_assets_events_are_paged_and_searched_with_their_own_times(works):
    hours = [f"{DAY}T{hour:02}" for hour in range(23)]
    works.publish("hours", *hours, time="2026-04-23T05:06:07Z")
    works.shows("/triggers/rollup", "23 of 24 members")
    page = works.shows("/asset?name=hours&limit=20&offset=20", "21 to 23 of 23")
    assert "2026-04-23 05:06:07 UTC" in page.text
    assert {f"{hours[0]}: present", f"{DAY}T23: nothing came"} <= set(squares(page))
    assert works.server.column("/asset/events", "partition_key", name="hours", q="T00") == hours[:1]
    found = works.server.page(f"/triggers/rollup?q={DAY}T07")
    assert f"All 1 Waiting 1 q: {DAY}T07 remove {DAY} waiting" in found.text
    assert "All 0" in works.server.page("/triggers/rollup?q=1999&status=waiting").text


def test_events_that_did_not_count_are_marked_with_the_reason(works):
    works.publish("marked", DAY, DAY, id="twice")
    works.publish("marked", "soon", id="odd-one")
    works.publish("marked", "later", None)
    works.shows("/notices", "The event odd-one of marked was rejected")
    works.shows("/asset?name=marked", "no key Ignored by marks")
    verdicts = works.server.column("/asset/events", "ignored", name="marked")
    reasons = [[each["reason"] for each in event] for event in verdicts]
    assert reasons == [["no_key"], ["rejected"], ["rejected"], ["duplicate"], []]


def test_a_replay_that_fails_again_leads_to_the_new_letter_and_all_its_bytes(works):
    works.deployment.produce(works.deployment.names.events, b"junk " * 100 + b"the end")
    [first] = wait_for(lambda: works.server.column("/dead-letters", "id", q="junk"))
    Steering.over(works.deployment.connection).replay(first)
    page = works.shows("/dead-letters", "Failed again")
    [second] = works.server.column("/dead-letters", "id", q="junk", replayed=False)
    assert f"Failed again as {second}" in page.text
    assert "All 507 bytes" in page.text
    assert "junk the end" in works.server.page(f"/dead-letters/{second}").text


def test_no_page_or_answer_has_a_password(works):
    uri = "postgres://u:secret@db/x"
    works.deployment.publish("leaky", source=uri, extra=f'{{"to": "{uri}", "via": "jdbc://h/d?password=secret"}}')
    works.deployment.produce(works.deployment.names.events, f"{'x' * 181} {uri}".encode())
    [run] = works.runs("leak", 1)
    works.report(run, "succeeded", message=f"wrote {uri}")
    [letter] = wait_for(lambda: works.server.column("/dead-letters", "id", q="xxx"))
    works.shows("/runs", "wrote postgres://db/x")
    works.shows("/asset?name=leaky", "postgres://db/x")
    for path in ("/asset?name=leaky", f"/runs/{run.run_id}", "/runs", "/dead-letters", f"/dead-letters/{letter}"):
        for prefix in ("", "/api/v1"):
            assert "secre" not in works.server.http.get(prefix + path).text, path


def test_a_key_that_resembles_a_secret_keeps_its_links_and_forms(works):
    key = "swap?token=ETH"
    works.publish("resembling", key, extra={"run_id": "https://h/a?sig=swordfish"})
    [run] = works.runs("resembles", 1)
    works.report(run, "failed", message="GET http://api:8080?token=swordfish failed, mail ops@example.com")
    works.shows("/runs", "GET http://api:8080?token=*** failed, mail ops@example.com")
    assert works.server.column("/runs", "partition_key", trigger="resembles") == [key]
    assert works.server.column("/runs", "run_id", trigger="resembles") == [run.run_id]

    works.shows("/asset?name=resembling", key)
    query = urlencode({"partition_key": key})
    run_path = f"/runs/{quote(run.run_id, safe='')}"
    for path in (run_path, f"/triggers/resembles?{query}", f"/asset?name=resembling&{query}"):
        html = works.server.http.get(path).text
        assert query in html and "swordfish" not in html and "token%3D%2A" not in html, path
    form = signed_in(works.server, OPERATOR_TOKEN).get(f"/do/fire?trigger=resembles&{query}").text
    assert form.count(f'name="partition_key" value="{key}"') == 2


def test_a_pause_hides_nothing_and_a_schedule_is_told_truly(works):
    works.publish("stock", "eu")
    works.shows("/triggers/stuck", "overdue")
    works.steering.pause("stuck")
    works.steering.pause("nightly")
    works.shows("/triggers?health=late", "late paused stuck")
    assert works.server.api("/overview")["late"][0]["name"] == "stuck"
    assert "waiting for" not in works.shows("/triggers/nightly", "It is paused, so nothing fires").text
    works.shows("/triggers/ended", "its schedule has ended")


def test_a_trigger_that_has_run_and_waits_again_says_so(works):
    works.publish("ping")
    works.report(works.runs("again", 1)[0], "succeeded")
    assert "Condition idle" in works.shows("/triggers/again", "succeeded. to run again, it needs ping").text


def test_backfilled_and_manual_runs_have_their_partitions_and_progress(works):
    works.steering.backfill("byhand", from_partition="2026-04-01", to_partition="2026-04-03")
    works.report(works.runs("byhand", 3)[0], "succeeded")
    works.shows("/backfills", "1 of 3 finished, 3 fired")
    assert "No partitions yet" not in works.shows("/triggers/byhand", "2026-04-03 pending").text
    [outcome] = works.steering.fire("byhand", "2026-03-01")["outcomes"]
    page = works.shows(f"/runs/{outcome['run_id']}", "by a test")
    assert "/triggers/byhand?partition_key=2026-03-01" in page.links


def test_a_pool_says_who_holds_it(works):
    works.publish("pooled", "one", "two")
    works.shows("/pools", "1 of 1 slot taken holds a slot queue one")
    works.shows("/triggers/queue", "1 run of queue")


def test_a_mistyped_asset_is_pointed_out(works):
    notes = works.server.http.post("/api/v1/events", json={"asset": "daily_sale"}).json()["notes"]
    assert notes == ["daily_sale is not declared, so its events start nothing. Did you mean daily_sales?"]
    works.shows("/asset?name=daily_sales", "1 event came for the undeclared asset daily_sale")
    works.shows("/assets", "daily_sale undeclared Did you mean daily_sales?")


def test_every_reader_of_a_source_can_be_reached(works):
    for path in ("/asset?name=hub", "/assets", "/graph?asset=hub"):
        assert "/triggers?awaits=hub" in works.server.page(path).links
    assert "51 to 55 of 55" in works.server.page("/triggers?awaits=hub&offset=50").text
    found = works.server.page("/graph?q=hub").text
    assert "Centre on assethub triggerhub_reader_00" in found
    assert "1 to 50 of 56" in found


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        (f"/assets?{urlencode({'q': 's3://lake/sales/'})}", "sales s3://lake/sales"),
        (f"/triggers?{urlencode({'q': 's3://lake/sales/'})}", "clean & sales"),
        ("/assets?q=odrers", "Did you mean orders?"),
        ("/triggers?q=nigthly", "Did you mean nightly?"),
        ("/graph?q=nigthly", "Did you mean nightly?"),
        ("/triggers?offset=900", "past the end The list has 68 rows"),
        ("/triggers/again?partition_key=old", "not partitioned now"),
        ("/api-reference", "What is late, waiting and failing"),
    ],
)
def test_a_search_or_an_old_link_leads_somewhere(works, path, shown):
    assert shown in works.server.page(path).text


def test_a_search_keeps_the_filter(works):
    tags = works.server.page("/triggers?health=late&offset=50").tags
    assert [each["name"] for tag, each in tags if tag == "input"] == ["health", "q"]


def test_both_names_of_a_uri_are_listed_and_a_removed_trigger_is_explained(works):
    other = {"project": "other", "assets": {"turnover": "s3://lake/sales"}}
    works.deployment.apply(other | {"triggers": {"brief": {"when": "turnover"}}})
    works.shows("/assets", "sales also called turnover")
    works.deployment.apply(other, "--prune")
    assert "/notices?trigger=brief" in works.shows("/triggers/brief", "has been removed").links
