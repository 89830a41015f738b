"""No page keeps a browser waiting without a word, whatever holds it up."""

from __future__ import annotations

import asyncio
import logging
import sys
import threading
import traceback

from fastapi import Request
from fastapi.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamer.web.rendering import render

PAGE_SECONDS = 15  # A page that refreshes itself gives up after 20.
ACTION_SECONDS = 55  # An action reads Kafka as its command does. Most proxies give up after 60.
_FRAMES = 8

log = logging.getLogger("streamer.web")


class PageDeadline:
    """Answers in the place of a page that is late. A program that calls the API chooses its own time-out."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._abandoned: set[asyncio.Future[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"].startswith("/api/"):
            await self._app(scope, receive, send)
            return
        seconds = ACTION_SECONDS if scope["path"].startswith("/do/") else PAGE_SECONDS
        has_begun = is_late = False

        async def send_in_time(message: Message) -> None:
            nonlocal has_begun
            if not is_late:
                has_begun = True
                await send(message)

        # A page's thread cannot be stopped, and its task outlasts any time-out until the thread ends.
        page = asyncio.ensure_future(self._app(scope, receive, send_in_time))
        await asyncio.wait([page], timeout=seconds)
        if has_begun or page.done():
            await page
            return
        is_late = True
        page.cancel()  # One that still waits for a thread never starts.
        self._abandoned.add(page)
        page.add_done_callback(self._abandoned.discard)
        log.warning(
            "The page %r had no answer after %s s. The threads are here:\n%s", scope["path"], seconds, _stacks()
        )
        await _apology(Request(scope), seconds)(scope, receive, send)


def _apology(request: Request, seconds: float) -> ASGIApp:
    message = f"The server had no answer after {seconds} s, and its log says what it was doing. "
    if request.method == "POST":
        message += "The change may still be made: look before you repeat it."
    else:
        message += "This page tries again by itself."
    if not request.state.may_read:
        return PlainTextResponse(message, 503)  # A page would show the deployment's state.
    return render(request, "error.html", 503, heading="This is taking too long", message=message)


def _stacks() -> str:
    """Where each thread is in Streamer's own code, innermost first. No value is shown, so no secret is."""
    frames, lines = sys._current_frames(), []
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and thread.ident in frames:
            places = [
                f"{module}.{frame.f_code.co_name}:{line}"
                for frame, line in traceback.walk_stack(frames[thread.ident])
                if (module := frame.f_globals.get("__name__", "")).startswith("streamer.")
            ]
            lines += [f"  {thread.name}: {' < '.join(places[:_FRAMES])}"] if places else []
    return "\n".join(lines)
