"""The pattern of a `watch` for files."""

from __future__ import annotations

import re
from urllib.parse import unquote

from streamer.definitions.problems import Invalid
from streamer.redact import without_secrets

ANY_FOLDERS = "**"

_WILD = re.compile(r"(\{key\}|\*+|\?)")
_MEANINGS = {"{key}": "([^/]+)", "?": "[^/]"}
# By custom, writers give these names to what is not finished, or is not data.
_NOT_HIDDEN = "(?![._])"
_DRAFT_ENDINGS = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "._COPYING_")


class FilePattern:
    """`root` is the folder above the first wildcard, as written, and `segments` are what follows it."""

    def __init__(self, text: str) -> None:
        if without_secrets(path := f"/{text}") != path:  # After a slash, `secret={key}` is a folder.
            raise Invalid(
                "the path seems to hold a password or a token; give credentials in `options`, or in variables"
            )
        if unknown := re.search(r"\{(?!key\})[^/}]*\}?|\}", text.replace("{key}", "")):
            raise Invalid(f"only {{key}} may stand in braces, not {unknown[0]:.40}")
        if text.endswith("/"):
            raise Invalid("the path names a folder; add what to look for in it, such as * or _SUCCESS")
        store = re.match(r"[A-Za-z][\w+.-]*://[^/]*", text)
        if store and (_WILD.search(store[0]) or store[0] == text):
            raise Invalid("the path needs a bucket or host with no wildcard, and then the files, as in s3://lake/in/*")
        wild = _WILD.search(text)
        self.root = text[: text.rfind("/", 0, wild.start() if wild else None) + 1]
        self.segments = [each for each in text[len(self.root) :].split("/") if each]
        if self.segments[-1] == ANY_FOLDERS:
            self.segments.append("*")
        self._each = [re.compile(_expression(each)) for each in self.segments]
        folders = (
            f"(?:{_NOT_HIDDEN}[^/]+/)*" if each == ANY_FOLDERS else f"{_expression(each)}/"
            for each in self.segments[:-1]
        )
        self._whole = re.compile("".join(folders) + self._each[-1].pattern)
        self._drafts = tuple(ending for ending in _DRAFT_ENDINGS if not text.endswith(ending))
        self._is_hive = [text[: each.start()].endswith("=") for each in re.finditer(r"\{key\}", text)]

    def fits(self, path: str) -> bool:
        """Of a path below the root."""
        return self._whole.fullmatch(path) is not None and not path.endswith(self._drafts)

    def fits_segment(self, position: int, name: str) -> bool:
        return self._each[position].fullmatch(name) is not None

    def is_literal(self, position: int) -> bool:
        return not _WILD.search(self.segments[position])

    def key_of(self, path: str) -> str | None:
        """Several are joined as the `product` mapper splits them. Hive escapes a value, such as 05%3A00."""
        found = self._whole.fullmatch(path)
        parts = zip(found.groups() if found else (), self._is_hive, strict=False)
        return "|".join(unquote(part) if is_hive else part for part, is_hive in parts) or None


def _expression(segment: str) -> str:
    parts = enumerate(_WILD.split(segment))
    body = "".join(_MEANINGS.get(part, "[^/]*") if position % 2 else re.escape(part) for position, part in parts)
    return _NOT_HIDDEN + body if _WILD.match(segment) else body
