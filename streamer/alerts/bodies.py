"""What is posted: plain JSON, or a message for Slack's incoming webhooks."""

from __future__ import annotations

from html import escape
from urllib.parse import quote, urlencode

from streamer.alerts.batching import Summary
from streamer.alerts.stream import FAILED
from streamer.messages.outputs import Notice
from streamer.messages.records import Row
from streamer.wording import counted, shortened

_LISTED_COUNTS = 10
_EXAMPLES_IN_TEXT = 3
_LONGEST_MESSAGE = 1_600


def json_body(what: Notice | Summary, web_url: str) -> Row:
    common = {"text": _text(what), "url": web_url.rstrip("/") + _page(what)}
    if isinstance(what, Notice):
        return what.to_dict() | common
    return {
        "type": "summary",
        "count": what.counts.total(),
        "counts": [
            {"trigger": name, "kind": kind, "count": count} for (name, kind), count in what.counts.most_common()
        ],
        "examples": [json_body(alert, web_url) for alert in what.examples],
        **common,
    }


def slack_body(what: Notice | Summary, web_url: str) -> Row:
    # Escaped, a job's output can neither call <!channel> nor pose as a link.
    text, url = (escape(json_body(what, web_url)[field], quote=False) for field in ("text", "url"))
    return {"text": f"{text}\n<{url}|Open in Streamer>"}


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
