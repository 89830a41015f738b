"""The assets that one project declares."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from streamer import limits
from streamer.definitions import forms
from streamer.definitions.assets import Asset, AssetRef, normalize_uri
from streamer.definitions.conditions import SCHEDULE
from streamer.definitions.json_values import read_json_object
from streamer.definitions.problems import Invalid
from streamer.definitions.settings import Form, setting, settings_of
from streamer.definitions.values import did_you_mean, read_text, shown
from streamer.definitions.watches import WATCH

ASSET_NAME = forms.text(limits.NAME_LENGTH)
_TILDE_IN_URI = re.compile(r"^(?:[a-z][a-z0-9+.-]*:(?://[^/]*@)?)?~|/~")


@dataclass(kw_only=True)
class AssetSettings:
    uri: str | None = setting(ASSET_NAME, "Events may name the asset by this too.")
    group: str | None = setting(forms.text(limits.NAME_LENGTH), "A label for lists of assets.")
    description: str | None = setting(forms.text(limits.JSON_BYTES, may_be_empty=True), "Text for people.")
    extra: Mapping[str, object] | None = setting(Form(read_json_object, {"type": "object"}), "JSON about the asset.")
    match: str | None = setting(ASSET_NAME, "It stands for every asset whose name or URI fits this pattern of * and ?.")
    formerly: str | None = setting(ASSET_NAME, "Its earlier name. What waits is kept, and events may still use it.")
    remember: bool = setting(forms.FLAG, "Whether the ledger keeps its keys. Turn it off for keys such as ids.", True)
    watch: Mapping[str, object] | None = setting(WATCH, "Where `streamer run` looks for updates. It is never stored.")


def asset_entries(document: object) -> list[tuple[str | int, object, object]]:
    """Each of a file's `assets`: its key or position, its name, and what is said of it."""
    if isinstance(document, Mapping):
        return [(name, name, details) for name, details in document.items()]
    if isinstance(document, list | tuple):
        return [(position, name, None) for position, name in enumerate(document)]
    raise Invalid(f"assets must be a list of names or a mapping of names to URIs, not {shown(document)}")


def read_asset(name: object, details: object) -> Asset:
    if isinstance(name, Asset):
        return name
    if isinstance(name, Mapping):
        raise Invalid("a list of assets holds only names; to give URIs, write `name: uri` lines without dashes")
    name = ASSET_NAME.read(name, "an asset's name")
    if details is None:
        return Asset(name)
    written = details if isinstance(details, Mapping) else {"uri": details}
    what = f"asset {shown(name)}"
    return Asset(name, **settings_of(AssetSettings).read_mapping(written, what, f"the {{}} of {what}"))


class ProjectAssets:
    def __init__(self, project: str) -> None:
        self.project = project
        self.assets: dict[str, Asset] = {}
        self._name_by_uri: dict[str, str] = {}

    def declare(self, asset: Asset) -> None:
        """An asset may be declared again, as long as the declarations do not contradict each other."""
        _check(asset)
        if earlier := self.assets.get(asset.name):
            _check(asset := _merged(earlier, asset))
        if asset.uri is not None:
            owner = self._name_by_uri.setdefault(asset.uri, asset.name)
            if owner != asset.name:
                raise Invalid(
                    f"assets {shown(owner)} and {shown(asset.name)} have the same URI, {shown(asset.uri)}; "
                    "keep one of them"
                )
        self.assets[asset.name] = asset

    def spells_exactly(self, text: str) -> bool:
        return text in self.assets or text in self._name_by_uri

    def find(self, name_or_uri: str) -> str | None:
        return name_or_uri if name_or_uri in self.assets else self._name_by_uri.get(normalize_uri(name_or_uri))

    def resolve(self, reference: object) -> str:
        """The declared name for a name, a URI or an `Asset`."""
        written = reference.name if isinstance(reference, Asset | AssetRef) else reference
        text = read_text(written, "an asset's name", limits.NAME_LENGTH)
        name = self.find(text)
        if name is None:
            renamed = [f"; it is now {shown(each.name)}" for each in self.assets.values() if each.formerly == text]
            hint = "".join(renamed) or did_you_mean(text, [*self.assets, *self._name_by_uri]) or "; add it to `assets`"
            raise Invalid(f"asset {shown(text)} is not declared in project {self.project}{hint}")
        return name


class AnyNames(ProjectAssets):
    """Takes each name as declared, as those of a stored definition are."""

    def find(self, name_or_uri: str) -> str:
        return name_or_uri


def two_uris(name: str, first: str, second: str) -> Invalid:
    return Invalid(f"asset {shown(name)} has two URIs, {shown(first)} and {shown(second)}; keep one, or use two names")


def _check(asset: Asset) -> None:
    read_text(asset.name, "an asset's name", limits.NAME_LENGTH)
    if asset.name == SCHEDULE:
        raise Invalid(f"an asset cannot be called {SCHEDULE}: in a condition that word is the schedule's tick")
    if asset.name.isspace():
        raise Invalid("an asset's name is blank")
    settings = settings_of(AssetSettings)
    written = {key: value for key in settings.keys if (value := getattr(asset, key)) and key != "remember"}
    if written or asset.uri is not None or asset.watch is not None:
        written |= {"uri": asset.uri, "watch": asset.watch}
        settings.read_mapping(written, "an asset", f"the {{}} of asset {shown(asset.name)}")
    if asset.match and asset.uri:
        raise Invalid(f"asset {shown(asset.name)} has `match`, so it stands for many and has no URI; keep one of them")
    if asset.match and asset.watch:
        raise Invalid(f"asset {shown(asset.name)} has `match`, so it stands for many and cannot have a `watch`")
    if asset.formerly in (asset.name, SCHEDULE):
        raise Invalid(f"asset {shown(asset.name)} cannot formerly have been called {shown(asset.formerly)}")
    if asset.name.startswith("~"):
        raise _tilde(asset.name)
    if asset.uri and _TILDE_IN_URI.search(asset.uri.partition("?")[0]):
        raise _tilde(asset.uri)


def _tilde(text: str) -> Invalid:
    return Invalid(f"the ~ in {shown(text)} is never expanded, so events would not match it; write the full path")


def _merged(earlier: Asset, later: Asset) -> Asset:
    if earlier.uri and later.uri and earlier.uri != later.uri:
        raise two_uris(earlier.name, earlier.uri, later.uri)
    for key in ("match", "formerly", "watch"):
        if None not in (both := (getattr(earlier, key), getattr(later, key))) and both[0] != both[1]:
            raise Invalid(f"asset {shown(earlier.name)} is declared twice, each time with another `{key}`; keep one")
    merged = {key: getattr(earlier, key) or getattr(later, key) for key in settings_of(AssetSettings).keys}
    merged["remember"] = earlier.remember and later.remember
    return Asset(earlier.name, **merged)
