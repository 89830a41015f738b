"""The assets that one project declares."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from streamer import limits
from streamer.definitions.assets import Asset, normalize_uri
from streamer.definitions.plan import SCHEDULE
from streamer.definitions.problems import Invalid, inside
from streamer.definitions.values import did_you_mean, read_mapping, read_text, shown

_LONGEST = {"uri": limits.NAME_LENGTH, "group": limits.NAME_LENGTH, "description": limits.JSON_BYTES}
ASSET_KEYS = tuple(_LONGEST)

_TILDE_IN_URI = re.compile(r"^(?:[a-z][a-z0-9+.-]*:(?://[^/]*@)?)?~|/~")


def read_assets(document: object) -> Iterator[tuple[str | int, Asset]]:
    """A file's `assets`, each with its key or position."""
    if isinstance(document, Mapping):
        entries = [(name, name, details) for name, details in document.items()]
    elif isinstance(document, list | tuple):
        entries = [(position, name, None) for position, name in enumerate(document)]
    else:
        raise Invalid(f"assets must be a list of names or a mapping of names to URIs, not {shown(document)}")
    for key, name, details in entries:
        with inside(key):
            asset = name if isinstance(name, Asset) else _read_asset(name, details)
        yield key, asset


def _read_asset(name: object, details: object) -> Asset:
    if isinstance(name, Mapping):
        raise Invalid("a list of assets holds only names; to give URIs, write `name: uri` lines without dashes")
    name = read_text(name, "an asset's name", limits.NAME_LENGTH)
    what = f"asset {shown(name)}"
    fields = read_mapping(details if isinstance(details, Mapping) else {"uri": details}, what, ASSET_KEYS)
    texts = {}
    for key, value in fields.items():
        if value is not None and (key, value) != ("description", ""):
            with inside(key):
                texts[key] = read_text(value, f"the {key} of {what}", _LONGEST[key])
    return Asset(name, **texts)


class Catalog:
    def __init__(self, project: str) -> None:
        self.project = project
        self.assets: dict[str, Asset] = {}
        self._name_by_uri: dict[str, str] = {}

    def declare(self, asset: Asset) -> None:
        """An asset may be declared again, as long as the declarations do not contradict each other."""
        _check(asset)
        if earlier := self.assets.get(asset.name):
            asset = _merged(earlier, asset)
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
        written = reference.name if isinstance(reference, Asset) else reference
        text = read_text(written, "an asset's name", limits.NAME_LENGTH)
        name = self.find(text)
        if name is None:
            hint = did_you_mean(text, [*self.assets, *self._name_by_uri]) or "; add it to `assets`"
            raise Invalid(f"asset {shown(text)} is not declared in project {self.project}{hint}")
        return name


def two_uris(name: str, first: str, second: str) -> Invalid:
    return Invalid(f"asset {shown(name)} has two URIs, {shown(first)} and {shown(second)}; keep one, or use two names")


def _check(asset: Asset) -> None:
    read_text(asset.name, "an asset's name", limits.NAME_LENGTH)
    if asset.name == SCHEDULE:
        raise Invalid(f"an asset cannot be called {SCHEDULE}: in a condition that word is the schedule's tick")
    if asset.name.isspace():
        raise Invalid("an asset's name is blank")
    for key, longest in _LONGEST.items():
        if value := getattr(asset, key):
            read_text(value, f"the {key} of asset {shown(asset.name)}", longest)
    if asset.uri == "":
        raise Invalid(f"the uri of asset {shown(asset.name)} is empty")
    if asset.name.startswith("~"):
        raise _tilde(asset.name)
    if asset.uri and _TILDE_IN_URI.search(asset.uri.partition("?")[0]):
        raise _tilde(asset.uri)


def _tilde(text: str) -> Invalid:
    return Invalid(f"the ~ in {shown(text)} is never expanded, so events would not match it; write the full path")


def _merged(earlier: Asset, later: Asset) -> Asset:
    if earlier.uri and later.uri and earlier.uri != later.uri:
        raise two_uris(earlier.name, earlier.uri, later.uri)
    return Asset(
        earlier.name,
        earlier.uri or later.uri,
        group=earlier.group or later.group,
        description=earlier.description or later.description,
    )
