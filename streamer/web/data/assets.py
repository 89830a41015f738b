"""Searching the assets, under one revision of the definitions. Only `State` makes it thread-safe."""

from __future__ import annotations

from typing import Final

from streamer.definitions.assets import normalize_uri
from streamer.query.assets import Assets, ListedAsset
from streamer.query.view import View
from streamer.web.data.paging import Page, PageRange

_SEARCHED: Final = ("name", "uri", "group", "description", "match", "formerly")
_COMPARISONS = 30_000  # A request has less time than a command.


class AssetIndex(Assets):
    def __init__(self, view: View) -> None:
        super().__init__(view, _COMPARISONS)
        self._texts = {
            name: "\n".join(each[field] or "" for each in declarations for field in _SEARCHED).casefold()
            for name, declarations in self._catalogue.assets.items()
        }

    def matching(self, search: str, declared: bool | None = None) -> list[str]:
        """An asset that is called just this comes first."""
        wanted, exact = normalize_uri(search.strip()).casefold(), self._catalogue.listed_as(search.strip())
        names = [
            name
            for name in self.names()
            if declared in (None, name in self._texts)
            and (wanted in (self._texts.get(name) or name.casefold()) or name == exact)
        ]
        return sorted(names, key=lambda name: name != exact)

    def page(self, search: str, declared: bool | None, window: PageRange) -> Page[ListedAsset]:
        found = self.matching(search, declared)
        meant = self.closest(search.strip()) if search.strip() and not found else None
        return window.holding(self.rows(window.cut(found)), len(found), meant)
