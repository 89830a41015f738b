"""What `--topic-config` may change about new topics, and what it costs to go without a setting."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from streamer import times
from streamer.definitions.problems import Invalid
from streamer.definitions.values import read_duration
from streamer.errors import InputError

Overrides = Mapping[str, str]
"""An empty value drops the setting."""

WHY_REQUIRED = {
    "message.timestamp.type": "Inputs are ordered by when the broker appended them",
    "cleanup.policy": "Any other policy loses records",
}
_COSTS = {
    "segment.ms": "Old state may be compacted later, so a worker may take longer to take over a shard.",
    "segment.bytes": "Busy state may be compacted later, so a worker may take longer to take over a shard.",
    "min.compaction.lag.ms": (
        "A replaced definition may be compacted before the events that it applies to are routed, and they would "
        "miss its trigger. Change definitions only while the workers are caught up."
    ),
    "min.insync.replicas": "If the cluster's default is 1, the loss of one broker can lose or repeat runs.",
    "retention.ms": "The cluster's default decides how long an outage may last before input is lost.",
}
# Managed services keep these to themselves. Retention is not among them: how much may be lost is the user's choice.
DISPENSABLE = ("segment.ms", "segment.bytes", "min.compaction.lag.ms", "min.insync.replicas")


def parse_overrides(pairs: Iterable[str]) -> Overrides:
    overrides = {}
    for pair in pairs:
        name, equals, value = map(str.strip, pair.partition("="))
        if not (name and equals):
            raise InputError(f"--topic-config must be NAME=VALUE, or NAME= to drop a setting, not {pair!r:.80}")
        if name in WHY_REQUIRED:
            raise InputError(f"--topic-config cannot change {name}. {WHY_REQUIRED[name]}.")
        if not value and name not in _COSTS:
            raise InputError(f"--topic-config cannot drop {name:.80}: Streamer sets only {', '.join(_COSTS)}.")
        overrides[name] = value
    return overrides


def parse_keep_runs(text: str) -> int:
    try:
        duration = read_duration(text, "--keep-runs")
    except Invalid as error:
        raise InputError(f"{error}.") from None
    if duration < times.SECOND:
        raise InputError(f"--keep-runs must be 1s or more, not {text!r:.80}.")
    return duration - duration % times.MILLISECOND


def overridden(defaults: Mapping[str, str], overrides: Overrides) -> dict[str, str]:
    """One of Streamer's own settings changes only where it is set: the definitions' lag would bloat the state."""
    relevant = {name: value for name, value in overrides.items() if name in defaults or name not in _COSTS}
    return {name: value for name, value in {**defaults, **relevant}.items() if value}


def dropped_warning(name: str) -> str:
    return f"New topics go without {name}. {_COSTS[name]}"


def refused_warning(name: str) -> str:
    if name == "retention.ms":
        return "Kafka refused to keep runs for 400 days, so the history has your retention.ms. See --keep-runs."
    if name == "cleanup.policy":
        return "Kafka refused cleanup.policy=compact,delete, so the logs are not compacted, and take more room."
    return f"Kafka refused {name}, so new topics go without it. {_COSTS[name]}"
