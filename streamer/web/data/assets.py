"""Finding assets, under one revision of the definitions. Only `State` makes it thread-safe."""

from __future__ import annotations

from functools import lru_cache
from typing import Final

from streamer.definitions.assets import normalize_uri
from streamer.definitions.suggestions import closest
from streamer.messages.records import Row
from streamer.query.assets import Assets, nearly
from streamer.query.view import View
from streamer.web.data.paging import PageRange

_SEARCHED: Final = ("name", "uri", "group", "description", "match", "formerly")
_COMPARISONS = 30_000  # of names, in one request
_REMEMBERED = 100_000


class AssetIndex(Assets):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._texts = {
            name: "\n".join(each[field] or "" for each in declarations for field in _SEARCHED).casefold()
            for name, declarations in self._catalogue.assets.items()
        }
        self._meant: dict[str, str | None] = {}
        self.counted_for = lru_cache(_REMEMBERED)(self._counted_for)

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

    def page(self, search: str, declared: bool | None, window: PageRange) -> Row:
        page = window.of(self.matching(search, declared))
        meant = self.meant_by(page["items"])
        return page | {
            "items": [self.row(name) | {"did_you_mean": meant.get(name)} for name in page["items"]],
            "did_you_mean": closest(search.strip(), self.names()) if search.strip() and not page["total"] else None,
        }

    def details(self, name: str) -> Row:
        name = self.find(name)
        declarations = self._catalogue.assets.get(name, ())
        return self.row(name) | {
            "did_you_mean": self.meant_by([name]).get(name),
            "match": next((each["match"] for each in declarations if each["match"]), None),
            "formerly": sorted({each["formerly"] for each in declarations if each["formerly"]}),
            "near_misses": self.near_misses([name]) if declarations else [],
            "events": self.recent_events(name)[::-1],
        }

    def meant_by(self, names: list[str]) -> dict[str, str]:
        """The declared asset that each undeclared one looks like. Among thousands, a call looks up only a few more."""
        spellings = self._catalogue.canonical
        if len(self._meant) > _REMEMBERED:
            self._meant.clear()
        fresh = [name for name in names if name not in self._meant and not self.is_known(name)]
        for name in fresh[: max(1, _COMPARISONS // max(1, len(spellings)))]:
            meant = nearly(name, spellings)
            self._meant[name] = None if meant and self._are_dbt_tables(name, meant) else meant
        return {name: meant for name in names if (meant := self._meant.get(name))}

    def is_known(self, written: str) -> bool:
        """Whether it is declared, or a `match` stands for it."""
        return any(name in self._texts for name in self.counted_for(written))

    def _counted_for(self, written: str) -> tuple[str, ...]:
        name = self._catalogue.listed_as(written)
        return name, *self._catalogue.patterns_of(name, written)
