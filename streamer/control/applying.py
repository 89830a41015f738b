"""Storing definitions: all of a change or none of it, one `apply` at a time."""

from __future__ import annotations

import json
import random
import time
import uuid
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import NotRequired, TypedDict

from streamer import times
from streamer.control.losses import events_dropped
from streamer.control.requests import ChangeRequest, whoami
from streamer.definitions.model import Definitions
from streamer.engine.catalogue import Catalogue, renames_for_secrets
from streamer.engine.revisions import Changes, changes_between, check_changes, next_revision, records_of
from streamer.engine.stalls import stall_warnings
from streamer.errors import DefinitionError, InputError, KafkaTrouble, StreamerError
from streamer.kafka.applied import read_catalogue
from streamer.kafka.connection import Connection
from streamer.kafka.names import check_topic_name
from streamer.kafka.reading import Offsets
from streamer.kafka.restoring import wait_until_stable
from streamer.kafka.shards import refuse_during_reshard
from streamer.kafka.topic_settings import Overrides, dropped_warning, refused_warning
from streamer.kafka.topics import Topics, own_topics
from streamer.kafka.transactions import TransactionFailed, Transactor
from streamer.messages import keys
from streamer.messages.control import NO_TRIGGER
from streamer.messages.formats import COMMAND
from streamer.messages.headers import DEED, Header
from streamer.messages.stored import Applied
from streamer.query.landmarks import take_landmark
from streamer.redact import masked, masked_data, without_secrets

_ATTEMPTS = 8
_TIMEOUT_MS = 60_000


@dataclass(frozen=True, kw_only=True)
class Request:
    definitions: Definitions | None
    """None only sets the deployment up."""
    prune: bool = False
    shards: int | None = None
    replication: int | None = None
    topic_config: Overrides = field(default_factory=dict)
    add_event_topics: Collection[str] = ()
    drop_event_topics: Collection[str] = ()
    keep_runs: int | None = None
    """None leaves the history's retention as it is."""


FieldChange = TypedDict("FieldChange", {"from": object, "to": object})


class DefinitionChange(TypedDict):
    """A line of `apply --json`. `action` is add, change, rename or remove."""

    action: str
    kind: str
    name: str
    project: str | None
    fields: dict[str, FieldChange]
    formerly: NotRequired[str]
    dropped_events: NotRequired[int]


@dataclass(frozen=True)
class Difference:
    catalogue: Catalogue
    """As it was before."""
    changes: Changes
    event_topics: list[str]
    left_over: list[str]
    """The projects' triggers that are applied, but not in the files."""
    new_topics: list[str]
    warnings: list[str]
    keep_runs: tuple[int | None, int] | None
    """The history's retention before and after, if that changes. None before is for ever."""
    dropped_events: Mapping[str, int] = field(default_factory=dict)
    """In a preview, how many waiting events each changed or removed trigger would lose."""

    @property
    def renamed(self) -> dict[str, str]:
        """The old name of each trigger that is renamed, by its new one."""
        named = (each for each in self.changes.values() if each and "former_names" in each)
        return {each["name"]: each["former_names"][-1] for each in named if each["former_names"]}

    def rows(self) -> list[DefinitionChange]:
        rows = [_row("add", "topic", topic) for topic in self.new_topics]
        if self.keep_runs:
            was, now = (each and times.format_duration(each) for each in self.keep_runs)
            rows.append(_row("change", "setting", "history", None, {"keep_runs": {"from": was, "to": now}}))
        before = self.catalogue.event_topics
        rows += [_row("add", "event_topic", topic) for topic in self.event_topics if topic not in before]
        rows += [_row("remove", "event_topic", topic) for topic in before if topic not in self.event_topics]
        renamed = {_trigger_key(name): _trigger_key(old) for name, old in self.renamed.items()}
        for key, new in sorted(self.changes.items()):
            if key.startswith(f"{keys.APPLIED_NAME}/") or key in renamed.values():
                continue
            old = self.catalogue.records.get(renamed.get(key, key))
            either = new or self.catalogue.records[key]
            action = "rename" if key in renamed else "remove" if new is None else "add" if old is None else "change"
            kind = key.partition("/")[0].removeprefix("applied-")
            rows.append(_row(action, kind, either["name"], either["project"], _fields(old, new) if old and new else {}))
            if old and key in renamed:
                rows[-1]["formerly"] = old["name"]
                rows[-1]["fields"].pop("formerly", None)
            if old and kind == "trigger" and old["name"] in self.dropped_events:
                rows[-1]["dropped_events"] = self.dropped_events[old["name"]]
        return rows


