"""Keeping passwords off the pages. Streamer's own publishers leave them out, but any program can write to a topic."""

from __future__ import annotations

import re
from typing import Any

from fastapi.responses import JSONResponse

from streamer.redact import without_secrets

_WORD = re.compile(r'[^\s"]{1,4096}')  # The search for user info is quadratic in what it is given.
_PARAMETER = re.compile(r"""(?i)([?&;](?:password|pwd)=)[^&;\s"']+""")


def masked(value: Any) -> Any:
    """Text, or JSON data at any depth, without the passwords of its URIs."""
    if type(value) is str:
        return _PARAMETER.sub(r"\1***", _WORD.sub(_masked_word, value)) if "://" in value else value
    if type(value) is dict:
        return {masked(name): masked(each) for name, each in value.items()}
    return [masked(each) for each in value] if type(value) is list else value


class MaskedResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return super().render(masked(content))


def _masked_word(word: re.Match[str]) -> str:
    return without_secrets(word[0])
