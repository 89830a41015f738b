"""What every kind of mapper shares: its caches, its limits and its identity."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from operator import call
from typing import Any

from streamer import limits
from streamer.definitions import forms
from streamer.definitions.json_values import canonical_json
from streamer.definitions.kinds import Family, Kind
from streamer.definitions.mappers.targets import KeyRefused, Period, Target
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form, setting
from streamer.definitions.values import read_each, read_items, read_list, shown

MOST_PARTS = 1_000
TOO_MANY = f"a mapper is made of more than {MOST_PARTS:,} others; use fewer"
TOO_DEEP = f"mappers are nested more than {limits.NESTING_LEVELS} levels deep; flatten them into one `chain`"
_BURIED_ROLLUP = (
    "a rollup cannot be inside this mapper, where it would not wait for its members; "
    "make it the outermost mapper, or a part of the outermost `product`"
)

# Changing these drops nothing that waits.
_ADJUSTABLE = frozenset({"min_count", "weekdays", "exclude", "segments", "allowed_keys", "max_downstream_keys"})


class PartitionMapper(Kind):
    """The base class of the mappers. Definitions are data, so a subclass of your own cannot be used."""

    is_rollup = False
    recurs = False
    """A rollup to a fixed key: the same key comes round again, so `on_repeat` defaults to `rearm`."""
    member_limit = 0
    """The most members that one period can have."""
    key_limit = 1
    """The most keys that one key can be mapped to."""
    is_constant = False
    """Every key that it takes is mapped to the same one."""
    takes_segment = True
    """As a part of a product. One that does not can be nowhere else."""
    max_downstream_keys: int | None = setting(forms.whole_number(1), "Refuse a key that is mapped to more.")

    def __post_init__(self) -> None:
        super().__post_init__()
        values = (each for value in vars(self).values() for each in (value if isinstance(value, tuple) else (value,)))
        parts = [each for each in values if isinstance(each, PartitionMapper)]
        self._depth: int = 1 + max((part._depth for part in parts), default=0)
        self._part_count: int = 1 + sum(part._part_count for part in parts)
        if self._depth > limits.NESTING_LEVELS:
            raise Invalid(TOO_DEEP)
        if self._part_count > MOST_PARTS:
            raise Invalid(TOO_MANY)

    @abstractmethod
    def mapped_keys(self, key: str) -> tuple[str, ...]:
        """For a mapper that contains this one: not cached, and not yet held to the limits on a key."""

    def map(self, key: str) -> tuple[Target, ...]:
        """Raises KeyRefused. No target means that the key is outside a business calendar, and is ignored."""
        return (_cached_targets if self.key_limit == 1 else _cached_fanned_targets)(self._check, key)

    @cached_property
    def _check(self) -> Callable[[str], tuple[Target, ...]]:
        """It stands for the mapper in the caches, since it is far quicker to hash."""
        return partial(_checked_targets, self)

    def _targets(self, key: str) -> tuple[Target, ...]:
        return tuple(map(Target, self.mapped_keys(key)))

    @cached_property
    def identity(self) -> str:
        """Equal for two mappers if what waits under one may go on waiting under the other."""
        return canonical_json(_without_adjustable(self.document))

    def period_at(self, anchor: int) -> Period:
        """A rollup's period, from its stored anchor."""
        raise TypeError(f"{self.summary} is not a rollup")

    def period_for(self, mapped_key: str) -> Period | None:
        """A rollup's period for a key that nothing has arrived for, if the key tells."""
        return None


MAPPERS = Family[PartitionMapper]("mapper")


def build_mapper(document: object) -> PartitionMapper:
    """From a kind, a mapping or a mapper. Raises `Invalid`."""
    mapper = _build(document)
    if not mapper.takes_segment:
        raise Invalid(
            f"`{mapper.kind}` can only be a part of a `product`; for whole keys, use a `fan_out` to a `segment` window"
        )
    return mapper


def _build(document: object) -> PartitionMapper:
    # Measured before building, which recurses: a document may be very deep, or even contain itself.
    level = [document]
    for _ in range(limits.NESTING_LEVELS):
        level = list({id(part): part for each in level for part in _written_parts(each)}.values())
        if not level:
            return MAPPERS.build(document)
    raise Invalid(TOO_DEEP)


def _written_parts(document: object) -> Iterator[object]:
    if isinstance(document, Mapping):
        yield from (document[key] for key in ("upstream_mapper", "downstream_mapper") if document.get(key))
        if isinstance(document.get("mappers"), list | tuple):
            yield from document["mappers"]


def _read_part(value: object, what: str) -> PartitionMapper:
    part = build_mapper(value)
    if part.is_rollup:
        raise Invalid(_BURIED_ROLLUP)
    return part


def _read_factor(value: object, what: str) -> PartitionMapper:
    factor = _build(value)
    if factor.is_rollup and factor.kind != "rollup":
        raise Invalid(_BURIED_ROLLUP)
    return factor


def _read_parts(
    read: Callable[[object, str], PartitionMapper], value: object, what: str
) -> tuple[PartitionMapper, ...]:
    parts, count = [], 0
    for part in read_each(read, read_list(value, what), what):
        parts.append(part)
        if (count := count + part._part_count) > MOST_PARTS:
            break  # It will be refused, so the rest need not be read.
    if not parts:
        raise Invalid(f"{what} needs at least one mapper")
    return tuple(parts)


def either_parts(positional: tuple[object, ...], keyword: object) -> Any:
    """Airflow's classes take their mappers one by one, and documents take a list."""
    if positional and keyword is not None:
        raise Invalid("give the mappers as positional arguments or as `mappers`, not both")
    if len(positional) == 1 and isinstance(positional[0], list | tuple):
        return positional[0]
    return positional if keyword is None else keyword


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
_Cache = Callable[[Callable[[str], tuple[Target, ...]], str], tuple[Target, ...]]
_cached_targets: _Cache = lru_cache(maxsize=32_768)(call)
_cached_fanned_targets: _Cache = lru_cache(maxsize=256)(call)


def _without_adjustable(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_adjustable(item) for key, item in value.items() if key not in _ADJUSTABLE}
    return [_without_adjustable(item) for item in value] if isinstance(value, list) else value


def _read_keys(value: object, what: str) -> frozenset[str]:
    keys = frozenset(read_each(KEY.read, read_items(value, what), f"a key in {what}"))
    if not keys:
        raise Invalid(f"{what} is empty, so every key would be refused; list at least one")
    return keys


MAPPER = Form(lambda value, _: build_mapper(value), forms.reference("mapper"), lambda mapper: mapper.document)
PART = Form(_read_part, MAPPER.schema, MAPPER.write)
PARTS = Form(
    partial(_read_parts, _read_part), forms.list_schema(MAPPER.schema), lambda parts: [part.document for part in parts]
)
FACTORS = Form(partial(_read_parts, _read_factor), PARTS.schema, PARTS.write)
KEY = forms.text(limits.KEY_LENGTH)
KEYS = Form(_read_keys, forms.list_schema(KEY.schema), sorted)


def some_of(keys: Iterable[str]) -> str:
    """The first few, for a message."""
    ordered = sorted(keys)
    return ", ".join(ordered[:5]) + (f" and {len(ordered) - 5:,} more" if len(ordered) > 5 else "")
