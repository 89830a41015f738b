"""Filling templates in. Everything is escaped."""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from streamer import times
from streamer.messages.records import NOTICE_KINDS
from streamer.query.backfills import UNFIRED_STATES
from streamer.redact import without_secrets
from streamer.web.masking import Verbatim, for_readers
from streamer.web.offers import Offers
from streamer.wording import counted

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
_WORDS = {
    "started": "running",
    "untaken": "no runner",
    "gap": "nothing came",
    "partial": "has gaps",
    "duplicate": "repeat",
    "complete": "complete, with no data",
}
_ISO_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?\+00:00")


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    path, query, person = request.scope["path"], dict(request.query_params), request.state.person

    def here(**changes: object) -> str:
        """This page with other parameters, from its first row unless they say otherwise."""
        return address(quote(path), **(query | {"offset": None} | changes))

    page = _TEMPLATES.get_template(template).render(
        status=for_readers(request.app.state.mirror.status()),
        is_signed_in=request.state.is_signed_in,
        is_operator=request.state.is_operator,
        person=person,
        offers=Offers(request),
        is_posted=request.method == "POST",
        query=for_readers(query),
        here=here,
        **for_readers(values),
    )
    return HTMLResponse(page.encode(errors="backslashreplace"), status)


def address(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return Verbatim(f"{path}?{query}" if query else path)


def asset_address(name: str) -> str:
    return address("/asset", name=without_secrets(name))


def trigger_address(name: str, partition_key: str | None = None) -> str:
    return address(f"/triggers/{quote(name, safe='')}", partition_key=partition_key)


def run_address(run_id: str) -> str:
    return address(f"/runs/{quote(run_id, safe='')}")


def span(seconds: float) -> str:
    """In its two largest units."""
    units = [each for each in _UNITS if seconds >= each[1]][:2] or _UNITS[-1:]
    parts: list[str] = []
    for unit, size in units:
        count, seconds = divmod(seconds, size)
        parts += [f"{int(count):,} {unit}"] if count or not parts else []
    return " ".join(parts).replace(" ", "\N{NO-BREAK SPACE}")


def duration(start: str | None, end: str | None) -> str:
    """Until now, if it has not ended."""
    if start is None:
        return ""
    until = times.parse_instant(end, "a time") if end else times.now()
    return length_of_time(max(0, until - times.parse_instant(start, "a time")) / times.SECOND)


def length_of_time(seconds: float) -> str:
    return f"{seconds:.1f}\N{NO-BREAK SPACE}s" if seconds < 10 else span(seconds)


def relative(moment: str) -> str:
    ahead = (times.parse_instant(moment, "a time") - times.now()) / times.SECOND
    if abs(ahead) >= 60:  # Seconds would only flicker.
        step = 3_600 if abs(ahead) >= 86_400 else 60
        ahead = round(ahead / step) * step
    return f"in {span(ahead)}" if ahead >= 1 else f"{span(-ahead)} ago" if ahead <= -1 else "just now"


def shorten(text: str, most: int) -> str:
    """Cuts the middle, since URIs differ at the end."""
    head = most // 3
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


_TEMPLATES = Environment(
    loader=PackageLoader("streamer.web"),
    autoescape=True,
    finalize=for_readers,  # This also covers text that is not in plain data, such as a picture's.
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update({each.__name__: each for each in (address, asset_address, trigger_address, run_address)})
_TEMPLATES.globals.update(counted=counted, duration=duration, notice_kinds=NOTICE_KINDS, unfired_states=UNFIRED_STATES)
_TEMPLATES.filters.update(
    span=span,
    length_of_time=length_of_time,
    in_words=lambda word: _WORDS.get(word) or word.replace("_", " "),
    relative=relative,
    shorten=shorten,
    number="{:,}".format,
    plain_times=lambda text: _ISO_TIME.sub(r"\1 \2 UTC", text),
    json=lambda value, indent=None: json.dumps(value, ensure_ascii=False, indent=indent),
)
