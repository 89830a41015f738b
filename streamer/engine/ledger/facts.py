"""The router's handling of what is said about keys, other than events: marks, skips, doubts, retractions, history."""

from __future__ import annotations

from streamer import times
from streamer.engine.catalogue import Catalogue
from streamer.engine.dispatch import Dispatch
from streamer.engine.ledger.completeness import Completeness
from streamer.engine.ledger.recalls import Recalls
from streamer.engine.ledger.writing import Ledger
from streamer.messages import keys, signals
from streamer.messages.control import NO_TRIGGER
from streamer.messages.markers import check_past, kind_and_asset
from streamer.messages.records import CommandRecord, MarkerRecord
from streamer.messages.stored import LedgerFact, RecallRequest
from streamer.wording import counted

_HISTORY_A_ROUND = 2_000  # facts, for all triggers together
_SENDERS_CLOCK_AHEAD = 5 * times.SECOND
_WORDS = {"mark": keys.MARK, "skip": keys.SKIP, "doubt": keys.DOUBT}


class Facts:
    def __init__(self, catalogue: Catalogue, ledger: Ledger, recalls: Recalls, dispatch: Dispatch) -> None:
        self.count = 0
        """Of those since the last `take_records`. One command may have a thousand."""
        self._catalogue = catalogue
        self._ledger = ledger
        self._recalls = recalls
        self._dispatch = dispatch
        self.completeness = Completeness(dispatch)

    def mark(self, command: CommandRecord) -> None:
        """Carry out a command that marks or skips keys."""
        action, listed = command["action"], command["partition_keys"] or [""]
        asset = self._asset_of(command)
        if self._ledger.is_repeat(command["id"]):
            answer = "This command was received before, so it changes nothing now."
        else:
            for key in listed:
                self._tell(action, asset, key, command["target"] or command["id"], command["by"], command["reason"])
            which = f"{counted(len(listed), 'key')} of {asset}" if listed[0] else asset
            answer = f"Marked {which} as {'present' if action == 'mark' else 'skipped'}."
        self._dispatch.send(NO_TRIGGER, {"id": command["id"], "action": "answer", "reason": answer})

    def complete(self, command: CommandRecord) -> None:
        asset, through = self._asset_of(command), command["end"] or 0
        _check_past(through, self._dispatch.clock)
        has_moved = self.completeness.advance(asset, through, command["by"], command["reason"])
        how_far = times.iso(self.completeness.through(asset) or 0)
        answer = f"{asset} is complete through {how_far}{'' if has_moved else ' already'}."
        self._dispatch.send(NO_TRIGGER, {"id": command["id"], "action": "answer", "reason": answer})

    def take_marker(self, marker: MarkerRecord, hold: int) -> None:
        """Completeness takes effect only after `hold`."""
        (kind, written), now, by = kind_and_asset(marker), self._dispatch.clock, marker["source"] or None
        asset = self._catalogue.listed_as(written)
        if (through := marker["through"]) is None:
            self._tell(kind, asset, marker["partition_key"], marker["id"] or "", by, None)
            return
        _check_past(through, now)
        if asset not in self._catalogue.assets:  # One file of a lake says nothing of the asset that matches it.
            return
        if hold:
            self.completeness.hold(asset, through, by, now + hold)
        else:
            self.completeness.advance(asset, through, by)

    def enter_past_marker(self, marker: MarkerRecord, at: int, suffix: str) -> None:
        """One of the ledger's backlog."""
        kind, written = kind_and_asset(marker)
        for asset, own_asset in self._standing_for(self._catalogue.listed_as(written)) if kind in _WORDS else ():
            fact = _ledger_fact(marker["source"] or None, None, own_asset, at)
            self._ledger.add_fact(_WORDS[kind], asset, marker["partition_key"], fact, suffix)

    def take_note(self, note: CommandRecord) -> None:
        action, asset, key = note["action"], self._asset_of(note), note["partition_key"]
        if action == "recall":
            assets = [asset, *map(self._catalogue.listed_as, note["operands"])]
            request: RecallRequest = {"id": note["id"], "assets": assets, "after": key, "size": note["total"]}
            self._recalls.ask(note["trigger"], request)
        elif action == "skipped":
            self._tell("skip", asset, key, "", note["by"], note["reason"])
        else:
            self._tell(action, asset, key, note["id"], note["by"], note["reason"])

    def enter_retraction(self, command: CommandRecord, at: int, suffix: str = "") -> None:
        """In the ledger only, since each reader gets a command of its own. One from the backlog has a `suffix`."""
        for asset, own_asset in self._standing_for(self._asset_of(command)):
            # Under `match`, a key that the ledger does not have for this asset may be another asset's.
            asked = [] if own_asset and not (command["total"] or suffix) else [command["partition_key"]]
            for key in (*asked, *command["partition_keys"]):
                self.count += 1
                fact = _ledger_fact(command["by"], command["reason"], own_asset, at)
                self._ledger.add_fact(keys.RETRACTION, asset, key, fact, suffix)

    def take_records(self) -> dict[str, bytes | None]:
        """What is to be written to the ledger. It also sends the history that is ready."""
        records, sent, now = self._ledger.take_records(), 0, self._dispatch.clock
        self.count = 0
        self._recalls.follow(records)
        for piece in self._recalls.pieces(now):
            outbox = self._dispatch.outbox_of(piece.trigger)
            for fact in piece.facts:
                fact.update({"arrived_at": now, "trigger": piece.trigger, "recall": piece.id})
                outbox.add(signals.encode_fact(fact), now)
            self._dispatch.send(piece.trigger, {"id": piece.id, "action": "recalled", "partition_key": piece.after})
            if (sent := sent + len(piece.facts)) >= _HISTORY_A_ROUND:
                break
        return records

    def _tell(self, kind: str, name: str, key: str | None, id: str, by: str | None, reason: str | None) -> None:
        """Enter a fact in the ledger, and send it where an event for that key would go."""
        run_id, now = id if kind in ("doubt", "lift") else "", self._dispatch.clock
        for asset, own_asset in self._standing_for(name):
            self.count += 1
            if kind == "lift":
                self._ledger.lift_doubt(asset, key, run_id)
            else:
                self._ledger.add_fact(_WORDS[kind], asset, key, _ledger_fact(by, reason, own_asset, now), run_id)
            if outboxes := self._dispatch.interested.get(asset):
                encoded = signals.encode_fact(signals.new_fact(kind, asset, own_asset, key, now, id=id))
                for outbox in outboxes:
                    outbox.add(encoded, now)

    def _asset_of(self, command: CommandRecord) -> str:
        return self._catalogue.listed_as(command["asset"] or "")

    def _standing_for(self, name: str) -> list[tuple[str, str]]:
        """The asset and each one with a `match` that it fits, with the `own_asset` that those are told."""
        return [(name, ""), *((pattern, name) for pattern in self._catalogue.patterns_of(name))]


def _ledger_fact(by: str | None, reason: str | None, own_asset: str, at: int) -> LedgerFact:
    return {"at": at, "own_asset": own_asset, "by": by, "reason": reason}


def _check_past(through: int, now: int) -> None:
    check_past(through, now + _SENDERS_CLOCK_AHEAD)