def _trigger_key(name: str) -> str:
    return f"{keys.APPLIED_TRIGGER}/{name}"


def _row(
    action: str, kind: str, name: str, project: str | None = None, fields: Mapping[str, FieldChange] = {}
) -> DefinitionChange:
    return {"action": action, "kind": kind, "name": masked(name), "project": project, "fields": dict(fields)}


def _fields(old: Applied, new: Applied) -> dict[str, FieldChange]:
    before, after = (
        {**json.loads(each["document"]), "project": each["project"]} if "document" in each else each
        for each in (old, new)
    )
    changed = [name for name in sorted(before.keys() | after.keys()) if before.get(name) != after.get(name)]
    return {name: {"from": masked_data(before.get(name)), "to": masked_data(after.get(name))} for name in changed}


def preview(connection: Connection, request: Request) -> Difference:
    """What `apply` would do. It raises what `apply` would, and writes nothing."""
    difference = _difference(connection, Topics(connection), request)
    plans = dict(request.definitions.plans) if request.definitions else {}
    plans |= {old: plans[name] for name, old in difference.renamed.items()}
    changed = [name for name in difference.catalogue.triggers if _trigger_key(name) in difference.changes]
    assets = (each for each in difference.changes.values() if each and "uri" in each)
    renames = difference.catalogue.formerly | {each["name"]: each["formerly"] for each in assets if each["formerly"]}
    operands = (operand for name in changed for operand in difference.catalogue.triggers[name]["operands"])
    renames = renames_for_secrets(operands) | renames
    try:
        dropped = events_dropped(connection, {name: plans.get(name) for name in changed}, renames) if changed else {}
    except StreamerError as error:  # Whoever applies need not be allowed to read the state.
        warning = f"The waiting events that this would drop could not be counted. {error}"
        return replace(difference, warnings=[*difference.warnings, warning])
    return replace(difference, dropped_events=dropped)


def apply(connection: Connection, request: Request) -> Difference:
    """Events that are published after this returns see the new definitions."""
    topics = Topics(connection)
    planned = _difference(connection, topics, request)
    refused = topics.create(
        topics.shards(request.shards),
        request.replication,
        planned.event_topics,
        _run_topics(request),
        request.topic_config,
        request.keep_runs,
    )
    # A worker may have created the topic since the plan was made.
    if request.keep_runs and topics.retention(connection.names.history) != request.keep_runs:
        topics.set_retention(connection.names.history, request.keep_runs)
    warnings = [refused_warning(name) for name in refused]
    shards = topics.shards(request.shards)  # Another `apply` may have made the topics first.
    with closing(Transactor(connection, f"{connection.names.prefix}.apply", _TIMEOUT_MS)) as transactor:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                # Holding the id first means that no other `apply` can commit between this read and this write.
                transactor.open()
                wait_until_stable(connection, (connection.names.definitions, 0))
                difference = _difference(connection, topics, request)
                _store(connection, transactor, difference, shards)
                break
            except TransactionFailed:
                if attempt == _ATTEMPTS:
                    raise
                time.sleep(random.uniform(0, attempt))
    return replace(
        difference, new_topics=planned.new_topics, keep_runs=planned.keep_runs, warnings=planned.warnings + warnings
    )


def _store(connection: Connection, transactor: Transactor, difference: Difference, shards: int) -> None:
    catalogue, topic = difference.catalogue, connection.names.definitions
    if catalogue.revision and not difference.changes and difference.event_topics == catalogue.event_topics:
        return
    revision = next_revision(catalogue, uuid.uuid4().hex, shards, difference.event_topics)
    records = [*difference.changes.items(), (keys.REVISION, revision)]
    headers = _landmarks(connection, difference) | _who_applied(connection, difference)
    transactor.commit([(topic, keys.encode(key, record), key, 0, headers.get(key)) for key, record in records])
    wait_until_stable(connection, (topic, 0))


def _who_applied(connection: Connection, difference: Difference) -> dict[str, list[Header]]:
    """It is a header of the revision, whose schema is fixed, since whoever applies may not write to other topics."""
    rows = (row for row in difference.rows() if row["kind"] not in ("topic", "setting"))
    if not (changes := [f"{row['action']} {row['kind'].replace('_', ' ')} {row['name']}" for row in rows]):
        return {}
    deed = ChangeRequest(connection, whoami()).deed("apply", NO_TRIGGER, changes)
    return {keys.REVISION: [(DEED, COMMAND.encode(deed))]}


