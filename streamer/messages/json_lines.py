"""Reading JSON Lines, as editors and shells save them."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from streamer.errors import InputError
from streamer.messages.fields import parse_json


def place(path: str | os.PathLike[str], line: int) -> str:
    """How an error names a line."""
    return f"{_name(path)}, line {line}"


def read_json_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and object. `-` is standard input, and blank lines are passed over."""
    # Not `splitlines`: a JSON string may hold U+2028 and the like.
    lines = _read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for number, line in enumerate(lines, 1):
        if line := line.removeprefix("\ufeff").strip():  # Files that were joined have a BOM each.
            try:
                yield number, parse_json(line, "the line")
            except InputError as error:
                hint = "; write one whole JSON object on each line" if line[0] == "[" or line == "{" else ""
                cause = str(error).replace(": line 1 column", " at column")
                raise InputError(f"{place(path, number)}: {cause}{hint}") from None


def _read_text(path: str | os.PathLike[str]) -> str:
    try:
        data = sys.stdin.buffer.read() if os.fspath(path) == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {_name(path)}: {error.strerror}.") from None
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{place(path, line)}: the text is not valid {error.encoding}; save it as UTF-8") from None


def _name(path: str | os.PathLike[str]) -> str:
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)
