"""Which projects a change concerns, for those who may change only some."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from streamer.control.answers import Outcome
from streamer.engine.catalogue import Catalogue
from streamer.errors import Forbidden


def check_ownership(catalogue: Catalogue, planned: Iterable[Outcome], projects: Collection[str]) -> None:
    """Raises unless all that is planned is within these projects.

    A step that names an asset is a change to that asset, whatever follows from it for the asset's readers.
    """
    for asset, trigger, action in dict.fromkeys((each["asset"], each["trigger"], each["action"]) for each in planned):
        if asset:
            subject, owners = f"the asset {asset}", _owners_of_asset(catalogue, asset)
        elif trigger:
            applied = catalogue.triggers.get(catalogue.current_name(trigger))
            subject, owners = f"the trigger {trigger}", {applied["project"]} if applied else set()
        elif action == "cancel":  # There is no such run, and the answer says so.
            continue
        else:
            subject, owners = "a dead letter" if action == "replay" else "something", set()
        if not owners or not owners.issubset(projects):
            whose = f"the project {' and to '.join(sorted(owners))}" if owners else "no project"
            raise Forbidden(
                f"This would change {subject}, which belongs to {whose}. "
                f"You are an operator only of {', '.join(sorted(projects))}, so nothing was changed."
            )


def _owners_of_asset(catalogue: Catalogue, asset: str) -> set[str]:
    """The projects that make it. Readers declare it too, so they own it only if no trigger makes it.

    Making one of the assets that a `match` stands for gives no right to the whole pattern.
    """
    makers = {
        trigger["project"]
        for trigger in catalogue.triggers.values()
        if asset in catalogue.made_by(trigger) or asset in catalogue.failure_outlets_of(trigger)
    }
    names = [asset] if asset in catalogue.assets else catalogue.patterns_of(asset)
    return makers or {declaration["project"] for name in names for declaration in catalogue.assets[name]}
