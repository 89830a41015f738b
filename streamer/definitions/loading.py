"""From files, mappings and Python objects to checked definitions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from streamer import limits
from streamer.definitions.assets import normalize_uri
from streamer.definitions.building import read_plan
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.cycles import CycleError, Links, check_cycles
from streamer.definitions.declarations import Declarations, DeclaredAsset, DeclaredPool, DeclaredTrigger, Source
from streamer.definitions.feasibility import check_feasible
from streamer.definitions.jobs import Job, read_job
from streamer.definitions.model import Definitions
from streamer.definitions.patterns import Patterns
from streamer.definitions.plan import Plan
from streamer.definitions.problems import MOST_PROBLEMS, Invalid, Problems
from streamer.definitions.project_assets import AnyNames, ProjectAssets, two_uris
from streamer.definitions.values import shown
from streamer.definitions.watches import AssetWatch, read_watch
from streamer.errors import DefinitionError, InputError
from streamer.wording import counted

CommandCheck = Callable[[Sequence[str]], object]


def load_definitions(
    *sources: Source, needs_jobs: bool = True, check_command: CommandCheck | None = None
) -> Definitions:
    """Each source is a file, a folder, a mapping shaped like the YAML, or `Trigger`s.

    Unless it `needs_jobs`, a job or watch whose `!env` variable is not set is left out: only runners need its secrets.
    `check_command` is given each job's program and arguments, and may raise InputError.
    Raises DefinitionError, with a line for each thing that is wrong.
    """
    try:
        with Problems() as problems:
            return _load(sources, problems, needs_jobs, check_command)
    except Invalid as problem:
        lines = list(dict.fromkeys(map(str, problem.each())))
        if len(problem.each()) >= MOST_PROBLEMS:
            lines.append(f"There may be more: checking stops at {MOST_PROBLEMS} errors.")
        raise DefinitionError("\n".join(lines)) from None


def _load(
    sources: tuple[Source, ...], problems: Problems, needs_jobs: bool, check_command: CommandCheck | None
) -> Definitions:
    declarations = Declarations(problems, needs_jobs)
    for source in sources:
        declarations.add(source)
    projects = {project: ProjectAssets(project) for project in declarations.projects}
    uris = _declare_assets(declarations.assets, projects, problems)

    plans: dict[str, Plan] = {}
    jobs: dict[str, Job] = {}
    declared: dict[str, DeclaredTrigger] = {}
    for trigger in declarations.triggers:
        # Where a file could not be read, any name may be one of its assets.
        assets = projects[trigger.project] if declarations.is_whole else AnyNames(trigger.project)
        plan = None
        with trigger.place.blamed(problems, f"trigger {trigger.name}"):
            plan = read_plan(trigger.name, trigger.project, trigger.settings, assets)
            check_feasible(plan)
        with trigger.place.blamed(problems, f"trigger {trigger.name}"):
            if job := read_job(trigger.settings, trigger.file, plan.timeline if plan else None):
                jobs.setdefault(trigger.name, job)
            if check_command and (job := job or _left_out_job(trigger)):
                _check_command(job, check_command)
        first = declared.setdefault(trigger.name, trigger)
        if first is not trigger:
            with problems.part():
                _check_same_trigger(first, trigger, plans.get(trigger.name) == plan)
        elif plan:
            plans[trigger.name] = plan

    assets_by_project = {name: project.assets for name, project in projects.items()}
    pools, watches = _pools(declarations.pools, problems), _watches(declarations.assets, problems)
    definitions = Definitions(tuple(projects), assets_by_project, plans, jobs, pools, watches)
    _check_renames(declarations.assets, projects, problems)
    try:
        _check_cycles(definitions, uris)
    except CycleError as cycle:
        key = next(each for each in ("outlets", "produces", "failure_outlets") if getattr(plans[cycle.trigger], each))
        raise declared[cycle.trigger].place.error(str(cycle), key) from None
    return definitions


def _left_out_job(trigger: DeclaredTrigger) -> Job | None:
    """Only the command of a job that lacks a variable: its templates can be checked all the same."""
    written = getattr(trigger.settings, "left_out", None)
    command = {kind: written[kind] for kind in ("command", "dbt") if isinstance(written, dict) and kind in written}
    return read_job({"job": command}, trigger.file) if command else None


def _check_command(job: Job, check: CommandCheck) -> None:
    if command := ("dbt", *job.dbt) if job.dbt else job.command:
        try:
            check(command)
        except InputError as error:
            raise Invalid(str(error), "job", job.kind) from None


def _declare_assets(
    assets: list[DeclaredAsset], projects: dict[str, ProjectAssets], problems: Problems
) -> dict[str, str]:
    """Returns the URI of each name that has one in any project."""
    uris: dict[str, str] = {}
    for declared in sorted(assets, key=_may_be_reference):
        asset, project = declared.asset, projects[declared.project]
        if _may_be_reference(declared) and project.find(asset.name) not in (None, asset.name):
            continue
        with declared.place.blamed(problems):
            project.declare(asset)
            if asset.uri is not None and uris.setdefault(asset.name, asset.uri) != asset.uri:
                raise two_uris(asset.name, uris[asset.name], asset.uri)
        project.assets.setdefault(asset.name, asset)  # A refused one is not reported again at each use.
    return uris


def _may_be_reference(declared: DeclaredAsset) -> bool:
    """`Asset("s3://lake/sales")` means the asset that has this URI, under whatever name, if there is one."""
    return declared.by_use and declared.asset.uri == normalize_uri(declared.asset.name)


def _check_same_trigger(first: DeclaredTrigger, again: DeclaredTrigger, same_plan: bool) -> None:
    if first.call and first.call == again.call and same_plan:
        return
    location = first.place.locate(first.place.path)
    raise again.place.error(
        f"duplicate trigger {again.name}{f', first at {location}' if location else ''}; "
        "trigger names are unique across files and projects, so rename one"
    )


def _pools(declared: list[DeclaredPool], problems: Problems) -> dict[str, tuple[str, int]]:
    pools: dict[str, tuple[str, int]] = {}
    for name, project, slots, place in declared:
        if (first := pools.setdefault(name, (project, slots))) != (project, slots):
            message = f"the pool {name} is declared already, by the project {first[0]} with {counted(first[1], 'slot')}"
            problems.add(place.error(f"{message}; declare it once, and any project may use it"))
    return pools


def _watches(assets: list[DeclaredAsset], problems: Problems) -> dict[str, AssetWatch]:
    watches: dict[str, AssetWatch] = {}
    first: dict[str, DeclaredAsset] = {}
    for declared in assets:
        asset = declared.asset
        if asset.watch is None:
            continue
        if (earlier := first.setdefault(asset.name, declared)) is declared:
            with suppress(Invalid):  # Declaring the asset has reported it.
                home = declared.file.absolute().parent if declared.file else Path.cwd()
                watches[asset.name] = AssetWatch(
                    asset=asset.name, formerly=asset.formerly, home=home, **read_watch(asset.watch)
                )
        elif earlier.project != declared.project and earlier.asset.watch != asset.watch:
            message = f"the project {earlier.project} has another watch for {shown(asset.name)}; keep one"
            problems.add(declared.place.error(message, "watch"))
    return watches


def _check_renames(assets: list[DeclaredAsset], projects: dict[str, ProjectAssets], problems: Problems) -> None:
    successors: dict[str, str] = {}
    for asset, project, place, *_ in assets:
        if asset.formerly and asset.formerly in projects[project].assets:
            message = f"{shown(asset.name)} was formerly {shown(asset.formerly)}, which is still declared"
            problems.add(place.error(f"{message}; remove that, and use the new name in its place", "formerly"))
        elif asset.formerly and (other := successors.setdefault(asset.formerly, asset.name)) != asset.name:
            message = f"both {shown(other)} and {shown(asset.name)} were formerly {shown(asset.formerly)}; keep one"
            problems.add(place.error(message, "formerly"))


def _check_cycles(definitions: Definitions, uris: dict[str, str]) -> None:
    def same(names: Iterable[str]) -> list[str]:
        """By URI where there is one: projects may have different names for it."""
        return [uris.get(name, name) for name in names if name != SCHEDULE]

    assets = [asset for declared in definitions.assets.values() for asset in declared.values()]
    matches = {asset.name: asset.match for asset in assets if asset.match}
    if len(matches) > limits.MATCH_PATTERNS:
        raise Invalid(f"{len(matches):,} assets have `match`; the limit is {limits.MATCH_PATTERNS:,}")
    patterns, names = Patterns(matches), {uri: name for name, uri in uris.items()}
    links = {
        name: Links(same(plan.operands), same((*plan.made, *plan.failure_outlets)), same(plan.builds_on))
        for name, plan in definitions.plans.items()
        if plan.made or plan.failure_outlets
    }
    check_cycles(links, lambda asset: patterns.fitting({asset, names.get(asset, asset)}))
