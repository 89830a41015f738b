"""Telling dbt which partition to build."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

import yaml

from streamer import times
from streamer.errors import InputError
from streamer.integrations.dbt.batches import batch_period
from streamer.integrations.dbt.command_line import CommandLine

# dbt renders a var as Jinja, and a model pastes it into SQL.
_INERT = re.compile(r"[\w .:+=@,/|-]+")
_TAKE_EVENT_TIMES = ("build", "run")


def for_partitions(
    arguments: Sequence[str], keys: Sequence[str], periods: Sequence[Sequence[int]] = ()
) -> tuple[list[str], tuple[str, ...]]:
    """dbt's arguments, and the event times to start and end at, if any. What the arguments set already stays.

    `periods` holds each key's start and end, if its trigger knows them.
    """
    line = CommandLine(arguments)
    if not keys or line.command == "retry":  # A retry has the vars of what it retries.
        return list(arguments), ()
    if unsafe := next((key for key in keys if not _INERT.fullmatch(key)), None):
        raise InputError(
            f"The partition key {unsafe!r:.80} is not given to dbt, where it might be read as SQL or Jinja. "
            "Keys may hold letters, digits, spaces and _.:+=@,/|-"
        )
    event_times: tuple[str, ...] = ()
    variables: dict[str, object] = {"partition_keys": list(keys)} | ({} if keys[1:] else {"partition_key": keys[0]})
    if periods := periods or list(filter(None, map(batch_period, keys))):
        start, end = _in_utc(min(start for start, _ in periods)), _in_utc(max(end for _, end in periods))
        variables |= {"partition_start": start, "partition_end": end}
        if line.command in _TAKE_EVENT_TIMES and not (
            line.setting("event-time-start") or line.setting("event-time-end")
        ):
            event_times = (start, end)
    return [*line.without("--vars"), "--vars", _merged(line.option("vars"), variables)], event_times


def _in_utc(instant: int) -> str:
    return times.to_datetime(instant).replace(tzinfo=None).isoformat(timespec="seconds")


def _merged(text: str | None, variables: dict[str, object]) -> str:
    """The user's are kept as they were written, so that dbt takes each for what it would have."""
    try:
        given, written = yaml.safe_load(text or "{}"), yaml.compose(text or "{}", yaml.SafeLoader)
    except (yaml.YAMLError, ValueError):
        given = written = None
    if not (isinstance(given, dict) and written):
        raise InputError("dbt's --vars must be a YAML mapping, such as '{region: eu}'.")  # It may hold secrets.
    for name, value in variables.items():
        if name not in given:
            quoted = yaml.compose(json.dumps(value, ensure_ascii=False), yaml.SafeLoader)
            written.value.append((yaml.ScalarNode("tag:yaml.org,2002:str", name), quoted))
    merged: str = yaml.serialize(written, Dumper=yaml.SafeDumper, allow_unicode=True)
    return merged
