"""Searches, lists and the graph lead to what was asked for."""

from contextlib import closing
from urllib.parse import urlencode

import pytest

from tests.support.deployment import Deployment, wait_for
from tests.web.works import Works

KEY = "store47|2026-12-09"
READERS = [f"reader_{number:02}" for number in range(30)]
LINKS = [f"a_long_name_for_an_asset_{number}" for number in range(4)]
DEFINITIONS = {
    "assets": ["sales", "pairs", "hub", "inventory", "never", *LINKS],
    "triggers": {
        "stores": {
            "when": "sales & never",
            "partition_by": {"kind": "product", "mappers": ["identity", "start_of_day"]},
            "tags": ["team:finance"],
        },
        "paired": {"when": "pairs & never", "partition_by": "identity"},
        **{name: {"when": "hub"} for name in READERS},
        **{f"link_{number}": {"when": LINKS[number], "outlets": [LINKS[number + 1]]} for number in range(3)},
    },
}


@pytest.fixture(scope="module")
def works(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("finding"))) as deployment:
        works = Works(deployment, DEFINITIONS)
        works.publish("sales", *(f"store{number:02}|2026-12-{day:02}" for day in (9, 10) for number in range(60)))
        works.publish("pairs", *(f"store{number:02}|item{number:02}" for number in range(60)))
        works.shows("/triggers/paired", "All 60")
        works.shows("/triggers/stores", "All 120")
        yield works


@pytest.mark.parametrize(
    ("trigger", "search", "key"),
    [
        ("stores", KEY, KEY),
        ("stores", f" {KEY}T05 ", KEY),
        ("stores", "STORE47", "store47|2026-12-10"),
        ("paired", "store47|item47", "store47|item47"),
    ],
)
def test_a_search_shows_the_card_and_the_row_of_what_it_finds(works, trigger, search, key):
    page = works.server.page(f"/triggers/{trigger}?{urlencode({'q': search})}")
    assert f"Partition {key}" in page.text
    assert f"/do/fire?{urlencode({'trigger': trigger, 'partition_key': key})}" in page.links
    assert key in [each.get("data-key") for _, each in page.tags if "aria-current" in each]


def test_a_search_that_finds_nothing_offers_no_other_partitions_actions(works):
    page = works.server.page("/triggers/stores?q=store99")
    assert "No partition matches" in page.text
    assert not [link for link in page.links if link.startswith(("/do/fire", "/do/rerun?"))]


def test_tags_are_searched_and_a_typo_is_not_suggested_before_the_declared_asset(works):
    assert works.server.column("/triggers", "name", q="FINANCE") == ["stores"]
    assert "/graph?trigger=stores" in works.server.page("/graph?q=finance").links
    works.publish("inventroy")
    works.shows("/assets", "inventroy")
    for path, status in (("/assets?q=inventroyy", 200), ("/graph?q=inventroyy", 200), ("/asset?name=inventroyy", 404)):
        assert "Did you mean inventory?" in works.server.page(path, status).text


@pytest.mark.extended
def test_the_overview_counts_partitions_that_have_missed_their_sla(works):
    ticks = {"kind": "cron_partition", "cron": "* * * * * *"}
    trigger = {"when": "schedule & absent", "schedule": ticks, "sla": "1s"}
    works.deployment.apply({"project": "late", "assets": ["absent"], "triggers": {"hasty": trigger}})
    wait_for(lambda: [row for row in works.server.api("/overview")["late"] if row["late"] > 2], "three late ticks")
    page = works.server.page("/")
    works.deployment.apply({"project": "late", "assets": ["absent"]}, "--prune")
    assert "/triggers/hasty?status=late" in page.links


def test_the_graph_draws_a_failing_neighbour_first_and_leads_to_all(works):
    works.publish("hub")
    works.report(works.runs(READERS[-1], 1)[0], "failed")
    works.shows("/triggers?health=failing", READERS[-1])
    path, drawn = "/graph?asset=hub", []
    while path:
        tags = works.server.page(path).tags
        drawn += [
            each["href"].partition("=")[2] for _, each in tags if each.get("class", "").startswith("node trigger")
        ]
        path = next((each["href"] for _, each in tags if each.get("rel") == "next"), None)
    assert drawn == [READERS[-1], *READERS[:-1]]


@pytest.mark.extended
def test_a_chain_fits_the_page_and_lists_keep_their_place(works, page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(f"{works.server.url}/graph?trigger=link_1")
    assert page.locator(".node").count() == 7
    assert page.locator(".canvas").evaluate("canvas => canvas.scrollWidth <= canvas.clientWidth")

    page.goto(f"{works.server.url}/triggers/stores")
    for words, address in (("Next", "offset=24"), ("Next", "offset=48"), ("Waiting", "status=waiting")):
        page.locator(".pager, .tabs").get_by_role("link", name=words).focus()
        page.keyboard.press("Enter")
        page.wait_for_url(f"**{address}")
        assert page.evaluate("document.activeElement.textContent").split()[0] == words
        assert 0 <= page.locator(".tabs").bounding_box()["y"] < 720 and page.evaluate("scrollY") > 0
