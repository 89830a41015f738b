"""What mappers, windows and schedules share: each is written `{kind: ..., ...}`, and is known by that document."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar, TypeVar

from streamer.definitions.problems import Invalid, inside
from streamer.definitions.values import did_you_mean, read_mapping, shown

T = TypeVar("T")


def canonical_json(document: object) -> str:
    return json.dumps(document, sort_keys=True, separators=(",", ":"))


class Kind(ABC):
    """An immutable value. Each key of its document is also a keyword argument of its class."""

    kind: ClassVar[str]
    keys: ClassVar[tuple[str, ...]] = ()
    required_keys: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """The document's other keys, with None for those left at their default."""

    @property
    def document(self) -> dict[str, Any]:
        return {"kind": self.kind} | {key: value for key, value in self._arguments().items() if value is not None}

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


def build_kind(document: object, noun: str, classes: Mapping[str, type[K]]) -> K:
    """From a kind alone, or a mapping."""
    choices = f"the kinds are {', '.join(classes)}"
    if isinstance(document, type) and issubclass(document, Kind):
        raise Invalid(f"{document.__name__} is a class, not a {noun}; call it: {document.__name__}(...)")
    if not isinstance(document, str | Mapping):
        raise Invalid(f"a {noun} must be a kind, or a mapping with `kind`, not {shown(document)}; {choices}")
    fields = {"kind": document} if isinstance(document, str) else document
    kind = fields.get("kind")
    if kind is None:
        raise Invalid(f"a {noun} needs `kind`; {choices}")
    if not isinstance(kind, str) or kind not in classes:
        path = () if isinstance(document, str) else ("kind",)
        raise Invalid(f"unknown {noun} kind {shown(kind)}{did_you_mean(kind, classes) or '; ' + choices}", *path)
    chosen = classes[kind]
    read_mapping(fields, f"the `{kind}` {noun}", ("kind", *chosen.keys), chosen.required_keys)
    return chosen(**{key: value for key, value in fields.items() if key != "kind" and value is not None})


def read_argument(key: str, read: Callable[..., T], value: object, *options: Any) -> T:
    """Call a reader that takes `(value, what, ...)`, so that its errors name `key` and point at it."""
    with inside(key):
        return read(value, f"`{key}`", *options)


def json_schema_of(classes: Mapping[str, type[K]], key_schemas: Mapping[str, object]) -> list[dict[str, Any]]:
    """One JSON Schema for the mapping of each kind, described by the first line of its class's docstring."""
    return [
        {
            "type": "object",
            "description": (each.__doc__ or kind).splitlines()[0],
            "properties": {"kind": {"const": kind}} | {key: key_schemas[key] for key in each.keys},
            "required": ["kind", *each.required_keys],
            "additionalProperties": False,
        }
        for kind, each in classes.items()
    ]
