"""The applied definitions, as the definitions topic gives them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import cast
from zlib import crc32

from streamer.definitions.assets import normalize_uri
from streamer.definitions.building import build_plan
from streamer.definitions.patterns import Patterns
from streamer.definitions.plan import Plan
from streamer.definitions.suggestions import closest
from streamer.engine.admission import admit
from streamer.errors import InputError, NotFound
from streamer.messages import keys
from streamer.messages.formats import UnknownFormat
from streamer.messages.records import RoutedDefinition
from streamer.messages.stored import Applied, AppliedAsset, AppliedName, AppliedPool, AppliedTrigger, Revision
from streamer.redact import without_secrets

FORMAT_VERSION = 3
_DECLARATIONS = tuple(
    f"{word}/" for word in (keys.APPLIED_TRIGGER, keys.APPLIED_ASSET, keys.APPLIED_POOL, keys.APPLIED_NAME)
)


def undeclared_name(name: str) -> str:
    """The name under which the events of an asset that is not declared are catalogued."""
    return normalize_uri(name)


def renames_for_secrets(names: Iterable[str]) -> dict[str, str]:
    """Before 0.3.0, a name could be stored with a secret. Applying it again renames it, as `formerly` would."""
    return {cleaned: name for name in sorted(names) if (cleaned := without_secrets(name)) != name}


def shard_of(trigger: str, shards: int) -> int:
    """Of a trigger's id. It is part of the stored format: state lives in the partition that this gives."""
    return crc32(trigger.encode()) % shards


