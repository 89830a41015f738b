"""Going down the folders that fit a pattern, and through symbolic links."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from streamer.definitions.file_patterns import ANY_FOLDERS, FilePattern

Details = Mapping[str, Any]


class Walk:
    """fsspec's own walk would pass in silence over links, and over a folder that it may not read."""

    def __init__(self, system: Any, pattern: FilePattern, root: str, is_local: bool) -> None:
        self._system, self._pattern, self._root, self._is_local = system, pattern, root, is_local
        self.unfollowed: dict[str, str] = {}
        """Why, for each link by its path below the root."""

    def __iter__(self) -> Iterator[Details]:
        return self._below(self._root, 0)

    def _below(self, folder: str, position: int, linked: set[Path] | None = None) -> Iterator[Details]:
        """`linked` has the folders that this `**` has entered through links."""
        segments = self._pattern.segments
        if position == len(segments) - 1:
            yield from self._entries(folder, position)
            return
        if is_deep := segments[position] == ANY_FOLDERS:
            yield from self._below(folder, position + 1)
        linked = set() if linked is None else linked
        for details in self._entries(folder, position):
            if details["type"] != "directory":
                continue
            name = details["name"].rstrip("/")
            if not is_deep:
                yield from self._below(f"{name}/", position + 1)
            elif not _is_link(details) or self._may_enter(name, linked):
                yield from self._below(f"{name}/", position, linked)

    def _entries(self, folder: str, position: int) -> Iterator[Details]:
        """Those that fit the segment, with what each link leads to in its place."""
        for details in sorted(self._listing(folder, position), key=lambda each: each["name"]):
            name = details["name"].rstrip("/")
            if not self._pattern.fits_segment(position, name[len(folder) :]):
                continue
            try:
                yield {**self._system.info(name), "name": name, "islink": True} if _is_link(details) else details
            except FileNotFoundError:
                self._pass_over(name, "it leads nowhere")
            except OSError as error:
                self._pass_over(name, (error.strerror or type(error).__name__).lower())

    def _listing(self, folder: str, position: int) -> list[Details]:
        path = folder + self._pattern.segments[position]
        try:
            if not self._pattern.is_literal(position):
                return self._system.ls(folder, detail=True)  # type: ignore[no-any-return]
            if self._is_local and os.path.islink(path):  # noqa: PTH114  A Path for each file is slow.
                return [{"name": path, "islink": True}]
            return [self._system.info(path)]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _may_enter(self, link: str, linked: set[Path]) -> bool:
        """Each folder is entered through one link at most, or folders that link to each other would never end."""
        if not self._is_local:
            self._pass_over(link, "** follows links to folders only on a local disk or a mount")
            return False
        target = Path(link).resolve()
        above = (each.resolve() for each in Path(link).parents if each.is_relative_to(self._root))
        if any(each.is_relative_to(target) for each in above):
            self._pass_over(link, "it leads back up")
        elif target in linked:
            self._pass_over(link, "another link leads to the same folder")
        else:
            linked.add(target)
            return True
        return False

    def _pass_over(self, link: str, why: str) -> None:
        self.unfollowed[link[len(self._root) :]] = why


def _is_link(details: Details) -> bool:
    return bool(details.get("islink")) or details["type"] == "link"
