"""What is posted: plain JSON, or a message for Slack's incoming webhooks."""

from __future__ import annotations

from html import escape
from typing import Literal
from urllib.parse import quote, urlencode

from typing_extensions import TypedDict  # One class cannot extend both this and the standard library's.

from streamer.alerts.batching import Summary
from streamer.alerts.stream import FAILED
from streamer.messages.outputs import Notice
from streamer.query import message_answers
from streamer.wording import counted, shortened

_LISTED_COUNTS = 10
_EXAMPLES_IN_TEXT = 3
_LONGEST_MESSAGE = 1_600


class _Message(TypedDict):
    text: str
    url: str


class NoticeBody(message_answers.Notice, _Message):
    type: Literal["notice"]


class _Count(TypedDict):
    trigger: str
    kind: str
    count: int


class SummaryBody(_Message):
    type: Literal["summary"]
    count: int
    counts: list[_Count]
    examples: list[NoticeBody]


class SlackBody(TypedDict):
    text: str


Body = NoticeBody | SummaryBody | SlackBody


def json_body(what: Notice | Summary, web_url: str) -> NoticeBody | SummaryBody:
    if isinstance(what, Notice):
        return _notice_body(what, web_url)
    return {
        "type": "summary",
        "count": what.counts.total(),
        "counts": [
            {"trigger": name, "kind": kind, "count": count} for (name, kind), count in what.counts.most_common()
        ],
        "examples": [_notice_body(alert, web_url) for alert in what.examples],
        **_message(what, web_url),
    }


def slack_body(what: Notice | Summary, web_url: str) -> SlackBody:
    message = _message(what, web_url)
    # Escaped, a job's output can neither call <!channel> nor pose as a link.
    text, url = escape(message["text"], quote=False), escape(message["url"], quote=False)
    return {"text": f"{text}\n<{url}|Open in Streamer>"}


def _notice_body(notice: Notice, web_url: str) -> NoticeBody:
    return {"type": "notice", **message_answers.notice_answer(notice), **_message(notice, web_url)}


def _message(what: Notice | Summary, web_url: str) -> _Message:
    return {"text": _text(what), "url": web_url.rstrip("/") + _page(what)}


def _text(what: Notice | Summary) -> str:
    if isinstance(what, Notice):
        key = "" if what.partition_key is None else f" [{what.partition_key}]"
        return f"{what.trigger}{key} {what.kind.replace('_', ' ')}: {shortened(what.message, _LONGEST_MESSAGE)}"
    listed = what.counts.most_common(_LISTED_COUNTS)
    parts = [f"{name} {count:,} {kind.replace('_', ' ')}" for (name, kind), count in listed]
    if others := what.counts.total() - sum(count for _, count in listed):
        parts.append(f"and {others:,} more")
    examples = map(_text, what.examples[:_EXAMPLES_IN_TEXT])
    return "\n".join([f"{counted(what.counts.total(), 'alert')}: {', '.join(parts)}. The first:", *examples])


def _page(what: Notice | Summary) -> str:
    if isinstance(what, Summary):
        kinds = {kind for _, kind in what.counts}
        return "/runs?status=failed" if kinds == {FAILED} else "/" if FAILED in kinds else "/notices"
    if what.run_id:
        return f"/runs/{quote(what.run_id, safe='')}"
    query = "" if what.partition_key is None else f"?{urlencode({'partition_key': what.partition_key})}"
    return f"/triggers/{quote(what.trigger, safe='')}{query}"
