import shutil
from contextlib import closing

import pytest

from tests.support.deployment import PATIENCE_SECONDS, Deployment
from tests.web.server import TOKEN, Server
from tests.web.shop import stock

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def shop(kafka, tmp_path_factory):
    """Tests share it, so they publish only to `inbox`."""
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("shop"))) as deployment:
        stock(deployment)
        yield deployment


@pytest.fixture(scope="package")
def server(shop):
    return Server(shop, token=TOKEN).wait_until("live")


@pytest.fixture(scope="package")
def tokenless(shop):
    return Server(shop).wait_until("live")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert executable, f"These tests need one of {', '.join(BROWSERS)} on PATH."
    with sync_playwright() as playwright:
        # The test's proxy signs its own certificate. With `ignore_https_errors`, each connection would fail first.
        options = ["--disable-quic", "--ignore-certificate-errors"]
        yield playwright.chromium.launch(executable_path=executable, args=options)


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
