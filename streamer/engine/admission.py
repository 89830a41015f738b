"""Checks of the records on the definitions topic, which another tool than `apply` may have written."""

from __future__ import annotations

import re
from typing import Any

from streamer import limits
from streamer.definitions.building import build_plan
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.forms import TOPIC_PATTERN
from streamer.definitions.plan import NAME_PATTERN, Plan
from streamer.errors import InputError
from streamer.messages import keys
from streamer.messages.fields import check_extra, check_text
from streamer.messages.records import RoutedDefinition
from streamer.messages.stored import AppliedAsset, AppliedName, AppliedPool, AppliedTrigger, Revision, TriggerRecord

_NAME = re.compile(NAME_PATTERN)
_TOPIC = re.compile(TOPIC_PATTERN)
_FRAMING_BYTES = 4
ID_SUFFIX = "~"
"""Before a number in the id of a trigger whose name is another's id. No name has this character."""


def admit(key: str, value: bytes) -> Any:
    """The record, if `apply` could have written it. Else InputError."""
    kind, _, place = key.partition("/")
    # A release that changes these schemas also raises the revision's format, and that is what stops an older one.
    if not keys.FORMATS[kind].wrote(value):
        raise InputError(f"it does not start with the Avro single-object header of its key's kind, {kind}")
    try:
        record = keys.FORMATS[kind].decode(value)
        record = _CHECKS[kind](place, record) or record
    except Exception as error:  # fastavro and `build_plan` raise whatever the bytes lead them into
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"it is not a valid {kind} ({reason:.300})") from None
    return record


def routed_size(definition: RoutedDefinition) -> int:
    """About how many bytes a trigger's definition takes on its way to its shard."""
    pairs = [
        *definition["sources"].items(),
        *definition["renames"].items(),
        *definition["makes"].items(),
    ]
    return len("".join([definition["document"], *map("".join, pairs)]).encode()) + _FRAMING_BYTES * len(pairs)


def applied_trigger(plan: Plan) -> AppliedTrigger:
    return {
        "name": plan.name,
        "project": plan.project,
        "document": plan.document,
        "operands": sorted(plan.operands.keys() - {SCHEDULE}),
        "outlets": list(plan.outlets),
        "produces": list(plan.produces),
        "failure_outlets": list(plan.failure_outlets),
        "complete_operands": sorted(name for name, each in plan.operands.items() if each.complete),
        "priority": plan.priority,
        "builds_on": sorted(plan.builds_on),
        "pool": plan.pool,
        "upstream_wait": plan.run_timeout if plan.wait_for_upstream else 0,
        "formerly": plan.formerly,
    }


def too_large_to_route(name: str) -> str:
    return (
        f"The trigger {name}, with the names that other projects give its assets, is larger than the limit of "
        f"{limits.RUN_BYTES // limits.KIB} KiB. Shorten those names or split the trigger."
    )


def _check_revision(_: str, revision: Revision) -> None:
    check_text(revision["id"], "id", limits.KEY_LENGTH)
    _require(0 < revision["number"] < 2**62, "its number is out of range")
    _require(all(map(_TOPIC.fullmatch, revision["event_topics"])), "an event topic's name is not legal")


def _check_asset(place: str, asset: AppliedAsset) -> None:
    _require(place == f"{asset['project']}/{asset['name']}", "its key names another asset")
    check_text(asset["name"], "name", limits.NAME_LENGTH)
    if asset["uri"] is not None:
        check_text(asset["uri"], "uri", limits.JSON_BYTES)  # Normalising escapes a query, which lengthens it.
    for field in ("match", "formerly"):
        if (text := asset.get(field)) is not None:
            check_text(text, field, limits.NAME_LENGTH)
    if (extra := asset.get("extra")) is not None:
        check_extra(extra)


def _check_trigger(place: str, trigger: TriggerRecord) -> AppliedTrigger:
    _require(place == trigger["name"], "its key names another trigger")
    _require(_NAME.fullmatch(place) and _NAME.fullmatch(trigger["project"]), "its name or project is not legal")
    _require(len(trigger["document"].encode()) <= limits.TRIGGER_BYTES, "its document is larger than the limit")
    plan = build_plan(place, trigger["project"], trigger["document"])
    applied = applied_trigger(plan)
    _require(trigger["operands"] == applied["operands"], "its operands are not its document's")
    _require(trigger["outlets"] == applied["outlets"], "its outlets are not its document's")
    return applied


def _check_pool(place: str, pool: AppliedPool) -> None:
    _require(place == pool["name"], "its key names another pool")
    _require(_NAME.fullmatch(place) and _NAME.fullmatch(pool["project"]), "its name or project is not legal")
    _require(0 < pool["slots"] <= limits.POOL_SLOTS, "its size is out of range")


def _check_name(place: str, named: AppliedName) -> None:
    _require(place == named["name"], "its key names another trigger")
    names = (place, named["id"].partition(ID_SUFFIX)[0], *named["former_names"])
    _require(all(map(_NAME.fullmatch, names)) and "/" not in named["id"], "one of its names is not legal")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise InputError(otherwise)


_CHECKS: dict[str, Any] = {
    keys.REVISION: _check_revision,
    keys.APPLIED_ASSET: _check_asset,
    keys.APPLIED_NAME: _check_name,
    keys.APPLIED_POOL: _check_pool,
    keys.APPLIED_TRIGGER: _check_trigger,
}