def _landmarks(connection: Connection, difference: Difference) -> dict[str, list[Header]]:
    """A new trigger's record says where its runs begin, so that its runner need not read the others' history."""
    catalogue, names = difference.catalogue, connection.names
    # The runs of a removed trigger go to whoever has its name next, but not those of a renamed one.
    removed = (name for name in catalogue.removed if catalogue.current_name(name) == name)
    known = set(map(_trigger_key, (*catalogue.triggers, *removed, *difference.renamed)))
    new = [key for key in difference.changes.keys() - known if key.startswith(f"{keys.APPLIED_TRIGGER}/")]
    if new and catalogue.revision:
        with closing(Offsets(connection)) as offsets, suppress(KafkaTrouble):
            header = take_landmark(offsets, names, offsets.partitions(names.triggers)).header()
            return {key: [header] for key in new}
    return {}


def _run_topics(request: Request) -> set[str]:
    return {plan.topic for plan in request.definitions.plans.values() if plan.topic} if request.definitions else set()


def _secrets_removed(catalogue: Catalogue, records: Mapping[str, Applied]) -> Changes:
    """From assets that were stored before 0.3.0. Another project's too, or it would disagree with this one on a URI."""
    changes: Changes = {}
    for key, stored in catalogue.records.items() if records else ():
        if "uri" in stored and key not in records:
            if f"{keys.APPLIED_ASSET}/{stored['project']}/{without_secrets(stored['name'])}" in records:
                changes[key] = None
            else:
                uri, match = (text and without_secrets(text) for text in (stored["uri"], stored["match"]))
                if (uri, match) != (stored["uri"], stored["match"]):
                    changes[key] = {**stored, "uri": uri, "match": match}
    return changes


def _difference(connection: Connection, topics: Topics, request: Request) -> Difference:
    names = connection.names
    if topics.exists(names.assets) and not topics.exists(names.signals):
        with suppress(KafkaTrouble):  # Whoever applies need not be allowed to read the state.
            refuse_during_reshard(connection)  # It is about to make that topic again.
    catalogue = read_catalogue(connection) if topics.exists(names.definitions) else Catalogue()
    added = {check_topic_name(topic, "An event topic") for topic in request.add_event_topics} - {names.events}
    event_topics = sorted({*catalogue.event_topics, *added} - set(request.drop_event_topics))
    run_topics = _run_topics(request) - {names.triggers}
    if taken := sorted(run_topics & {*own_topics(names), *event_topics}):
        raise DefinitionError(f"Runs cannot go to the topic {taken[0]}: Streamer uses it for something else.")
    if taken := sorted(added & own_topics(names)):
        raise InputError(f"Events cannot come from the topic {taken[0]}: Streamer uses it for something else.")
    if names.events in request.drop_event_topics:
        raise InputError(f"{names.events} is always read, so it cannot be dropped.")

    records = records_of(request.definitions) if request.definitions else {}
    projects = request.definitions.projects if request.definitions else ()
    changes = changes_between(catalogue, records, projects if request.prune else ())
    changes = _secrets_removed(catalogue, records) | changes
    check_changes(catalogue, changes, projects)
    for name, trigger in catalogue.triggers.items() if added else ():
        topic = json.loads(trigger["document"]).get("topic")
        if topic in added and _trigger_key(name) not in changes:
            raise InputError(f"Events cannot come from the topic {topic}: the runs of {name} go there.")
    new_topics = topics.check(topics.shards(request.shards), event_topics, run_topics)
    left_over = [
        name
        for name, trigger in sorted(catalogue.triggers.items())
        if trigger["project"] in projects and _trigger_key(name) not in records and _trigger_key(name) not in changes
    ]
    warnings = [dropped_warning(name) for name, value in request.topic_config.items() if not value]
    if request.topic_config and not new_topics:
        warnings = ["--topic-config changes nothing: it is for new topics, and all of them exist."]
    if request.definitions:
        warnings += stall_warnings(request.definitions, {**catalogue.records, **changes})
    keep_runs = request.keep_runs if topics.exists(names.history) else None
    kept = keep_runs and topics.retention(names.history)
    retention = (kept, keep_runs) if keep_runs and kept != keep_runs else None
    return Difference(catalogue, changes, event_topics, left_over, sorted(new_topics), warnings, retention)
