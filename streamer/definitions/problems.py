"""What is wrong with a document, before it is known which file and line that is."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from streamer.errors import DefinitionError


class Invalid(DefinitionError):
    """`path` leads through the document's keys and list positions to the culprit."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


@contextmanager
def inside(*path: str | int) -> Iterator[None]:
    """Say which part of the document is being read."""
    try:
        yield
    except Invalid as problem:
        problem.path = (*path, *problem.path)
        raise
