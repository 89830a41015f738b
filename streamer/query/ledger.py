"""Reading what the ledger has of some assets. It needs no worker."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from streamer.engine.catalogue import Catalogue
from streamer.engine.ledger.entries import Entries, Fold
from streamer.kafka.connection import Connection
from streamer.kafka.reading import Reader
from streamer.kafka.restoring import high_watermarks
from streamer.query.view import View


def read_entries(connection: Connection, view: View, assets: Collection[str]) -> Mapping[str, Entries]:
    """The entries are no older than the view. The assets go by their canonical names."""
    recorded = view.ledger_assets()
    fold = Fold({asset: recorded.get(asset, {}) for asset in assets if is_remembered(view.catalogue, asset)})
    if not recorded.keys().isdisjoint(fold.entries):
        fold_from(connection, fold, None)
    return {asset: fold.entries.get(asset, {}) for asset in assets}


def fold_from(connection: Connection, fold: Fold, offset: int | None) -> int:
    """Reads from an offset, or from the start, to the end. Returns the offset to go on from."""
    place = (connection.names.ledger, 0)
    # A transaction shows in the ledger a moment apart from its checkpoint, which a view may have seen.
    ends = high_watermarks(connection, [place])
    if offset == ends[place]:
        return ends[place]
    with Reader(connection, wait_ms=20) as reader:
        reader.add(reader.offsets.starts([place]) if offset is None else {place: offset})
        for batch in reader.batches(ends):
            fold.take((message.key() or b"", message.value()) for message in batch)
        return reader.positions()[place]


def is_remembered(catalogue: Catalogue, asset: str) -> bool:
    return asset in catalogue.assets and all(each["remember"] for each in catalogue.assets[asset])


def why_not_remembered(catalogue: Catalogue, asset: str) -> str | None:
    if asset not in catalogue.assets:
        patterns = " and ".join(catalogue.patterns_of(asset))
        return f"{asset} is not declared itself, so the ledger keeps its keys with the others of {patterns}."
    if not is_remembered(catalogue, asset):
        return f"{asset} has `remember: false`, so the ledger keeps none of its keys."
    return None


def backlog_warning(view: View) -> str | None:
    status = view.ledger_status()
    if status and status["backlog"]:
        return "The ledger is still taking in the events from before the upgrade, so it may lack some keys."
    return None
