"""The rules for secrets. A job that only publishes imports this, so it stays light. Its work is linear in the text.

A secret is known by its shape, as the password of a URL or the value of a setting such as `sig=`, or by its value.
Names lose theirs through `without_secrets`, and text for people through `masked` or `Secrets.masked`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

_MASK = "***"
_SHORTEST_SECRET = 4  # Masking `1` or `no` would garble the output, and hide nothing.
_SHORTEST_HIDDEN = 8  # Here no name suggests a secret, and `prod` is none.
_LONGEST_SHAPE = 8_192  # A session token has a few thousand characters.

_SECRET_VARIABLE = (
    r"SECRET|PASSW|PASSPHRASE|TOKEN|CREDENTIAL|WEBHOOK|_PWD|(^|_)(PASS|(API|ACCESS)?KEY|AUTH|DSN|PAT|JAAS)($|_)"
)

# What follows the colon is no password if it is a port, or nothing.
_USER = r"""[^/?#:\[\s"]*+:(?!\d{0,5}(?:[\s/?#]|[.:!]\s|\\?["'][\s,:)\]}])|\d{2,5}["'`,;)\]>|\\])"""
_CLEAR_PASSWORD = (
    r"""(?:(?:(?!["'],)[^/?#\s@])*+@)++"""
    # A space is taken for part of a password only where what follows cannot be a mail address.
    r"""|(?:(?!, )[^/?#@"\r\n]){1,128}+(?<! )@(?=[\w.-]{1,255}+(?:/|:\d)|[\w-]{1,63}+\Z)"""
)
# Either a password with an unescaped "/", "?" or "#", or a host with a colon and a path with an "@".
# A number after the "@" is no host, but a version.
_UNCLEAR_PASSWORD = r"""(?:(?!://|["'],)[^@\s])*+@(?!-?\d++(?![\w.]))"""
_CLEAR_USER_INFO = rf"://{_USER}(?:{_CLEAR_PASSWORD})"
_USER_INFO = rf"://(?:{_USER}(?:{_CLEAR_PASSWORD}|{_UNCLEAR_PASSWORD}))++"

# How each name in `_SETTING` ends. Looking for these first is many times quicker, and every event is looked at.
_ENDINGS = ("word=", "wd=", "phrase=", "secret=", "key=", "token=", "sig=", "signature=", "credential=")
_SETTING = r"""(?x)
    (?: (?P<lead> (?P<query>[?\#]|&(?:amp;)?|\\u0026) | (?P<escaped>%3[BF]|%26) | ;[ ]? ) | (?<![\w./%-]) )
    (?:
        [\w.-]{0,64}? (?:
            pass(?:word|wd|phrase) | _pwd | secret | sharedaccesssignature
            | (?:api|private|secret|(?:secret|shared)[_.-]?access)[_.-]?key
            | (?:access|api|auth|bearer|private|refresh|sas|security|session)[_.-]?token
            # A short value of these is a name or a number, and some tokens only mark a place in a list.
            | (?: account[_.-]?key | (?<!page)(?<!next)(?<!continuation)(?<!page.)(?<!next.)(?<!continuation.)token )
              (?=(?:=|%3D)(?:(?!0x)[^\s&;]{20}|\*\*\*))
        )
        # On their own, these are as likely a signal, a folder or a word of a parser.
        | (?(lead) (?:pwd|token|sig|(?:x-\w{1,8}-|oauth_)?signature|x-\w{1,8}-credential) | pwd(?==[^\s;]{1,256};) )
    )
    (?(escaped) %3D | (?(query) = | (?(lead) [ ]?=[ ]? | = ) ) )
    (?! = | (?:true|false|none|null)(?![^\s&;,)"']) )
"""
_CLOSING_QUOTE = r"""\\?["'](?![^\s.,;:)\]}>"'])"""
_IN_VALUE = rf"(?!{_CLOSING_QUOTE}|(?:&|&amp;|\\u0026)[\w.%-]{{1,64}}=)[^\s\x00-\x1f]"
_QUERY_VALUE = rf"(?:{_IN_VALUE})++"
_ESCAPED_VALUE = rf"(?:%7B\S{{0,256}}?%7D)?(?:(?!%3B|%26){_IN_VALUE})*+"
_CONNECTION_VALUE = (
    r"""'(?:[^'\\\r\n]|\\.|'')*+'?|"(?:[^"\\\r\n]|\\.|"")*+"?|\\"(?:(?!\\").)*+(?:\\")?|\{(?:[^}\r\n]|\}\})*+\}?"""
    # It may hold spaces if the connection string goes on after it, or ends there.
    r"""|[^;="\r\n]{1,128}+(?=;(?:[\w ]{1,64}=|["'\r\n]|\Z))"""
    rf"|(?:(?!;){_IN_VALUE})++"
)
_PUNCTUATION = ".,:;)]>"

_hidden: set[str] = set()


class _Span(NamedTuple):
    start: int
    end: int
    replacement: str = _MASK


def without_secrets(text: str) -> str:
    """A name or a URI, less its secrets. It is the same in every process, and whatever the secrets are."""
    if ("=" in text or "%" in text) and _may_hold_setting(text):
        text = _without_settings(text)
    return _compiled(_USER_INFO).sub("://", text) if "@" in text else text


def may_hold_password(text: str) -> bool:
    """Whether it is unclear where a URI's password ends, or if it has one."""
    return "@" in text and bool(_compiled(_USER_INFO).search(_compiled(_CLEAR_USER_INFO).sub("://", text)))


def masked(text: str) -> str:
    """Text for people, less the secrets that their shapes give away."""
    return _replaced(text, _shapes(text), 0, len(text)) if "=" in text or "@" in text or "%" in text else text


def masked_data(value: Any) -> Any:
    """JSON data, with each text masked."""
    if isinstance(value, dict):
        return {masked_data(name): masked_data(each) for name, each in value.items()}
    if isinstance(value, list):
        return [masked_data(each) for each in value]
    return masked(value) if isinstance(value, str) else value


def masked_bytes(data: bytes) -> bytes:
    return masked(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def hide(values: Iterable[str]) -> None:
    """From now on, every `Secrets` of this process masks these too."""
    _hidden.update(_lines(values, _SHORTEST_HIDDEN))


class Secrets:
    """The values of the variables whose names suggest one, and those given to `hide`."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        values = (value for name, value in variables.items() if _compiled(_SECRET_VARIABLE).search(name))
        self._values = _lines(values, _SHORTEST_SECRET)

    @property
    def longest(self) -> int:
        """In bytes, and so at least in characters: how far from a cut in a text a secret may be hard to recognise."""
        return max([_LONGEST_SHAPE, *(len(value.encode(errors="replace")) for value in self._values | _hidden)])

    def masked(self, text: str, start: int = 0, end: int | None = None) -> str:
        """Like `masked`, and less these values. Only `text[start:end]` is returned, but all of it is searched."""
        spans = _shapes(text)
        for value in self._values | _hidden:
            at = text.find(value)
            while at >= 0:
                spans.append(_Span(at, at + len(value)))
                at = text.find(value, at + len(value))
        return _replaced(text, spans, start, len(text) if end is None else end)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Not at import: most programs never meet a text that needs one."""
    return re.compile(pattern, re.IGNORECASE | re.ASCII)


def _lines(values: Iterable[str], shortest: int) -> set[str]:
    """By line, since a key's lines may be printed indented, or apart."""
    lines = (line.strip() for value in values for line in value.splitlines())
    return {line for line in lines if len(line) >= shortest and line.lower() not in ("true", "false")}


def _may_hold_setting(text: str) -> bool:
    return any(map(text.lower().replace("%3d", "=").replace(" =", "=").__contains__, _ENDINGS))


def _settings(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each secret setting up to its value, and where that ends."""
    position = 0
    while setting := _compiled(_SETTING).search(text, position):
        form = _QUERY_VALUE if setting["query"] else _ESCAPED_VALUE if setting["escaped"] else _CONNECTION_VALUE
        value = _compiled(form).match(text, setting.end())
        position = value.end() if value else setting.end()
        if position > setting.end():
            yield setting, position


def _without_settings(text: str) -> str:
    """A parameter goes whole, so that a URI is the same with it and without."""
    parts, position, opening = [], 0, ""
    for setting, end in [*_settings(text), (None, len(text))]:
        kept = text[position : setting.start() if setting else end]
        if opening and kept:  # The next parameter becomes the first.
            kept, opening = _compiled(r"\A(?:&(?:amp;)?|%26)").sub(opening, kept), ""
        parts.append(kept)
        if setting and not (setting["lead"] and setting.start()):
            parts.append(setting[0] + _MASK)
        elif setting and setting["lead"].upper() in ("?", "#", "%3F"):
            opening = setting["lead"]
        position = end
    return "".join(parts)


def _shapes(text: str) -> list[_Span]:
    spans = [
        _Span(setting.end(), setting.end() + len(value.rstrip(_PUNCTUATION) or value))
        for setting, end in (_settings(text) if _may_hold_setting(text) else ())
        if (value := text[setting.end() : end])
    ]
    if "@" in text:
        spans += (_Span(each.start() + len("://"), each.end(), "") for each in _compiled(_USER_INFO).finditer(text))
    return spans


def _replaced(text: str, spans: list[_Span], start: int, end: int) -> str:
    """All were found in the text as it was, since masking one may leave another hard to recognise."""
    parts: list[str] = []
    for span in sorted(spans):
        if span.end <= start or span.start >= end:
            continue
        if parts and span.start < start:
            parts[-1] = _MASK
        else:
            parts += text[start : span.start], span.replacement
        start = span.end
    return "".join(parts) + text[start:end]
