"""A page that is held up says so, and the log says where."""

import threading

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from streamer.web import deadline
from streamer.web.access import Access
from streamer.web.data.following import Follower
from streamer.web.guard import Guard
from tests.support.deployment import PATIENCE_SECONDS
from tests.web.server import Page


class _Mirror:
    prefix = "shop"

    def status(self):
        return {"prefix": self.prefix, "state": "live", "message": None, "lag_seconds": 0}


@pytest.fixture
def browser(monkeypatch):
    monkeypatch.setattr(deadline, "PAGE_SECONDS", 0.05)
    monkeypatch.setattr(deadline, "ACTION_SECONDS", 0.05)
    app, stop = FastAPI(), threading.Event()
    app.state.mirror = _Mirror()
    app.add_middleware(deadline.PageDeadline)
    app.add_middleware(Guard, access=Access("127.0.0.1", None))

    @app.api_route("/{path:path}", methods=["GET", "POST"])
    def stuck() -> None:
        stop.wait(PATIENCE_SECONDS)

    Follower("runs", stop.wait, stop)
    with TestClient(app, "http://localhost") as browser:
        yield browser
        stop.set()


def test_a_page_that_is_stuck_says_so_and_tries_again(browser, caplog):
    answer = browser.get("/activity?q=a-secret")
    page = Page(answer.text)
    assert (answer.status_code, "This is taking too long" in page.text) == (503, True)
    assert "/static/refresh.js" in page.links
    assert "following runs: streamer.web.data.following._follow:" in caplog.text
    assert "a-secret" not in caplog.text


def test_a_change_that_is_stuck_is_not_sent_again(browser):
    page = Page(browser.post("/do/pause").text)
    assert "The change may still be made" in page.text
    assert "/static/refresh.js" not in page.links
