"""What applying definitions would change, and whether it may."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from streamer import limits
from streamer.definitions.cycles import Links, check_cycles
from streamer.definitions.json_values import canonical_json, read_json_object
from streamer.definitions.model import Definitions
from streamer.definitions.values import did_you_mean
from streamer.engine.admission import applied_trigger, routed_size, too_large_to_route
from streamer.engine.catalogue import FORMAT_VERSION, Catalogue
from streamer.engine.renaming import check_move, name_changes
from streamer.errors import DefinitionError
from streamer.messages import keys
from streamer.messages.stored import Applied, AppliedAsset, Revision

Changes = dict[str, Applied | None]


def records_of(definitions: Definitions) -> dict[str, Applied]:
    records: dict[str, Applied] = {}
    for project, assets in definitions.assets.items():
        for name, asset in assets.items():
            records[f"{keys.APPLIED_ASSET}/{project}/{name}"] = {
                "name": name,
                "project": project,
                "uri": asset.uri,
                "group": asset.group,
                "description": asset.description,
                "match": asset.match,
                "formerly": asset.formerly,
                "extra": canonical_json(read_json_object(asset.extra, "extra")) if asset.extra else None,
                "remember": asset.remember,
            }
    for name, plan in definitions.plans.items():
        records[f"{keys.APPLIED_TRIGGER}/{name}"] = applied_trigger(plan)
    for name, (project, slots) in definitions.pools.items():
        records[f"{keys.APPLIED_POOL}/{name}"] = {"name": name, "project": project, "slots": slots}
    return records


def changes_between(catalogue: Catalogue, records: dict[str, Applied], pruned_projects: Collection[str]) -> Changes:
    changes: Changes = {key: record for key, record in records.items() if catalogue.records.get(key) != record}
    replaced = {
        f"{keys.APPLIED_ASSET}/{each['project']}/{each['formerly']}"
        for each in records.values()
        if "uri" in each and each["formerly"]
    }
    for key, applied in catalogue.records.items():
        is_dropped = applied["project"] in pruned_projects or key in replaced
        if key not in records and is_dropped and "former_names" not in applied:
            changes[key] = None
    return changes | name_changes(catalogue, records, changes)


def check_changes(catalogue: Catalogue, changes: Changes, projects: Collection[str] = ()) -> None:
    """Refuse what is wrong only beside the other projects' definitions. `projects` are those that were given."""
    for key, record in changes.items():
        applied = catalogue.records.get(key)
        if record and "document" in record:
            check_move(catalogue, changes, record, projects)
        elif record and applied and "slots" in record and applied["project"] != record["project"]:
            raise DefinitionError(
                f"The pool {record['name']} belongs to the project {applied['project']}, not {record['project']}. "
                "Give yours another name, or have that project remove it with `apply --prune`."
            )
    result = Catalogue()
    result.revise({**catalogue.records, **changes}, None)
    with_uri: dict[str, AppliedAsset] = {}
    for asset in [record for record in result.records.values() if "uri" in record]:
        if asset["uri"]:
            other = with_uri.setdefault(asset["name"], asset)
            if other["uri"] != asset["uri"]:
                raise DefinitionError(
                    f"The asset {asset['name']} is {other['uri']} in the project {other['project']}, but "
                    f"{asset['uri']} in {asset['project']}. An event could not tell them apart: rename one."
                )
    _check_patterns(result)
    for name, trigger in result.triggers.items():
        if routed_size(result.definition_of(trigger)) > limits.RUN_BYTES:
            raise DefinitionError(too_large_to_route(name))
    check_pools(result.records)
    links = {
        name: Links(
            list(result.sources(trigger).values()),
            [*result.made_by(trigger), *result.failure_outlets_of(trigger)],
            list(map(result.listed_as, trigger["builds_on"])),
        )
        for name, trigger in result.triggers.items()
    }
    check_cycles(links, result.patterns_of)


def check_pools(records: Mapping[str, Applied]) -> None:
    pools = [record["name"] for record in records.values() if "slots" in record]
    for record in records.values():
        if "pool" in record and (pool := record["pool"]) and f"{keys.APPLIED_POOL}/{pool}" not in records:
            hint = did_you_mean(pool, pools) or f"; add `pools: {{{pool}: 2}}` at the top of one project's file"
            raise DefinitionError(
                f"The trigger {record['name']} names the pool {pool}, which no project declares{hint}"
            )


def _check_patterns(catalogue: Catalogue) -> None:
    patterns = {name: each for name, each in catalogue.assets.items() if any(asset["match"] for asset in each)}
    if len(patterns) > limits.MATCH_PATTERNS:
        raise DefinitionError(f"{len(patterns):,} assets would have `match`; the limit is {limits.MATCH_PATTERNS:,}.")
    for name, declarations in patterns.items():
        if len({each["match"] for each in declarations} - {None}) > 1 or any(each["uri"] for each in declarations):
            projects = " and ".join(each["project"] for each in declarations)
            raise DefinitionError(f"The projects {projects} disagree on what the asset {name} stands for: rename one.")
    for trigger in catalogue.triggers.values() if patterns else ():
        if made := patterns.keys() & {*catalogue.made_by(trigger), *catalogue.failure_outlets_of(trigger)}:
            raise DefinitionError(f"{min(made)} has `match`, so it cannot be made by the trigger {trigger['name']}.")


def next_revision(catalogue: Catalogue, revision_id: str, shards: int, event_topics: Sequence[str]) -> Revision:
    return {
        "id": revision_id,
        "number": catalogue.revision["number"] + 1 if catalogue.revision else 1,
        "format": FORMAT_VERSION,
        "shards": shards,
        "event_topics": list(event_topics),
    }
