"""The router's side of the ledger: the records that it has yet to write, and the little that it must remember."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from streamer.engine.catalogue import Catalogue
from streamer.engine.ledger.entries import Fold, record_key
from streamer.engine.seen_ids import with_command
from streamer.messages import keys
from streamer.messages.stored import AppliedAsset, LedgerFact, Stretch


def renamed_assets(catalogue: Catalogue, before: Mapping[str, list[AppliedAsset]]) -> Iterator[tuple[str, str]]:
    """The old and the new canonical name of each."""
    for old in sorted(before.keys() - catalogue.assets.keys()):
        names = (text for each in before[old] for text in (each["name"], each["uri"]) if text)
        if new := next(filter(None, map(catalogue.resolve, names)), None):
            yield old, new


class Ledger:
    def __init__(self) -> None:
        self.remembered: frozenset[str] = frozenset()
        """The declared assets that have not opted out."""
        self.assets: dict[str, Mapping[str, int]] = {}
        """Those that it has records of, each with its former names."""
        self.records: dict[str, bytes | None] = {}
        """What is still to be written, in the order it came about."""
        self.backlog: list[Stretch] = []
        """Input from before there was a ledger that is still to be entered. Change it with `set_backlog`."""
        self.is_stored = False
        """False in a deployment that has not had a ledger."""
        self._commands = b""
        self._changed_assets: set[str] = set()
        self._has_changed = False
        self._event_header = keys.EVENT.codec.header

    def load(self, key: str, value: bytes) -> None:
        if key == keys.LEDGER:
            status = keys.LEDGER.decode(value)
            self._commands, self.backlog, self.is_stored = status["commands"], status["backlog"], True
        else:
            self.assets[key.partition("/")[2]] = keys.LEDGER_ASSET.decode(value, key)["former_names"]

    def follow(self, catalogue: Catalogue, before: Mapping[str, list[AppliedAsset]], now: int) -> bool:
        """After new definitions. An asset that goes by another name now keeps its records. Returns whether any does."""
        declared = catalogue.assets
        self.remembered = frozenset(name for name in declared if all(each["remember"] for each in declared[name]))
        is_renamed = False
        for old, new in renamed_assets(catalogue, before):
            if old in self.assets:
                self.assets[new] = {**self.assets.get(new, {}), **self.assets.pop(old), old: now}
                self._changed_assets.update((old, new))
                is_renamed = True
        return is_renamed

    def may_know(self, asset: str) -> bool:
        return asset in self.remembered and (asset in self.assets or bool(self.backlog))

    def fold(self, assets: Collection[str]) -> Fold:
        return Fold({asset: self.assets.get(asset, {}) for asset in assets})

    def add_event(self, asset: str, key: str | None, encoded: bytes, suffix: str = "") -> None:
        """`encoded` is a `MatchedEvent`, with no header. Every event comes here, so the usual case calls nothing."""
        if asset in self.remembered:
            whole_key = f"event/{asset}\0{key or ''}\0{suffix}"  # As `record_key` has it.
            if whole_key in self.records or asset not in self.assets:
                self._put(asset, whole_key, self._event_header + encoded)
            else:
                self.records[whole_key] = self._event_header + encoded

    def add_fact(
        self, word: keys.Word[LedgerFact], asset: str, key: str | None, fact: LedgerFact, suffix: str = ""
    ) -> None:
        if asset in self.remembered:
            self._put(asset, record_key(word, asset, key, suffix), word.codec.encode(fact))

    def lift_doubt(self, asset: str, key: str | None, run_id: str) -> None:
        for name in (asset, *self.assets.get(asset, ())) if asset in self.assets else ():
            self._put(asset, record_key(keys.DOUBT, name, key, run_id), None)

    def is_repeat(self, command_id: str) -> bool:
        """A mark that is sent again must not undo the retraction that followed it, nor the other way round."""
        if (commands := with_command(self._commands, command_id)) is not None:
            self._commands, self._has_changed = commands, True
        return commands is None

    def set_backlog(self, backlog: list[Stretch]) -> None:
        self.backlog, self._has_changed = backlog, True

    def forget(self) -> None:
        """After its topic was lost. It is then as before an upgrade."""
        self._changed_assets.update(self.assets)
        self.assets, self.is_stored = {}, False

    def take_records(self) -> dict[str, bytes | None]:
        records, self.records = self.records, {}
        return records

    def take_changes(self) -> Iterator[tuple[str, bytes | None]]:
        """For the assets topic."""
        changed, self._changed_assets = self._changed_assets, set()
        for name in sorted(changed):
            yield keys.LEDGER_ASSET.entry({"former_names": self.assets[name]} if name in self.assets else None, name)
        if self._has_changed or not self.is_stored:
            self._has_changed, self.is_stored = False, True
            yield keys.LEDGER.entry({"commands": self._commands, "backlog": self.backlog})

    def _put(self, asset: str, key: str, value: bytes | None) -> None:
        self.records.pop(key, None)  # It moves to the end, since order decides between the facts of one instant.
        self.records[key] = value
        if asset not in self.assets:
            self.assets[asset] = {}
            self._changed_assets.add(asset)
