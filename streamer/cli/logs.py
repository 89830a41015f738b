"""Logs of long-running commands: lines for people, or JSON."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated

import typer

from streamer import times
from streamer.cli.output import plain, warn
from streamer.redact import Secrets

_REPEAT_SECONDS = 10


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


FormatOption = Annotated[LogFormat, typer.Option(envvar="STREAMER_LOG_FORMAT", help="How to write the log.")]
LevelOption = Annotated[LogLevel, typer.Option(envvar="STREAMER_LOG_LEVEL", help="The least that is logged.")]


class _Masking(logging.Formatter):
    def __init__(self, layout: str | None = None, time_layout: str | None = None) -> None:
        super().__init__(layout, time_layout)
        self.masked = Secrets(os.environ).masked


class _Text(_Masking):
    converter = staticmethod(time.gmtime)

    def format(self, record: logging.LogRecord) -> str:
        return plain(self.masked(super().format(record)))


class _Json(_Masking):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": times.iso(int(record.created * times.SECOND)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self.masked(record.getMessage()),
        }
        if record.exc_info:
            line["exception"] = self.masked(self.formatException(record.exc_info))
        return json.dumps(line)


class _Unrepeated(logging.Filter):
    """Trouble that is retried several times a second is logged once in a while."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        self._logged_at = {
            text: at for text, at in list(self._logged_at.items()) if record.created - at < _REPEAT_SECONDS
        }
        return self._logged_at.setdefault(record.getMessage(), record.created) == record.created


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(self.format(record))


@contextmanager
def logged_as_said(name: str, level: int, quiet: str | None = None) -> Iterator[None]:
    """Bare lines, like a command's own warnings, where standard output is what matters. Not the logger `quiet`'s."""
    logger, handler = logging.getLogger(name), _ToStandardError()
    handler.setFormatter(_Text())
    logger.setLevel(level)
    logger.addHandler(handler)
    handler.addFilter(lambda record: record.name != quiet)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def start_logging(format: LogFormat = LogFormat.text, level: LogLevel = LogLevel.info) -> None:
    handler = logging.StreamHandler()
    text = _Text("%(asctime)sZ %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_Json() if format is LogFormat.json else text)
    handler.addFilter(_Unrepeated())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.getLogger("botocore").setLevel(logging.WARNING)  # Its debug log holds all that makes up an MSK token.
    logging.getLogger("httpcore").setLevel(logging.WARNING)  # Its debug log holds the headers of each answer.
    for name in ("httpx", "httpx2"):  # The registry's client uses either, and each logs every request as news.
        logging.getLogger(name).setLevel(logging.INFO if level is LogLevel.debug else logging.WARNING)
    # Streamer reports what matters of librdkafka's retries itself.
    logging.getLogger("streamer.librdkafka").setLevel(logging.DEBUG if level is LogLevel.debug else logging.CRITICAL)
