"""A watch for files."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping

from streamer import times
from streamer.definitions.file_patterns import FilePattern
from streamer.definitions.watches import AssetWatch
from streamer.errors import InputError
from streamer.messages.records import EventRecord
from streamer.publish.publisher import checked_record
from streamer.redact import without_secrets
from streamer.watches.sources import BEGUN, Observation, event_time, new_since
from streamer.watches.stores import Listed, Store
from streamer.wording import counted

# A missing file is not forgotten at once: a share that is not mounted looks empty, and all its files would come again.
FORGET_SECONDS = 24 * 3600
_USUAL_SETTLE = 30 * times.SECOND


class FileSource:
    """Its memory has the size and version of each file that was published, under its path as the pattern has it."""

    def __init__(self, watch: AssetWatch, clock: Callable[[], float] = time.monotonic) -> None:
        assert watch.files
        self._watch, self._clock = watch, clock
        self._pattern = FilePattern(watch.files)
        self._store = Store(self._pattern, watch.home, watch.options or {})
        usual = 0 if self._store.shows_whole_files else min(watch.every, _USUAL_SETTLE)
        self._settle = (usual if watch.settle is None else watch.settle) / times.SECOND
        self._unsettled: dict[str, tuple[Listed, float]] = {}
        self._gone_since: dict[str, float] = {}
        self.pause = self._every = watch.every / times.SECOND
        self.complaint: str | None = None

    def reset(self) -> None:
        pass

    def look(self, memory: Mapping[str, str]) -> Iterator[Observation]:
        began = self._clock()
        listed = self._store.list()
        prefix, files = f"file/{self._pattern.root}", listed or {}
        changed = {path: file for path, file in files.items() if not _is_remembered(file, memory.get(prefix + path))}
        is_silent = BEGUN not in memory and not self._watch.catchup
        old = {path for path, file in changed.items() if _is_old(file, new_since(memory))} if is_silent else set()
        refusals, marked = [], set[str]()
        ready = [*old, *self._settled({path: file for path, file in changed.items() if path not in old}, began)]
        self.pause = min(self._every, self._settle) if len(ready) < len(changed) else self._every
        for path in sorted(ready, key=lambda path: (files[path].modified or 0, path)):
            try:
                event = self._event(path, files[path])
            except InputError as error:
                refusals.append(f"{path!r:.200}: {error}")
                continue
            observation, key = Observation(prefix + path, _state(files[path])), event["partition_key"] or ""
            if path not in old:
                yield observation._replace(event=event)
            else:
                yield observation if key in marked else observation._replace(mark=key)
                marked.add(key)
        if BEGUN not in memory:
            yield Observation(BEGUN, "yes")
        if listed is None:
            self.complaint = f"The folder {self._store.location} does not exist."
            return
        self.complaint = _complaint(refusals, self._store.unfollowed)
        gone = [name for name in memory if name.startswith(prefix) and name[len(prefix) :] not in files]
        self._gone_since = {name: self._gone_since.get(name, began) for name in gone}
        yield from (Observation(name, None) for name in gone if began - self._gone_since[name] > FORGET_SECONDS)

    def _settled(self, changed: dict[str, Listed], began: float) -> list[str]:
        """A file's own time is not used: a store's clock may be off, and a copy may keep its original's time."""
        if not self._settle:
            return list(changed)
        before, now = self._unsettled, self._clock()
        self._unsettled = {
            path: before[path] if path in before and before[path][0] == file else (file, now)
            for path, file in changed.items()
        }
        return [path for path, (_, since) in self._unsettled.items() if began - since >= self._settle]

    def _event(self, path: str, file: Listed) -> EventRecord:
        identity = f"{self._pattern.root}{path}\0{_state(file)}".encode(errors="backslashreplace")
        location = without_secrets(self._store.location + path)
        return checked_record(
            {
                "asset": self._watch.asset,
                "id": hashlib.sha256(identity).hexdigest()[:32],
                "time": event_time(file.modified),
                "partition_key": self._pattern.key_of(path),
                "source": "watch",
                "extra": {"path": location, "size": file.size, "version": file.version},
            }
        )


def _state(file: Listed) -> str:
    return f"{file.size} {file.version}"


def _is_remembered(file: Listed, state: str | None) -> bool:
    """A generation says it alone, whatever time was remembered with it."""
    return state == _state(file) or bool(file.generation and state and state.endswith(f"-{file.generation}"))


def _is_old(file: Listed, since: int | None) -> bool:
    """S3 rounds an object's time down to the second."""
    return since is None or (file.modified or 0) < since - since % times.SECOND


def _complaint(refusals: list[str], unfollowed: Mapping[str, str]) -> str | None:
    sentences = [f"It cannot publish {counted(len(refusals), 'file')}, such as {refusals[0]}."] if refusals else []
    if unfollowed:
        link, why = min(unfollowed.items())
        sentences.append(f"It does not follow {counted(len(unfollowed), 'link')}, such as {link!r:.200}: {why}.")
    return " ".join(sentences) or None
