"""The typed records say what the schemas say."""

from collections.abc import Mapping, Sequence
from types import NoneType, UnionType
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from streamer.messages import formats, keys, leases, records, stored

PRIMITIVES = {NoneType: "null", bool: "boolean", int: "long", str: "string", bytes: "bytes"}
STORED = {
    keys.REVISION: stored.Revision,
    keys.APPLIED_TRIGGER: stored.TriggerRecord,
    keys.APPLIED_ASSET: stored.AppliedAsset,
    keys.ROUTE: stored.RouteCheckpoint,
    keys.ACTIVITY: stored.AssetActivity,
    keys.OPEN_TRANSACTION: stored.OpenTransaction,
    keys.RESHARD: stored.ReshardRecord,
    keys.SHARD: stored.ShardCheckpoint,
    keys.EMITTED: stored.Emitted,
    keys.LAG: stored.TriggerLag,
    keys.DEFERRED: stored.DeferredInput,
    keys.RECEIPT: records.Receipt,
    keys.DEFINITION: stored.TriggerDefinition,
    keys.STATUS: stored.TriggerStatus,
    keys.ACTIVE: stored.ActiveRunRecord,
    keys.PARKED: stored.ParkedRun,
    keys.APPLIED_POOL: stored.AppliedPool,
    keys.SLOT: stored.SlotRecord,
    keys.LATEST: stored.LatestEvent,
    keys.TICKET: stored.Ticket,
    keys.UPSTREAM: stored.UpstreamWork,
    keys.RERUN: stored.RunRequest,
    keys.APPLIED_NAME: stored.AppliedName,
    keys.LEDGER: stored.LedgerStatus,
    keys.LEDGER_ASSET: stored.LedgerAsset,
    keys.COMPLETENESS: stored.CompletenessRecord,
    keys.COMPLETE: stored.InputCompleteness,
    keys.FOLLOWED: stored.FollowedRun,
    keys.CHAIN_CHECK: stored.ChainCheck,
    keys.RECALL: stored.RecallRequest,
    keys.EVENT: records.MatchedEvent,
    keys.MARK: stored.LedgerFact,
    keys.MOVED: stored.MovedArrival,
    keys.SHARED: stored.SharedArrivalRecord,
    keys.SEEN_IDS: stored.SeenIdsRecord,
    keys.SETTLED: stored.SettledBlock,
    keys.RECORDS: stored.HistoryPack,
    keys.CHECKPOINT: stored.HistoryCheckpoint,
}
DECLARED = [each for module in (formats, leases) for each in vars(module).values() if isinstance(each, formats.Format)]
TYPED = {each: get_args(each.__orig_class__)[0] for each in DECLARED}
TYPED |= {word.codec: record for word, record in STORED.items()}


def shape_of_type(hint):
    if is_typeddict(hint):
        return {name: shape_of_type(each) for name, each in get_type_hints(hint).items()}
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return "string"
    if origin is UnionType:
        return [shape_of_type(each) for each in sorted(arguments, key=lambda each: each is not NoneType)]
    if origin in (list, Sequence):
        return "array", shape_of_type(arguments[0])
    if origin in (dict, Mapping):
        return "map", shape_of_type(arguments[1])
    return PRIMITIVES[hint]


def shape_of_schema(schema):
    match schema:
        case {"type": "record", "fields": fields}:
            return {each["name"]: shape_of_schema(each["type"]) for each in fields}
        case {"type": "array", "items": inner} | {"type": "map", "values": inner}:
            return schema["type"], shape_of_schema(inner)
        case list(branches):
            return [shape_of_schema(each) for each in branches]
    return "long" if schema == "int" else schema


@pytest.mark.parametrize("format", TYPED, ids=lambda format: format.name)
def test_a_record_has_the_fields_and_types_of_its_schema(format):
    assert shape_of_type(TYPED[format]) == shape_of_schema(format.schema)


def test_only_the_schemas_of_the_hot_path_have_no_typed_record():
    paths = [each.relative_to(formats.SCHEMAS).with_suffix("") for each in formats.SCHEMAS.rglob("*.avsc")]
    current = {each.as_posix() for each in paths if not each.suffix}

    assert current - {each.name for each in TYPED} == {keys.READINESS.codec.name, keys.ARRIVAL.codec.name}


def test_the_schema_of_a_notice_names_every_kind():
    (kind,) = [each for each in formats.NOTICE.declared["fields"] if each["name"] == "kind"]

    assert [each for each in records.NOTICE_KINDS if each not in kind["doc"]] == []