class Catalogue:
    """An asset may have a name in each project. Its canonical name is the first of them in the alphabet."""

    def __init__(self) -> None:
        self.revision: Revision | None = None
        self.records: dict[str, Applied] = {}
        self.triggers: dict[str, AppliedTrigger] = {}
        self.assets: dict[str, list[AppliedAsset]] = {}
        """Each asset's declarations, by canonical name."""
        self.canonical: dict[str, str] = {}
        """The canonical name for each name and URI."""
        self.pools: dict[str, AppliedPool] = {}
        self.formerly: dict[str, str] = {}
        """For a declared name, the one that it replaced."""
        self.patterns = Patterns({})
        self.removed: set[str] = set()
        """Triggers that were removed, and have not been made again."""
        self._names: dict[str, AppliedName] = {}
        self._successors: dict[str, str] = {}
        self._by_id: dict[str, str] = {}
        self._pending: dict[str, Applied | None] = {}

    def take(self, key: str | None, value: bytes | None) -> bool:
        """Take the topic's next record. Changes take effect at a revision, for which this returns True.

        What `apply` cannot have written raises InputError, and changes nothing.
        """
        if revision := self._note(key, value):
            self.revise(self._pending, revision)
            self._pending = {}
        return revision is not None

    def take_all(self, records: Iterable[tuple[str | None, bytes | None]]) -> None:
        """Like `take`, but it skips what is invalid, and indexes once however many revisions there are."""
        changes: dict[str, Applied | None] = {}
        latest = None
        try:
            for key, value in records:
                with suppress(InputError):
                    if revision := self._note(key, value):
                        changes |= self._pending
                        latest, self._pending = revision, {}
        finally:
            if latest:
                self.revise(changes, latest)

    def _note(self, key: str | None, value: bytes | None) -> Revision | None:
        """Returns the record if it is a revision."""
        if key is None or not (key == keys.REVISION or key.startswith(_DECLARATIONS)):
            raise InputError("its key is not that of a definition")
        record = None if value is None else admit(key, value)
        if key != keys.REVISION or record is None:
            self._pending[key] = record
            return None
        if record["format"] > FORMAT_VERSION:
            raise UnknownFormat("A newer release of Streamer applied these definitions: upgrade this one.")
        return cast(Revision, record)

    def revise(self, changes: Mapping[str, Applied | None], revision: Revision | None) -> None:
        self.revision = revision
        self.records = {key: record for key, record in {**self.records, **changes}.items() if record is not None}
        self.triggers = {record["name"]: record for record in self.records.values() if "document" in record}
        named = {key.partition("/")[2] for key in changes if key.startswith(f"{keys.APPLIED_TRIGGER}/")}
        self.removed = (self.removed | named) - self.triggers.keys()
        self._names = {record["name"]: record for record in self.records.values() if "former_names" in record}
        self._by_id = {each["id"]: name for name, each in self._names.items()}
        self._successors = {former: name for name, each in self._names.items() for former in each["former_names"]}
        self.pools = {record["name"]: record for record in self.records.values() if "slots" in record}
        declarations = [record for record in self.records.values() if "uri" in record]
        declarations.sort(key=lambda asset: (asset["name"], asset["project"]))
        self.formerly = {asset["name"]: asset["formerly"] for asset in declarations if asset["formerly"]}
        # Events have no secrets, but what was stored before 0.3.0 may.
        uris = {without_secrets(each["name"]): without_secrets(each["uri"]) for each in declarations if each["uri"]}
        by_uri: dict[str, str] = {}
        by_name: dict[str, str] = {}
        for name in (asset["name"] for asset in declarations):
            cleaned = without_secrets(name)
            first = by_uri.setdefault(uris[cleaned], name) if cleaned in uris else name
            by_name[name] = by_name.setdefault(cleaned, first)
        self.canonical = by_uri | by_name
        for name, former in self.formerly.items():
            # Another project may still declare the old name. It is the same asset.
            old, new = self.resolve(former), self.canonical[name]
            if old is not None and old != new:
                self.canonical = {key: new if each == old else each for key, each in self.canonical.items()}
            self.canonical[former] = self.canonical[normalize_uri(former)] = new
        self.assets = {}
        for asset in declarations:
            self.assets.setdefault(self.canonical[asset["name"]], []).append(asset)
        self.patterns = Patterns(
            {self.canonical[each["name"]]: without_secrets(each["match"]) for each in declarations if each["match"]}
        )

    @property
    def holds_secrets(self) -> bool:
        declarations = (each for declared in self.assets.values() for each in declared)
        return bool(renames_for_secrets(text for each in declarations for text in (each["name"], each["uri"]) if text))

    def current_name(self, trigger: str) -> str:
        """Runs and their statuses go on bearing the name that their trigger had."""
        return trigger if trigger in self.triggers else self._successors.get(trigger, trigger)

    def former_names(self, trigger: str) -> list[str]:
        return self._names[trigger]["former_names"] if trigger in self._names else []

    def id_of(self, trigger: str) -> str:
        """The name under which its state is stored. It is the first that it had, unless that was taken."""
        named = self._names.get(self.current_name(trigger))
        return named["id"] if named else trigger

    def ids_of(self, trigger: str) -> list[str]:
        """Of the trigger that has this name, and of one that had it."""
        names = (trigger, self._successors.get(trigger))
        return [self.id_of(name) for name in names if name is not None and name in self.triggers]

    def name_of(self, id: str) -> str:
        return self._by_id.get(id, id)

    def patterns_of(self, name: str, as_written: str | None = None) -> list[str]:
        """The assets with a `match` that stands for this one, which goes by the name that it is listed under."""
        if not self.patterns:
            return []
        declarations = self.assets.get(name, ())
        if any(each["match"] for each in declarations):
            return []
        declared = (text for each in declarations for text in (each["name"], each["uri"], each["formerly"]) if text)
        return self.patterns.fitting({name, as_written or name, *declared})

    def made_by(self, trigger: AppliedTrigger) -> list[str]:
        return [self.listed_as(asset) for asset in (*trigger["outlets"], *trigger["produces"])]

    def failure_outlets_of(self, trigger: AppliedTrigger) -> list[str]:
        return list(map(self.listed_as, trigger["failure_outlets"]))

    def definition_of(self, trigger: AppliedTrigger) -> RoutedDefinition:
        """As its shard gets it, but for what `Watching` adds."""
        return {
            "project": trigger["project"],
            "document": trigger["document"],
            "sources": self.sources(trigger),
            "renames": {name: self.formerly[name] for name in trigger["operands"] if name in self.formerly},
            "watched_for": 0,
            "lineage": "",
            "name": trigger["name"],
            "makes": {name: self.listed_as(name) for name in (*trigger["outlets"], *trigger["produces"])},
        }

    def resolve(self, name: str) -> str | None:
        """The canonical name of the asset that an event names, if it is declared."""
        find = self.canonical.get
        return find(name) or find(without_secrets(name)) or find(normalize_uri(name))

    def listed_as(self, name: str) -> str:
        """The name under which an asset's events are catalogued, whether or not it is declared."""
        return self.resolve(name) or undeclared_name(name)

    def sources(self, trigger: AppliedTrigger) -> dict[str, str]:
        find = self.canonical.get
        return {operand: find(operand) or find(without_secrets(operand), operand) for operand in trigger["operands"]}

    def trigger(self, name: str) -> AppliedTrigger:
        if name not in self.triggers:
            meant = closest(name, self.triggers)
            hint = f"Did you mean {meant}?" if meant else "`streamer triggers list` shows them."
            hint = f"It is now {self._successors[name]}." if name in self._successors else hint
            raise NotFound(f"No trigger is called {name:.200}. {hint}")
        return self.triggers[name]

    def plan(self, name: str) -> Plan:
        trigger = self.trigger(name)
        return build_plan(name, trigger["project"], trigger["document"])

    @property
    def event_topics(self) -> list[str]:
        return list(self.revision["event_topics"]) if self.revision else []
