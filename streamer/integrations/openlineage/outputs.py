"""What a run says of the datasets that it writes, and how that adds up over its events."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from streamer import limits
from streamer.integrations.documents import count_at, list_at, required_text, text_at, value_at
from streamer.integrations.openlineage.datasets import asset_name, partition_keys, symlink_name
from streamer.messages.fields import check_text
from streamer.redact import without_secrets

Name = tuple[str, str]
"""A namespace and an asset."""

_NO_NEW_DATA = {"DROP": "it was dropped", "TRUNCATE": "it was emptied", "ALTER": "only its definition was changed"}


@dataclass(frozen=True, slots=True)
class OutputDataset:
    """A field is None where the event has no facet for it."""

    name: Name
    symlinks: tuple[Name, ...] | None = None
    keys: tuple[str, ...] | None = None
    objection: str | None = None
    """Why it is no update. Empty if a facet says that it is one."""
    rows: int | None = None


def read_output(output: object) -> OutputDataset:
    namespace = without_secrets(required_text(output, "each output", "namespace"))
    dataset = required_text(output, "each output", "name")
    name = (namespace, asset_name(namespace, dataset))
    identifiers = list_at(output, "facets", "symlinks", "identifiers")
    links = [link for link in map(symlink_name, identifiers) if link and link[1] != name[1]]
    condition = value_at(output, "outputFacets", "subset", "outputCondition")
    keys = None if condition is None else tuple(partition_keys(condition, dataset))
    for each_namespace, asset in (name, *links):
        check_text(each_namespace, "namespace", limits.JSON_BYTES)
        check_text(asset, "asset", limits.NAME_LENGTH)
    for key in keys or ():
        check_text(key, "partition_key", limits.KEY_LENGTH)
    rows = count_at(output, "outputFacets", "outputStatistics", "rowCount")
    return OutputDataset(name, tuple(links) or None, keys, _objection(output, namespace), rows)


def _objection(output: object, namespace: str) -> str | None:
    if namespace.partition(":")[0].lower() == "inmemory" or (
        text_at(output, "facets", "datasetType", "subType") == "TEMPORARY"
    ):
        return "it is temporary"
    if text_at(output, "facets", "dbt_model", "config", "materialized") in ("ephemeral", "test"):
        return "dbt makes no table for it"
    change = text_at(output, "facets", "lifecycleStateChange", "lifecycleStateChange")
    return None if change is None else _NO_NEW_DATA.get(change, "")


def accumulate(known: dict[Name, OutputDataset], listed: Sequence[OutputDataset]) -> list[OutputDataset]:
    """Add an event's outputs to its run's, and return them with what earlier events said of them.

    As OpenLineage specifies, a facet stands until another replaces it. An event may list a dataset several times, with
    other partitions each time.
    """
    # Without repeats, each of which would take on all the earlier partitions.
    completed = [_over(known.get(output.name), output) for output in dict.fromkeys(listed)]
    by_name: dict[Name, list[OutputDataset]] = {}
    for output in completed:
        by_name.setdefault(output.name, []).append(output)
    for name, entries in by_name.items():
        entries = [each for each in entries if not each.objection] or entries
        keys = tuple(dict.fromkeys(key for each in entries for key in each.keys or ()))
        # A count from the middle of a run would be taken for its total.
        known[name] = replace(entries[-1], keys=keys or entries[-1].keys, rows=None)
    return completed


def _over(earlier: OutputDataset | None, later: OutputDataset) -> OutputDataset:
    if earlier is None:
        return later
    return replace(
        later,
        symlinks=later.symlinks or earlier.symlinks,
        keys=earlier.keys if later.keys is None else later.keys,
        objection=earlier.objection if later.objection is None else later.objection,
    )
