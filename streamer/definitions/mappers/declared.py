"""What every kind of mapper shares: its caches, its limits and its identity."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, ClassVar

from streamer import limits
from streamer.definitions.kinds import Kind, canonical_json, read_argument
from streamer.definitions.mappers.base import KeyRefused, Mapper, Target
from streamer.definitions.problems import Invalid, inside
from streamer.definitions.values import read_int, read_list, read_text, shown

MOST_PARTS = 1_000
TOO_DEEP = f"mappers are nested more than {limits.NESTING_LEVELS} levels deep; flatten them into one `chain`"

# Changing these drops nothing that waits.
_ADJUSTABLE = frozenset({"min_count", "weekdays", "exclude", "segments", "allowed_keys", "max_downstream_keys"})


class PartitionMapper(Kind, Mapper):
    """The base class of the mappers. Definitions are data, so a subclass of your own cannot be used."""

    keys: ClassVar[tuple[str, ...]] = ("max_downstream_keys",)
    is_constant = False
    """Every key that it takes is mapped to the same one."""

    def __init__(self, *, max_downstream_keys: int | None = None) -> None:
        self.max_downstream_keys = (
            None
            if max_downstream_keys is None
            else read_argument("max_downstream_keys", read_int, max_downstream_keys, 1)
        )
        self._depth = self._part_count = 1

    @abstractmethod
    def mapped_keys(self, key: str) -> tuple[str, ...]:
        """For a mapper that contains this one: not cached, and not yet held to the limits on a key."""

    def map(self, key: str) -> tuple[Target, ...]:
        return _cached_targets(self, key) if self.key_limit == 1 else _cached_fanned_targets(self, key)

    def _targets(self, key: str) -> tuple[Target, ...]:
        return tuple(map(Target, self.mapped_keys(key)))

    @property
    def document(self) -> dict[str, Any]:
        limit = {"max_downstream_keys": self.max_downstream_keys} if self.max_downstream_keys else {}
        return super().document | limit

    @cached_property
    def identity(self) -> str:
        return canonical_json(_without_adjustable(self.document))

    @property
    def summary(self) -> str:
        return self.kind

    def _read_part(self, value: object, *path: str | int) -> PartitionMapper:
        """A mapper inside this one."""
        from streamer.definitions.mappers.build import build_mapper  # which imports every kind

        with inside(*path):
            part = build_mapper(value)
            if part.is_rollup:
                raise Invalid(
                    f"a rollup cannot be inside a `{self.kind}` mapper, where it would not wait for its members; "
                    "make the rollup the outermost mapper"
                )
        self._depth = max(self._depth, part._depth + 1)
        self._part_count += part._part_count
        if self._depth > limits.NESTING_LEVELS:
            raise Invalid(TOO_DEEP)
        if self._part_count > MOST_PARTS:
            raise Invalid(f"a mapper is made of more than {MOST_PARTS:,} others; use fewer")
        return part

    def _read_parts(self, positional: tuple[object, ...], keyword: object) -> tuple[PartitionMapper, ...]:
        if positional and keyword is not None:
            raise Invalid("give the mappers as positional arguments or as `mappers`, not both")
        if len(positional) == 1 and isinstance(positional[0], list | tuple):
            keyword = positional[0]
        values = read_argument("mappers", read_list, positional if keyword is None else keyword)
        if not values:
            raise Invalid(f"a `{self.kind}` mapper needs at least one mapper in `mappers`", "mappers")
        return tuple(self._read_part(value, "mappers", position) for position, value in enumerate(values))


def _checked_targets(mapper: PartitionMapper, key: str) -> tuple[Target, ...]:
    try:
        targets = mapper._targets(key)
    except OverflowError:
        raise KeyRefused(f"{shown(key)} is too near year 1 or year 9999 for {mapper.summary}") from None
    for target in targets:
        if not target.key:
            raise KeyRefused(f"{shown(key)} is mapped to an empty key")
        if len(target.key) > limits.KEY_LENGTH:
            raise KeyRefused(
                f"{shown(key)} is mapped to a key of {len(target.key):,} characters; the limit is {limits.KEY_LENGTH}"
            )
    if mapper.max_downstream_keys and len(targets) > mapper.max_downstream_keys:
        raise KeyRefused(
            f"{shown(key)} is mapped to {len(targets):,} keys; `max_downstream_keys` is {mapper.max_downstream_keys:,}"
        )
    return targets


# Shared by all mappers, so that memory does not grow with their number. A fan-out's entries are far larger.
_cached_targets = lru_cache(maxsize=32_768)(_checked_targets)
_cached_fanned_targets = lru_cache(maxsize=256)(_checked_targets)


def _without_adjustable(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_adjustable(item) for key, item in value.items() if key not in _ADJUSTABLE}
    return [_without_adjustable(item) for item in value] if isinstance(value, list) else value


def read_items(value: object, what: str) -> list[Any]:
    """A list, or in Python a set or any other iterable."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return read_list(list(value) if is_collection and isinstance(value, Iterable) else value, what)


def read_key_set(value: object, what: str) -> frozenset[str]:
    keys = set()
    for position, item in enumerate(read_items(value, what)):
        with inside(position):
            keys.add(read_text(item, f"a key in {what}", limits.KEY_LENGTH))
    if not keys:
        raise Invalid(f"{what} is empty, so every key would be refused; list at least one")
    return frozenset(keys)


def some_of(keys: Iterable[str]) -> str:
    """The first few, for a message."""
    ordered = sorted(keys)
    return ", ".join(ordered[:5]) + (f" and {len(ordered) - 5:,} more" if len(ordered) > 5 else "")
