"""Signals, joined from inputs that are encoded once, however many shards get them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, cast

from streamer.messages import keys
from streamer.messages.encoder import array, compile_encoder, joined_array, long
from streamer.messages.fields import NO_EXTRA
from streamer.messages.formats import SIGNALS
from streamer.messages.records import Fact, RoutedInput

_SCHEMA: Any = SIGNALS.schema
_EVENT, _INSTRUCTION, _MATCHED, _FACT = _SCHEMA["fields"][1]["type"]["items"]

# An Avro union starts with the number of its branch.
EVENT_BRANCH = long(0)
encode_event = compile_encoder(_EVENT)
encode_instruction = compile_encoder(_INSTRUCTION, header=long(1))
MATCHED_BRANCH = long(2)
encode_matched = compile_encoder(_MATCHED)
NO_OWN_ASSET = long(0)
"""What makes an encoded event a `MatchedEvent`, as the ledger keeps it."""
encode_fact = compile_encoder(_FACT, header=long(3))


def new_fact(kind: str, asset: str, own_asset: str, key: str | None, at: int, **others: Any) -> Fact:
    """By default it is for every reader, and arrives as it comes about."""
    defaults = {"id": "", "time": at, "source": None, "extra": NO_EXTRA, "arrived_at": at, "trigger": "", "recall": ""}
    fact = {"kind": kind, "asset": asset, "own_asset": own_asset, "partition_key": key or None, "at": at}
    return cast(Fact, {**defaults, **fact, **others})


def encode_input(item: RoutedInput) -> bytes:
    if "action" in item:
        return encode_instruction(item)
    if "kind" in item:
        return encode_fact(item)
    return MATCHED_BRANCH + encode_matched(item) if "own_asset" in item else EVENT_BRANCH + encode_event(item)


def pack(sequence: int, inputs: Collection[bytes], clock: int, routed_at: int) -> bytes:
    return b"".join((SIGNALS.header, long(sequence), array(inputs), long(clock), long(routed_at)))


def encode_activity(count: int, updated_at: int, listed: int, events: bytearray) -> bytes:
    """`events` has `listed` encoded events, end to end."""
    return b"".join((keys.FORMATS[keys.ACTIVITY].header, long(count), long(updated_at), joined_array(listed, events)))
