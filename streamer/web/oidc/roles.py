"""From a person's groups to what they may do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from streamer.definitions.plan import read_name
from streamer.errors import InputError

_ALL_PROJECTS = "*"


class Grant(NamedTuple):
    group: str
    projects: frozenset[str] | None = frozenset()
    """Those that its members may change. None stands for all."""

    @property
    def is_for_viewers(self) -> bool:
        return self.projects == frozenset()

    def __str__(self) -> str:
        if self.projects is None:
            return f"The group {self.group!r} may change every project."
        may = f"change the project {', '.join(self.projects)}" if self.projects else "read"
        return f"The group {self.group!r} may {may}."


class Person(NamedTuple):
    name: str
    session_id: str
    projects: frozenset[str] | None
    """Those that they may change. None stands for all."""

    @property
    def is_operator(self) -> bool:
        return self.projects is None or bool(self.projects)

    @property
    def role(self) -> str:
        if self.projects is None:
            return "operator"
        return f"operator of {', '.join(sorted(self.projects))}" if self.projects else "viewer"


def read_grants(viewers: Iterable[str], operators: Iterable[str]) -> tuple[Grant, ...]:
    grants = (*map(Grant, viewers), *map(_operators, operators))
    if not all(grant.group.strip() for grant in grants):
        raise InputError("--viewers and --operators each need the name of a group.")
    return grants


def _operators(text: str) -> Grant:
    """A project's name has no colon, but a group's may."""
    group, colon, project = text.rpartition(":")
    if not colon:
        return Grant(text, None)
    if project == _ALL_PROJECTS:
        return Grant(group, None)
    try:
        return Grant(group, frozenset([read_name(project, "project")]))
    except InputError:
        raise InputError(
            f"In --operators {text!r:.200}, what follows the last colon is not a project's name. "
            f"If the colon is part of the group's name, add :PROJECT, or :{_ALL_PROJECTS} for all projects."
        ) from None


def person_with(grants: Iterable[Grant], is_member: Callable[[str], bool], name: str, session_id: str) -> Person | None:
    """None if no group lets them in."""
    granted = [grant.projects for grant in grants if is_member(grant.group)]
    if not granted:
        return None
    return Person(name, session_id, None if None in granted else frozenset().union(*filter(None, granted)))
