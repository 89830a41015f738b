"""Whose a run, a notice or a command is. Each bears the name of its time, which may since have passed to another."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from confluent_kafka import Message

from streamer import times
from streamer.engine.admission import admit
from streamer.errors import InputError
from streamer.kafka.applied import text_key
from streamer.kafka.reading import appended_at
from streamer.messages import keys

_SLACK = times.HOUR  # A worker's clock may be past the time of the `apply` that it is carrying out.


class Naming(NamedTuple):
    """The name that a record bears, and when it was given that."""

    name: str
    at: int


class _Tenure(NamedTuple):
    """A trigger's time under a name that it has given up."""

    successor: str
    """What it is called now."""
    renamed_at: int
    until: int = times.LATEST
    """What bears the name from then on is another trigger's."""


@dataclass(frozen=True)
class Renames:
    """The definitions topic tells when names changed. Once compacted, it has only each trigger's last rename."""

    tenures: Mapping[str, tuple[_Tenure, ...]] = field(default_factory=dict)
    """By former name, oldest first."""
    arrivals: Mapping[str, int] = field(default_factory=dict)
    """When a trigger was last renamed to each name."""
    first_defined: dict[str, int] = field(default_factory=dict, compare=False)
    """When each name was first seen in a definition. It is added to in place, since no name changes hands by that."""

    @classmethod
    def from_json(cls, text: str) -> Renames:
        tenures, *others = json.loads(text)
        return cls({name: tuple(_Tenure(*each) for each in some) for name, some in tenures.items()}, *others)

    def to_json(self) -> str:
        return json.dumps([self.tenures, self.arrivals, self.first_defined])

    def current(self, name: str, at: int) -> str:
        """The trigger that had this name at that time."""
        return next((each.successor for each in self.tenures.get(name, ()) if at < each.until), name)

    def former_names(self, triggers: Collection[str]) -> set[str]:
        return {name for name, tenures in self.tenures.items() if any(each.successor in triggers for each in tenures)}

    def after(self, message: Message) -> Renames:
        """With the next record of the definitions topic. It is the same object unless a name changed hands."""
        key, value, at = text_key(message) or "", message.value(), appended_at(message)
        word, _, name = key.partition("/")
        if value is not None and word == keys.APPLIED_NAME:
            with suppress(InputError):  # The router dead-letters it.
                if former_names := admit(key, value)["former_names"]:
                    return self._renamed(former_names, name, at)
        elif value is not None and word == keys.APPLIED_TRIGGER:
            self.first_defined.setdefault(name, at)
            if name in self.tenures and self.tenures[name][-1].until == times.LATEST:
                *earlier, last = self.tenures[name]
                ended = last._replace(until=min(at, last.renamed_at + _SLACK))
                return replace(self, tenures={**self.tenures, name: (*earlier, ended)})
        return self

    def _renamed(self, former_names: list[str], name: str, at: int) -> Renames:
        old, tenures = former_names[-1], dict(self.tenures)
        for former in tenures.keys() & former_names:
            tenures[former] = tuple(
                each._replace(successor=name) if each.successor == old else each for each in tenures[former]
            )
        tenures[old] = (*tenures.get(old, ()), _Tenure(name, at))
        # Compaction has taken the earlier renames, so a definition that is left under such a name is another trigger's.
        for former in set(former_names) - tenures.keys() - {name}:
            tenures[former] = (_Tenure(name, at, self.first_defined.get(former, times.LATEST)),)
        return replace(self, tenures=tenures, arrivals={**self.arrivals, name: at})
