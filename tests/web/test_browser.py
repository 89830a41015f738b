"""The pages in headless Chromium, which is looked for on PATH."""

import shutil
from urllib.parse import urlencode

import pytest

from tests.support.deployment import PATIENCE_SECONDS
from tests.web.server import TOKEN, Server
from tests.web.shop import MARKUP, ODD_ASSET

pytestmark = pytest.mark.extended

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert executable, f"These tests need one of {', '.join(BROWSERS)} on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """Fails the test on any dialog, script error or breach of the Content-Security-Policy."""
    complaints = []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and complaints.append(line.text))
        yield page
    assert complaints == []


def test_signing_in_leads_to_the_page_that_was_asked_for(page, server):
    wanted = f"{server.url}/asset?{urlencode({'name': ODD_ASSET})}"
    page.goto(wanted)
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(wanted)
    assert page.locator("h1").inner_text() == ODD_ASSET
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Token").wait_for()


def test_markup_stays_text_from_the_overview_to_the_graph(page, tokenless):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(tokenless.url)
    page.get_by_role("link", name="odd", exact=True).first.click()
    page.get_by_text("Events behind it").wait_for()
    assert page.locator("dd pre").first.inner_text() == MARKUP
    assert page.locator("td .key").inner_text() == MARKUP
    page.get_by_role("link", name=ODD_ASSET).click()
    page.locator(".heading").get_by_role("link", name="Lineage").click()
    assert page.locator(".node.focus title").text_content() == ODD_ASSET
    assert page.locator("main img, main script, marquee").count() == 0
    assert all(url.startswith(f"{tokenless.url}/") for url in requested)


def test_a_cell_of_the_grid_explains_its_partition(page, tokenless):
    page.goto(f"{tokenless.url}/triggers/mailing")
    page.get_by_role("searchbox").fill("-007")
    page.keyboard.press("Enter")
    page.wait_for_url("**?q=-007")
    page.locator(".cell.fired").click()
    page.locator(".summary", has_text="revision 1").wait_for()
    assert page.locator(".tree .mark.met").count() == 3


def test_it_follows_the_colour_scheme_and_fits_a_phone(page, tokenless):
    page.set_viewport_size({"width": 390, "height": 800})
    backgrounds = set()
    for scheme, path in [("light", "/"), ("dark", "/triggers/daily"), ("light", "/runs"), ("dark", "/graph")]:
        page.emulate_media(color_scheme=scheme)
        page.goto(tokenless.url + path)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
    assert len(backgrounds) == 2


def test_a_page_refreshes_without_disturbing_the_reader_and_says_when_it_cannot(page, shop):
    server = Server(shop).wait_until("live")
    page.goto(f"{server.url}/triggers/posted")
    page.get_by_text("Definition", exact=True).click()
    page.evaluate("window.isSamePage = true")
    before = page.locator("tbody tr").count()
    shop.publish("inbox")
    page.locator("tbody tr").nth(before).wait_for()
    assert page.locator("details[open]").count() == 1
    assert page.evaluate("window.isSamePage")

    server.process.terminate()
    page.get_by_text("The server does not answer").wait_for()
