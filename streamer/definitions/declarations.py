"""What the sources declare and where, before names are resolved and settings are checked."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from streamer.definitions.assets import Asset
from streamer.definitions.files import definition_files, read_source
from streamer.definitions.model import DEFAULT_PROJECT
from streamer.definitions.plan import POOL_SLOTS, read_name
from streamer.definitions.problems import Catching, Invalid, Problems, inside
from streamer.definitions.project_assets import asset_entries, read_asset
from streamer.definitions.python_files import run_python_file
from streamer.definitions.triggers import Trigger
from streamer.definitions.values import read_mapping, shown
from streamer.errors import DefinitionError
from streamer.redact import Secrets

Source = str | os.PathLike[str] | Mapping[str, Any] | Trigger | Iterable[Trigger | Asset]

FILE_KEYS = ("project", "assets", "pools", "triggers")


class Place(NamedTuple):
    """A part of a source."""

    locate: Callable[[Sequence[object]], str]
    """Gives `file:line` for a path into the source, or nothing if it is not a file."""
    path: tuple[str | int, ...] = ()

    def error(self, message: str, *path: str | int) -> Invalid:
        location = self.locate((*self.path, *path))
        return Invalid(Secrets({}).masked(f"{location}: {message}" if location else message))

    def blamed(self, problems: Problems, subject: str = "") -> Catching:
        """What the block finds wrong goes to `problems`, each with its file and line, from the top down."""

        def take(problem: Invalid) -> None:
            placed = [(self.locate((*self.path, *each.path)), each) for each in problem.each()]
            for _, each in sorted(placed, key=lambda pair: (len(pair[0]), pair[0])):
                problems.add(self.error(f"{subject}: {each}" if subject else str(each), *each.path))

        return Catching(take)


class DeclaredAsset(NamedTuple):
    asset: Asset
    project: str
    place: Place
    file: Path | None
    by_use: bool = False
    """A Python object, which may only be a way to refer to an asset declared elsewhere."""


class DeclaredTrigger(NamedTuple):
    name: str
    project: str
    settings: object
    place: Place
    file: Path | None
    """The file that was being read."""
    call: tuple[str, str] | None = None
    """The file and line of the `Trigger(...)`, which runs again for each file that imports it."""


class DeclaredPool(NamedTuple):
    name: str
    project: str
    slots: int
    place: Place


@dataclass
class Declarations:
    problems: Problems
    needs_jobs: bool
    is_whole: bool = True
    """False if a file or a section could not be read, so that the assets it declares are unknown."""
    projects: list[str] = field(default_factory=list)
    assets: list[DeclaredAsset] = field(default_factory=list)
    triggers: list[DeclaredTrigger] = field(default_factory=list)
    pools: list[DeclaredPool] = field(default_factory=list)
    _file: Path | None = None

    def add(self, source: Source) -> None:
        if isinstance(source, str | os.PathLike):
            self._add_path(Path(source))
        elif isinstance(source, Mapping):
            self._add_document(source, Place(lambda _: ""))
        elif isinstance(source, Iterable):
            self._add_objects(list(source))
        else:
            self._add_objects([source])

    def _add_path(self, path: Path) -> None:
        projects_before = len(self.projects)
        for file in definition_files(path):
            self._file = file
            try:
                if file.suffix.lower() == ".py":
                    self._add_objects(run_python_file(file))
                else:
                    self._add_yaml(file)
            except Invalid:
                raise  # There are too many problems to go on.
            except DefinitionError as error:
                self.is_whole = False
                self.problems.add(Invalid(str(error)))
        self._file = None
        if len(self.projects) == projects_before and not self.problems.found:
            raise DefinitionError(f'{path}: no trigger is defined here; add one, as in Trigger("report", schedule=...)')

    def _add_yaml(self, file: Path) -> None:
        from streamer.definitions.yaml_files import line_of, parse_yaml  # the parser is slow to import

        document = parse_yaml(read_source(file), str(file), self.needs_jobs)
        if document is None:
            raise DefinitionError(f"{file}:1: the file is empty; it should have `assets` and `triggers`")
        self._add_document(document, Place(lambda path: f"{file}:{line_of(document, path)}"))

    def _add_document(self, value: object, place: Place) -> None:
        was_whole, self.is_whole = self.is_whole, False
        with place.blamed(self.problems), Problems() as problems:
            document = read_mapping(value, "the definitions", FILE_KEYS)
            with inside("project"):
                named = document.get("project")
                project = DEFAULT_PROJECT if named is None else read_name(named, "project")
            self.projects.append(project)
            with inside("assets"):
                entries = asset_entries(_section(document, "assets"))
            self.is_whole = was_whole
            for key, name, details in entries:
                with problems.part("assets", key):
                    self._add_asset(name, details, project, Place(place.locate, ("assets", key)))
            with problems.part():
                self._add_pools(document.get("pools"), project, place)
            with inside("triggers"):
                triggers = read_mapping(_section(document, "triggers"), "triggers", None)
            for key, settings in triggers.items():
                with problems.part("triggers", key):
                    where = Place(place.locate, ("triggers", key))
                    name = read_name(key, "trigger")
                    self.triggers.append(DeclaredTrigger(name, project, settings, where, self._file))

    def _add_asset(self, name: object, details: object, project: str, place: Place) -> None:
        try:
            self.assets.append(DeclaredAsset(read_asset(name, details), project, place, self._file))
        except Invalid:
            # The bare name stays, so that a mistake in its details is not reported again at each use.
            self.assets.append(DeclaredAsset(read_asset(name, None), project, place, self._file))
            raise

    def _add_objects(self, objects: Sequence[object]) -> None:
        """Assets that stand alone belong to the projects of the triggers beside them."""
        places: dict[str, Place] = {}
        for item in objects:
            if isinstance(item, Trigger):
                place = Place(lambda _, origin=item.origin: origin)  # type: ignore[misc]
                with place.blamed(self.problems):
                    self._add_trigger(item, place)
                    places.setdefault(item.project, place)
            elif not isinstance(item, Asset):
                raise DefinitionError(f"definitions are a path, a mapping or a list of Triggers; found {shown(item)}")
        self.projects += places
        for project, place in places.items():
            self._add_used((item for item in objects if isinstance(item, Asset)), project, place)

    def _add_trigger(self, trigger: Trigger, place: Place) -> None:
        name, project = read_name(trigger.name, "trigger"), read_name(trigger.project, "project")
        file, _, line = trigger.origin.rpartition(":")
        call = (os.path.realpath(file), line)
        self.triggers.append(DeclaredTrigger(name, project, trigger.settings, place, self._file, call))
        self._add_used(trigger.assets(), project, place)
        self._add_pools(trigger.pools, project, place)

    def _add_used(self, assets: Iterable[Asset], project: str, place: Place) -> None:
        self.assets += (DeclaredAsset(asset, project, place, self._file, by_use=True) for asset in assets)

    def _add_pools(self, pools: object, project: str, place: Place) -> None:
        with inside("pools"), Problems() as problems:
            for name, slots in read_mapping({} if pools is None else pools, "pools", None).items():
                with problems.part(name):
                    slots = POOL_SLOTS.read(slots, f"the size of the pool {shown(name)}")
                    where = Place(place.locate, ("pools", name))
                    self.pools.append(DeclaredPool(read_name(name, "pool"), project, slots, where))


def _section(document: Mapping[str, Any], key: str) -> object:
    return {} if document.get(key) is None else document[key]
