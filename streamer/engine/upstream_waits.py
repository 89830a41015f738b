"""For the router: which triggers have `wait_for_upstream`, and which they thereby watch."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b

from streamer.engine.catalogue import Catalogue
from streamer.engine.lineage import Lineage


class Watching:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        waiters = sorted(name for name, trigger in catalogue.triggers.items() if trigger["upstream_wait"])
        self._lineage = Lineage(catalogue) if waiters else None
        self.watched = {name: sorted(self._lineage.upstream_of(name)) for name in waiters if self._lineage}
        """By each trigger that waits."""
        self.watchers: dict[str, list[str]] = {}
        for waiter, upstream in self.watched.items():
            for name in upstream:
                self.watchers.setdefault(name, []).append(waiter)
        self._digests = {waiter: self._digest_of_paths(waiter) for waiter in self.watched}
        self._on_a_path = {*self.watched, *self.watchers}

    def patience_with(self, name: str) -> int:
        return max((self._catalogue.triggers[each]["upstream_wait"] for each in self.watchers.get(name, ())), default=0)

    def version_for(self, name: str) -> str:
        """When it changes, a waiter forgets what it has heard, and those that it watches say it all again.

        Before the slash is what concerns its own waiting.
        """
        if name not in self._on_a_path:
            return ""
        theirs = "".join(self._digests[waiter] for waiter in self.watchers.get(name, ()))
        return f"{self._digests.get(name, '')}/{_digest(theirs)}"

    def held_by(self, name: str, key: str) -> Iterator[tuple[str, list[str]]]:
        """Each waiter that this partition leads to, and its partitions: none stands for all."""
        if self._lineage and (name := self._catalogue.current_name(name)) in self.watchers:
            reached = self._lineage.downstream_of(name, [key], self._on_a_path)
            yield from ((each, sorted(reached[each] or ())) for each in self.watchers[name] if each in reached)

    def _digest_of_paths(self, waiter: str) -> str:
        triggers = (self._catalogue.triggers[name] for name in (waiter, *self.watched[waiter]))
        return _digest(repr([(each["name"], each["document"], self._catalogue.sources(each)) for each in triggers]))


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=8).hexdigest()
