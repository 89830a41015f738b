"""The keys of the compacted topics and the history. A key's first word says which format its value has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic

from streamer.messages import stored
from streamer.messages.formats import Fields, Format, UnknownFormat
from streamer.messages.records import MatchedEvent, Receipt, Row

FORMATS: dict[str, Format[Any]] = {}


class Word(str, Generic[Fields]):
    """The first word of a key."""

    codec: Format[Fields]

    def entry(self, record: Fields | None, *rest: str) -> tuple[str, bytes | None]:
        """A key and its value. None deletes the key."""
        return "/".join((self, *rest)), None if record is None else self.codec.encode(record)

    def decode(self, value: bytes, key: str | None = None) -> Fields:
        record: Fields = decode(key or self, value)
        return record


def _word(text: str, schema: str, fields: type[Fields]) -> Word[Fields]:
    word: Word[Fields] = Word(text)
    word.codec = FORMATS[text] = Format(f"internal/{schema}")
    return word


# The definitions topic
REVISION = _word("revision", "revision", stored.Revision)
APPLIED_TRIGGER = _word("applied-trigger", "applied_trigger", stored.TriggerRecord)  # /TRIGGER
APPLIED_ASSET = _word("applied-asset", "applied_asset", stored.AppliedAsset)  # /PROJECT/ASSET
APPLIED_POOL = _word("applied-pool", "applied_pool", stored.AppliedPool)  # /POOL
APPLIED_NAME = _word("applied-name", "applied_name", stored.AppliedName)  # /TRIGGER

# The assets topic
ROUTE = _word("route", "route_checkpoint", stored.RouteCheckpoint)
ACTIVITY = _word("asset", "asset_activity", stored.AssetActivity)  # /ASSET
SLOT = _word("slot", "slot", stored.SlotRecord)  # /TICKET
OPEN_TRANSACTION = _word("open-transaction", "open_transaction", stored.OpenTransaction)
LEDGER = _word("ledger", "ledger_status", stored.LedgerStatus)
LEDGER_ASSET = _word("ledger-asset", "ledger_asset", stored.LedgerAsset)  # /ASSET
COMPLETENESS = _word("completeness", "completeness", stored.CompletenessRecord)  # /ASSET
RECALL = _word("recall", "recall_request", stored.RecallRequest)  # /TRIGGER
RESHARD = _word("reshard", "reshard", stored.ReshardRecord)  # In each shard's partitions too, with /TOPIC

# The ledger topic. After the slash come the asset, the key and a suffix, joined by NULs.
EVENT = _word("event", "ledger_event", MatchedEvent)
MARK = _word("mark", "ledger_fact", stored.LedgerFact)
SKIP = _word("skip", "ledger_fact", stored.LedgerFact)
RETRACTION = _word("retraction", "ledger_fact", stored.LedgerFact)
DOUBT = _word("doubt", "ledger_fact", stored.LedgerFact)  # Its suffix is the run that failed.

# The conditions topic. Here and below, TRIGGER is the trigger's id.
SHARD = _word("shard", "shard_checkpoint", stored.ShardCheckpoint)
EMITTED = _word("emitted", "emitted", stored.Emitted)
RECEIPT = _word("receipt", "receipt", Receipt)
DEFINITION = _word("definition", "trigger_definition", stored.TriggerDefinition)  # /TRIGGER
STATUS = _word("status", "trigger_status", stored.TriggerStatus)  # /TRIGGER
LAG = _word("lag", "trigger_lag", stored.TriggerLag)  # /TRIGGER
ACTIVE = _word("active", "active_run", stored.ActiveRunRecord)  # /TRIGGER/RUN_ID
PARKED = _word("parked", "parked_run", stored.ParkedRun)  # /TRIGGER/RUN_ID
LATEST = _word("latest", "latest_event", stored.LatestEvent)  # /TRIGGER/OPERAND
TICKET = _word("ticket", "ticket", stored.Ticket)  # /TRIGGER/TICKET
UPSTREAM = _word("upstream", "upstream_work", stored.UpstreamWork)  # /TRIGGER/OTHER_TRIGGER/PARTITION
RERUN = _word("rerun", "request", stored.RunRequest)  # /TRIGGER/RUN_ID
FIRE = _word("fire", "request", stored.RunRequest)  # /TRIGGER/COMMAND_ID
MOVED = _word("moved", "moved_arrival", stored.MovedArrival)  # /TRIGGER/DIGEST
COMPLETE = _word("complete", "input_completeness", stored.InputCompleteness)  # /TRIGGER/OPERAND
FOLLOWED = _word("followed", "followed_run", stored.FollowedRun)  # /TRIGGER/RUN_ID
CHAIN_CHECK = _word("chain-check", "chain_check", stored.ChainCheck)  # /TRIGGER/PARTITION
SHELVES: tuple[Word[Any], ...] = (LATEST, TICKET, UPSTREAM, RERUN, FIRE, MOVED, COMPLETE, FOLLOWED, CHAIN_CHECK)

# The partitions topic; with an empty PARTITION, the conditions topic. `engine.storage` types them.
READINESS = _word("readiness", "readiness", Row)  # /TRIGGER/PARTITION
ARRIVAL = _word("arrival", "arrival", Row)  # /TRIGGER/SEQUENCE/PARTITION
SHARED = _word("shared", "shared_arrival", stored.SharedArrivalRecord)  # /TRIGGER/SEQUENCE
SEEN_IDS = _word("ids", "seen_ids", stored.SeenIdsRecord)  # /TRIGGER/NUMBER/PARTITION
SETTLED = _word("settled", "settled_block", stored.SettledBlock)  # /TRIGGER/LOWEST_KEY; always in the partitions topic
DEFERRED = _word("deferred", "deferred_input", stored.DeferredInput)  # /TRIGGER/NUMBER; likewise

# The history topic
RECORDS = _word("records", "history_pack", stored.HistoryPack)  # /TOPIC/TOPIC_ID/PARTITION/END/OLDEST_TIME[/rewind]
CHECKPOINT = _word("checkpoint", "history_checkpoint", stored.HistoryCheckpoint)

# What fastavro, or code that trusts a record, raises when the record is not what it should be.
_SYMPTOMS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, AssertionError)


class CorruptState(UnknownFormat):
    def __init__(self, what: str, cause: Exception) -> None:
        super().__init__(
            f"{what} is damaged ({type(cause).__name__}: {cause!s:.200}). Only workers may write to the state topics. "
            "Put the earlier record back, or apply the definitions under a new --prefix."
        )


@contextmanager
def reading_state() -> Iterator[None]:
    """For code that fits stored records together."""
    try:
        yield
    except _SYMPTOMS as error:
        raise CorruptState("The stored state", error) from error


def format_of(key: str) -> Format[Any]:
    try:
        return FORMATS[key.partition("/")[0]]
    except KeyError:
        raise UnknownFormat(
            f"A stored record has the unknown key {key!r:.80}. A newer release of Streamer probably wrote it: "
            "upgrade this one."
        ) from None


def encode(key: str, record: Mapping[str, object] | None) -> bytes | None:
    """None, which deletes the key, stays None."""
    return None if record is None else format_of(key).encode(record)


def decode(key: str, value: bytes) -> Any:
    """For a key whose word is not known beforehand."""
    try:
        return format_of(key).decode(value)
    except _SYMPTOMS as error:
        raise CorruptState(f"The stored record {key!r:.300}", error) from None
