"""What mappers, windows and schedules share: each is written `{kind: ..., ...}`, and is known by that document."""

from __future__ import annotations

import json
from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial
from typing import Any, ClassVar, Generic, TypeVar
from weakref import WeakValueDictionary

from streamer.definitions.json_values import canonical_json
from streamer.definitions.problems import Invalid, Problems
from streamer.definitions.settings import Schema, settings_of
from streamer.definitions.values import did_you_mean, read_mapping, shown


class Kind(ABC):
    """An immutable value. Each subclass is a dataclass, whose settings are its arguments and its document's keys."""

    kind: ClassVar[str]
    also_required: ClassVar[tuple[str, ...]] = ()
    """Keys that a document must have, although their arguments have a default."""

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        """The fields hold what was written until this has read them. A subclass then checks how they fit together."""
        with Problems() as problems:
            vars(self).update(settings_of(type(self)).read(vars(self), problems, "`{}`"))

    @cached_property
    def document(self) -> dict[str, Any]:
        """Made once for the thousands of triggers that may share it, so it must not be changed."""
        return self._document()

    def _document(self) -> dict[str, Any]:
        return {"kind": self.kind} | settings_of(type(self)).write(partial(getattr, self))

    @property
    def summary(self) -> str:
        """A few words for people."""
        return self.kind

    @cached_property
    def canonical(self) -> str:
        return canonical_json(self.document)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kind) and self.canonical == other.canonical

    def __hash__(self) -> int:
        return hash(self.canonical)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.document.items() if key != "kind")
        return f"{type(self).__name__}({arguments})"


K = TypeVar("K", bound=Kind)
Member = TypeVar("Member", bound=type[Kind])


class Family(Generic[K]):
    """The kinds of mapper, of window or of schedule. A kind joins with `@FAMILY.add`."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self.kinds: dict[str, Any] = {}
        self._classes: set[type] = set()
        self._shared: WeakValueDictionary[str, K] = WeakValueDictionary()
        # Thousands of triggers use the same few mappers and schedules, which need reading only once.
        self.stored = lru_cache(maxsize=256)(lambda text: self.build(json.loads(text)))
        self._of_texts = lru_cache(maxsize=256)(lambda items: self._read(dict(items)))
        self._alone = cache(self._read)

    def add(self, member: Member) -> Member:
        self.kinds.setdefault(member.kind, member)
        self._classes.add(member)
        return member

    def build(self, document: Any) -> K:
        """From a kind alone, a mapping or an instance. Equal documents give the same object."""
        noun, name = self._noun, type(document).__name__
        if isinstance(document, type) and issubclass(document, Kind):
            raise Invalid(f"{document.__name__} is a class, not a {noun}; call it: {document.__name__}(...)")
        if isinstance(document, Kind) and type(document) not in self._classes:
            raise Invalid(
                f"{name} is not one of Streamer's {noun}s, and no user code runs in a worker; use a built-in one"
            )
        built: K
        if isinstance(document, str):
            built = self._alone(document)
        elif isinstance(document, dict) and all(isinstance(each, str) for each in document.values()):
            built = self._of_texts(tuple(document.items()))  # Only texts, since 1, 1.0 and true are equal as keys.
        else:
            built = document if type(document) in self._classes else self._read(document)
        return self._shared.setdefault(built.canonical, built)

    def _read(self, document: object) -> Any:
        noun, choices = self._noun, f"the kinds are {', '.join(self.kinds)}"
        if not isinstance(document, str | Mapping):
            raise Invalid(f"a {noun} must be a kind, or a mapping with `kind`, not {shown(document)}; {choices}")
        written = {"kind": document} if isinstance(document, str) else document
        kind = written.get("kind")
        if kind is None:
            raise Invalid(f"a {noun} needs `kind`; {choices}")
        if not isinstance(kind, str) or kind not in self.kinds:
            path = () if isinstance(document, str) else ("kind",)
            raise Invalid(f"unknown {noun} kind {shown(kind)}{did_you_mean(kind, self.kinds) or '; ' + choices}", *path)
        settings, required = settings_of(self.kinds[kind]), self._required(kind)
        read_mapping(written, f"the `{kind}` {noun}", ("kind", *settings.keys), required)
        return self.kinds[kind](**{key: written[key] for key in settings.keys if written.get(key) is not None})

    def _required(self, kind: str) -> tuple[str, ...]:
        return (*settings_of(self.kinds[kind]).required, *self.kinds[kind].also_required)

    def schemas(self) -> list[Schema]:
        """The kinds that may stand alone, then the mapping of each, described by its class's docstring."""
        alone = [kind for kind in self.kinds if not self._required(kind)]
        schemas: list[Schema] = [{"enum": alone}] if alone else []
        for kind, member in self.kinds.items():
            schema = settings_of(member).schema()
            properties = {"kind": {"const": kind}} | schema["properties"]
            required = ["kind", *self._required(kind)]
            schemas.append(schema | {"description": member.__doc__, "properties": properties, "required": required})
        return schemas
