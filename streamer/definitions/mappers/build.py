"""Making a mapper from its document."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from weakref import WeakValueDictionary

from streamer import limits
from streamer.definitions.kinds import build_kind
from streamer.definitions.mappers import temporal
from streamer.definitions.mappers.allowed import AllowedKeyMapper
from streamer.definitions.mappers.base import Mapper
from streamer.definitions.mappers.chain import ChainMapper
from streamer.definitions.mappers.declared import TOO_DEEP, PartitionMapper
from streamer.definitions.mappers.fan_out import FanOutMapper
from streamer.definitions.mappers.fixed import FixedKeyMapper
from streamer.definitions.mappers.identity import IdentityMapper
from streamer.definitions.mappers.product import ProductMapper
from streamer.definitions.mappers.rollup import RollupMapper
from streamer.definitions.problems import Invalid

_CLASSES: tuple[type[PartitionMapper], ...] = (
    IdentityMapper,
    temporal.StartOfHourMapper,
    temporal.StartOfDayMapper,
    temporal.StartOfWeekMapper,
    temporal.StartOfMonthMapper,
    temporal.StartOfQuarterMapper,
    temporal.StartOfYearMapper,
    AllowedKeyMapper,
    FixedKeyMapper,
    ChainMapper,
    ProductMapper,
    RollupMapper,
    FanOutMapper,
)
MAPPER_CLASSES = {each.kind: each for each in _CLASSES}

_shared: WeakValueDictionary[str, PartitionMapper] = WeakValueDictionary()


def build_mapper(document: object) -> PartitionMapper:
    """From a kind, a mapping or a mapper. Equal documents give the same object. Raises `Invalid`."""
    if not isinstance(document, Mapper):
        _check_depth(document)
        mapper = build_kind(document, "mapper", MAPPER_CLASSES)
    elif isinstance(document, PartitionMapper) and type(document) in _CLASSES:
        mapper = document
    else:
        raise Invalid(
            f"{type(document).__name__} is not one of Streamer's mappers, and no user code runs in a worker; "
            "combine the built-in ones, or map the key before publishing it"
        )
    return _shared.setdefault(mapper.canonical, mapper)


def _check_depth(document: object) -> None:
    """Before building, which recurses: a document may be very deep, or even contain itself."""
    level = [document]
    for _ in range(limits.NESTING_LEVELS):
        level = list({id(part): part for each in level for part in _parts(each)}.values())
        if not level:
            return
    raise Invalid(TOO_DEEP)


def _parts(document: object) -> Iterator[object]:
    if isinstance(document, Mapping):
        yield from (document[key] for key in ("upstream_mapper", "downstream_mapper") if document.get(key))
        if isinstance(document.get("mappers"), list | tuple):
            yield from document["mappers"]
