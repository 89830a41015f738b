"""Events for the sources in which `dbt source freshness` found new rows."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from streamer import times
from streamer.errors import InputError, StreamerError
from streamer.integrations.dbt.artifacts import MANIFEST, Manifest, read_object
from streamer.integrations.documents import list_at, required_text, text_at
from streamer.integrations.findings import Findings, checked, stable_id
from streamer.messages.event import Event

SOURCES = "sources.json"
PUBLISHED = "sources.published.json"


def read_freshness(target_dir: Path) -> Findings:
    manifest, published, found = Manifest(target_dir / MANIFEST), _published(target_dir), Findings()
    results = list_at(read_object(target_dir / SOURCES), "results")
    try:
        for result in results:
            node_id = required_text(result, "each result", "unique_id")
            asset = next(iter(manifest.assets(node_id)), None)
            if asset is None:
                found.notes.append(f"Skipped {node_id}: {MANIFEST} does not name its table.")
            elif (loaded := text_at(result, "max_loaded_at")) is None:
                found.notes.append(f"Skipped {asset}: dbt could not check it.")
            elif loaded.startswith("0001-"):  # This is dbt's stand-in for no time at all.
                found.notes.append(f"Skipped {asset}: it has no rows.")
            elif times.iso(at := times.parse_instant(loaded, "max_loaded_at")) == published.get(asset):
                found.notes.append(f"Skipped {asset}: it has no rows after {times.iso(at)}.")
            else:
                found.events.append(_event(asset, node_id, at))
    except InputError as error:
        raise InputError(f"Cannot publish from {target_dir / SOURCES}: {error}.") from None
    return found


def remember(events: Iterable[Event], target_dir: Path) -> None:
    """Call once they are published. Where the file is lost, their ids still tell a repeat."""
    published = _published(target_dir) | {event.asset: event.extra["max_loaded_at"] for event in events}
    draft = target_dir / f"{PUBLISHED}.new"
    try:
        draft.write_text(json.dumps(published), encoding="utf-8")
        draft.replace(target_dir / PUBLISHED)
    except OSError as error:
        raise StreamerError(f"Cannot write {target_dir / PUBLISHED}: {error.strerror}.") from None


def _published(target_dir: Path) -> dict[str, object]:
    return read_object(target_dir / PUBLISHED) if (target_dir / PUBLISHED).exists() else {}


def _event(asset: str, node_id: str, loaded_at: int) -> Event:
    return checked(
        Event(
            asset,
            id=stable_id("dbt source", asset, loaded_at),
            time=times.to_datetime(loaded_at),
            source=f"dbt:{node_id}",
            extra={"max_loaded_at": times.iso(loaded_at)},
        )
    )
