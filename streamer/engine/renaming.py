"""`formerly` on a trigger. Its state stays where it is, under its id, and only the name that leads there changes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import count

from streamer.engine.admission import ID_SUFFIX
from streamer.engine.catalogue import Catalogue
from streamer.errors import DefinitionError
from streamer.messages import keys
from streamer.messages.stored import Applied, AppliedName, AppliedTrigger


def _key(name: str) -> str:
    return f"{keys.APPLIED_TRIGGER}/{name}"


def name_changes(
    catalogue: Catalogue, records: Mapping[str, Applied], changes: Mapping[str, Applied | None]
) -> dict[str, Applied | None]:
    """What must be stored beside these changes, for the triggers that they rename, add or remove."""
    result: dict[str, Applied | None] = {}
    ids = {catalogue.id_of(name) for name in catalogue.triggers}
    for trigger in [each for each in records.values() if "document" in each]:
        name, former = trigger["name"], _renamed_from(catalogue, records, trigger)
        named: AppliedName = {"name": name, "project": trigger["project"], "id": name, "former_names": []}
        if former:
            if _key(former) in result:
                raise DefinitionError(f"Two triggers have `formerly: {former}`. Only one of them can take its state.")
            result[_key(former)] = None
            named |= {"id": catalogue.id_of(former), "former_names": [*catalogue.former_names(former), former]}
        elif name in catalogue.triggers or name not in ids:
            continue
        else:
            named["id"] = next(each for number in count(2) if (each := f"{name}{ID_SUFFIX}{number}") not in ids)
        result[f"{keys.APPLIED_NAME}/{name}"] = named
    for key, record in {**changes, **result}.items():
        kind, _, name = key.partition("/")
        if kind == keys.APPLIED_TRIGGER and record is None and f"{keys.APPLIED_NAME}/{name}" in catalogue.records:
            result[f"{keys.APPLIED_NAME}/{name}"] = None
    return result


def _renamed_from(catalogue: Catalogue, records: Mapping[str, Applied], trigger: AppliedTrigger) -> str | None:
    """None if there is nothing to rename, as when that was done by an earlier `apply`."""
    name, former = trigger["name"], trigger["formerly"]
    if former not in catalogue.triggers or former in catalogue.former_names(name):
        return None
    if _key(former) in records:
        raise DefinitionError(
            f"The trigger {name} has `formerly: {former}`, but {former} is still declared. Remove it; once this is "
            "applied, a new trigger may have that name."
        )
    if name in catalogue.triggers:
        raise DefinitionError(
            f"The trigger {former} cannot be renamed to {name}, which is applied already and has its own state. "
            f"Remove {name} with `apply --prune` first, or leave `formerly` out."
        )
    return former


def check_move(
    catalogue: Catalogue, changes: Mapping[str, Applied | None], trigger: AppliedTrigger, projects: Collection[str]
) -> None:
    """Only an `apply` that is given both projects may take a trigger from one to the other."""
    name, former = trigger["name"], trigger["formerly"] or ""
    is_renamed = name not in catalogue.triggers and changes.get(_key(former), trigger) is None
    applied = catalogue.triggers.get(former if is_renamed else name)
    if applied and applied["project"] != trigger["project"] and applied["project"] not in projects:
        raise DefinitionError(
            f"The trigger {applied['name']} belongs to the project {applied['project']}, not {trigger['project']}. "
            "Give yours another name, or move it with one `apply` that is given the files of both projects."
        )
