"""The assets that some DAGs mention, each under one name."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any

from streamer.definitions.assets import Asset, is_uri, normalize_uri
from streamer.definitions.conditions import Condition, Leaf, join
from streamer.definitions.model import DEFAULT_PROJECT
from streamer.definitions.problems import Invalid
from streamer.definitions.project_assets import ProjectAssets
from streamer.integrations.airflow.encoded import Encoded, NotCarried

ALIAS = "asset_alias"
_COMBINATIONS = ("asset_all", "asset_any")


class DagAssets:
    def __init__(self, dags: Iterable[dict[str, Any]]) -> None:
        """Every `Asset` is declared first, so that a reference finds one that a later DAG has."""
        self.declared = ProjectAssets(DEFAULT_PROJECT)
        self._notes: dict[str, dict[str, None]] = {}
        self._refused: dict[tuple[str, str], str] = {}
        self.aliases: set[str] = set()
        for dag in dags:
            for encoded in _assets_in([dag.get("outlets"), dag.get("timetable")]):
                try:
                    self._declare(encoded)
                except Invalid as problem:
                    self._refused[encoded["name"], encoded["uri"]] = str(problem)

    def name_of(self, encoded: Encoded) -> str:
        """The name of an asset, a reference or an alias. Raises NotCarried or Invalid."""
        if reason := self._refused.get((encoded.get("name", ""), encoded.get("uri", ""))):
            raise NotCarried(reason)
        asset = Asset(encoded.get("name"), None if "name" in encoded else encoded["uri"])
        if self.declared.find(asset.name) is None:
            self.declared.declare(asset)
            if encoded["__type"] == ALIAS:
                self.aliases.add(asset.name)
        return self.declared.resolve(asset)

    def condition_of(self, encoded: Encoded) -> Condition:
        if encoded["__type"] not in _COMBINATIONS:
            return Leaf(self.name_of(encoded))
        if not encoded["objects"]:
            raise NotCarried("its schedule is an empty list of assets")
        return join("&" if encoded["__type"] == "asset_all" else "|", map(self.condition_of, encoded["objects"]))

    def written(self, names: Collection[str]) -> dict[str, object]:
        return {name: _written(self.declared.assets[name]) for name in sorted(names)}

    def notes(self, names: Collection[str]) -> list[str]:
        return [f"Asset {name}: {note}." for name in sorted(names) for note in self._notes.get(name, ())]

    def _declare(self, encoded: Encoded) -> None:
        name, uri, group = encoded["name"], encoded["uri"], encoded["group"]
        has_uri = uri != name or is_uri(uri)  # Airflow gives an asset without one its name.
        asset = Asset(name, uri if has_uri else None, group=None if group == "asset" else group, extra=encoded["extra"])
        self.declared.declare(asset)
        notes = self._notes.setdefault(asset.name, {})
        if encoded.get("watchers"):
            notes["its watchers are Airflow's code, and are not carried over; give it a `watch`, or a publisher"] = None
        if encoded.get("access_control"):
            notes["its access_control is not carried over, so every publisher's events count"] = None


def _assets_in(value: object) -> Iterator[Encoded]:
    if isinstance(value, dict) and value.get("__type") == "asset":
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _assets_in(each)


def _written(asset: Asset) -> object:
    uri = None if asset.uri == normalize_uri(asset.name) else asset.uri
    details = {key: value for key, value in {"uri": uri, "group": asset.group, "extra": asset.extra}.items() if value}
    return details if details.keys() - {"uri"} else uri
