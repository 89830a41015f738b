"""Passing a process's output on to the runner's own, less its secrets, and keeping its end."""

from __future__ import annotations

import codecs
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO

from streamer.redact import Secrets
from streamer.runner.jobs import Attempt, subject_of
from streamer.runner.output import COLOURS, Output
from streamer.runner.processes import PipeReader

_CHUNK_BYTES = 64 * 1024
_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2
_RETURNS = re.compile(r"(?<!\r)\r++$", re.MULTILINE)
_whole_lines = threading.Lock()


def inherited(attempt: Attempt) -> list[PipeReader]:
    """The process writes where the runner does, and nothing is kept."""
    return []


def verbatim(attempt: Attempt) -> list[PipeReader]:
    """Each stream goes on by itself. Two pipes do not show which was written last, so a failure quotes the errors."""
    output = attempt.output
    output.errors = Output(output.secrets)
    return [partial(_copy, [output], _STANDARD_OUTPUT), partial(_copy, [output, output.errors], _STANDARD_ERROR)]


def to_standard_error(attempt: Attempt) -> list[PipeReader]:
    """Both streams go there, which leaves standard output to the command's own answer."""
    return [partial(_copy, [attempt.output], _STANDARD_ERROR)]


def labelled(attempt: Attempt) -> list[PipeReader]:
    """Both streams go to standard output. Each line says whose it is, since many jobs write at once."""
    label, output = f"{subject_of(attempt.run)} | ", attempt.output

    def copy_lines(pipe: IO[bytes]) -> None:
        for lines in _masked_lines(pipe, [output], "\n"):
            text = lines.decode(errors="replace").removesuffix("\n")
            if "\r" in text:
                text = _RETURNS.sub("", text)
            data = (label + text.replace("\n", f"\n{label}") + "\n").encode()
            with _whole_lines:
                _write(_STANDARD_OUTPUT, data)

    return [copy_lines]


def _copy(outputs: list[Output], stream: int, pipe: IO[bytes]) -> None:
    for lines in _masked_lines(pipe, outputs, "\r\n"):  # A progress bar ends its lines with a carriage return.
        _write(stream, lines)


def _kept(pipe: IO[bytes], outputs: list[Output]) -> Iterator[bytes]:
    """The outputs get whole lines, so that the other stream cannot come between the halves of a secret."""
    unended = b""
    while chunk := pipe.read(_CHUNK_BYTES):
        data = unended + chunk
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 or (len(data) if len(data) > _CHUNK_BYTES else 0)
        for output in outputs:
            output.add(data[:end])
        unended = data[end:]
        yield chunk
    for output in outputs:
        output.add(unended)


def _masked_lines(pipe: IO[bytes], outputs: list[Output], line_ends: str) -> Iterator[bytes]:
    """A line waits for its end, since a secret may come in two writes. Only a very long one goes on in parts."""
    secrets, decoder = outputs[0].secrets, codecs.getincrementaldecoder("utf-8")("surrogateescape")
    waiting, sent = "", 0
    for chunk in _kept(pipe, outputs):
        waiting += decoder.decode(chunk)
        if end := max(map(waiting.rfind, line_ends)) + 1:
            yield _masked(secrets, waiting[:end], sent, end)
            waiting, sent = waiting[end:], 0
        elif len(waiting) > _CHUNK_BYTES + 2 * (margin := secrets.longest):
            yield _masked(secrets, waiting, sent, len(waiting) - margin)
            waiting, sent = waiting[-2 * margin :], margin
    if waiting := waiting + decoder.decode(b"", final=True):
        yield _masked(secrets, waiting, sent, len(waiting))


def _masked(secrets: Secrets, text: str, start: int, end: int) -> bytes:
    """Colours are kept, unless they split a secret from what gives it away."""
    shown = secrets.masked(text, start, end)
    if "\x1b" in text:
        plain_start, plain_end = (len(COLOURS.sub("", text[:place])) for place in (start, end))
        plain = secrets.masked(COLOURS.sub("", text), plain_start, plain_end)
        shown = shown if COLOURS.sub("", shown) == plain else plain
    return shown.encode(errors="surrogateescape")


def _write(stream: int, data: bytes) -> None:
    with suppress(OSError):  # A job goes on when nobody reads the runner's output any more.
        while data:
            data = data[os.write(stream, data) :]
