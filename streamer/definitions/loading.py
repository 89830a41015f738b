"""From files, mappings and Python objects to checked definitions."""

from __future__ import annotations

from streamer.definitions.assets import normalize_uri
from streamer.definitions.building import build_plan
from streamer.definitions.catalog import Catalog, two_uris
from streamer.definitions.cycles import CycleError, check_cycles
from streamer.definitions.declarations import Declarations, DeclaredAsset, DeclaredTrigger, Source
from streamer.definitions.feasibility import check_feasible
from streamer.definitions.model import Definitions
from streamer.definitions.plan import SCHEDULE, Plan
from streamer.definitions.settings import canonical_document


def load_definitions(*sources: Source) -> Definitions:
    """Each source is a file, a folder, a mapping shaped like the YAML, or `Trigger`s. Raises DefinitionError."""
    declarations = Declarations()
    for source in sources:
        declarations.add(source)
    catalogs = {project: Catalog(project) for project in declarations.projects}
    uris = _declare_assets(declarations.assets, catalogs)

    plans: dict[str, Plan] = {}
    declared: dict[str, DeclaredTrigger] = {}
    for trigger in declarations.triggers:
        plan = _plan(trigger, catalogs[trigger.project])
        first = declared.setdefault(trigger.name, trigger)
        if first is not trigger:
            _check_same_trigger(first, trigger, plans[trigger.name].document == plan.document)
        plans[trigger.name] = plan

    try:
        check_cycles({name: _edges(plan, uris) for name, plan in plans.items()})
    except CycleError as cycle:
        raise declared[cycle.trigger].place.error(str(cycle), "outlets") from None
    return Definitions(tuple(catalogs), {project: catalog.assets for project, catalog in catalogs.items()}, plans)


def _declare_assets(assets: list[DeclaredAsset], catalogs: dict[str, Catalog]) -> dict[str, str]:
    """Returns the URI of each name that has one in any project."""
    uris: dict[str, str] = {}
    for declared in sorted(assets, key=_may_be_reference):
        asset, catalog = declared.asset, catalogs[declared.project]
        if _may_be_reference(declared) and catalog.find(asset.name) not in (None, asset.name):
            continue
        with declared.place.blamed():
            catalog.declare(asset)
            if asset.uri is not None and uris.setdefault(asset.name, asset.uri) != asset.uri:
                raise two_uris(asset.name, uris[asset.name], asset.uri)
    return uris


def _may_be_reference(declared: DeclaredAsset) -> bool:
    """`Asset("s3://lake/sales")` means the asset that has this URI, under whatever name, if there is one."""
    return declared.by_use and declared.asset.uri == normalize_uri(declared.asset.name)


def _plan(trigger: DeclaredTrigger, catalog: Catalog) -> Plan:
    with trigger.place.blamed(f"trigger {trigger.name}"):
        plan = build_plan(trigger.name, trigger.project, canonical_document(trigger.settings, catalog))
        check_feasible(plan)
    return plan


def _check_same_trigger(first: DeclaredTrigger, again: DeclaredTrigger, same_document: bool) -> None:
    if first.call and first.call == again.call and first.project == again.project and same_document:
        return
    location = first.place.locate(first.place.path)
    raise again.place.error(
        f"duplicate trigger {again.name}{f', first at {location}' if location else ''}; "
        "trigger names are unique across files and projects, so rename one"
    )


def _edges(plan: Plan, uris: dict[str, str]) -> tuple[list[str], list[str]]:
    """By URI where there is one: projects may have different names for it."""
    awaited = [uris.get(name, name) for name in plan.operands if name != SCHEDULE]
    return awaited, [uris.get(name, name) for name in plan.outlets]
