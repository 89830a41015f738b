"""What is wrong with a document, before it is known which file and line that is."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from streamer.errors import DefinitionError

MOST_PROBLEMS = 100  # Each may search for a likely fix, so a file that is wrong throughout would take minutes.


class Invalid(DefinitionError):
    """`path` leads through the document's keys and list positions to the culprit."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path
        self.others: list[Invalid] = []
        """What else was found wrong in the same pass."""

    def each(self) -> list[Invalid]:
        return [self, *self.others]


@contextmanager
def inside(*path: str | int) -> Iterator[None]:
    """Say which part of the document is being read."""
    try:
        yield
    except Invalid as problem:
        for each in problem.each():
            each.path = (*path, *each.path)
        raise


class Catching:
    """A `with` block that hands an `Invalid` to `take`. Far quicker than a generator, and each value is read in one."""

    def __init__(self, take: Callable[[Invalid], None]) -> None:
        self._take = take

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Invalid):
            self._take(error)
        return isinstance(error, Invalid)


class Problems:
    """A `with` block that goes on past a problem in any of its `part`s, and raises them together at its end."""

    def __init__(self) -> None:
        self.found: list[Invalid] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Invalid):
            self.found += error.each()
        elif error is not None:
            return
        if self.found:
            self.found[0].others = self.found[1:]
            raise self.found[0] from None

    def add(self, problem: Invalid, *path: str | int) -> None:
        for each in problem.each():
            each.path = (*path, *each.path)
        if len(self.found) + len(problem.each()) >= MOST_PROBLEMS:
            raise problem
        self.found += problem.each()

    def part(self, *path: str | int) -> Catching:
        return Catching(lambda problem: self.add(problem, *path))
