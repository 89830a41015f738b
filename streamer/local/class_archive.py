"""A class-data archive in the cache, which spares each later JVM most of the work of loading Kafka."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from streamer.cache import cache_dir
from streamer.local.locks import lock_file
from streamer.local.process import TetheredProcess

# A JVM that finds the archive never sees half of it.
_THEN_RENAME = 'draft=$1 final=$2; shift 2; "$@" && mv -f "$draft" "$final"'


class ClassArchive:
    """The first broker lists the classes that it loads, and they are archived while it runs.

    Kafka runs just as well without, so no trouble with the archive is an error.
    """

    def __init__(self, java: Path, jars: Sequence[Path]) -> None:
        # A JVM takes only an archive that the same JVM made of these very files.
        files = [(str(path), path.stat().st_mtime_ns) for path in (java.resolve(), *jars)]
        self._folder = cache_dir() / "classes"
        self._path = self._folder / f"{hashlib.sha256(repr(files).encode()).hexdigest()[:16]}.jsa"
        self._list = self._folder / "loaded.txt"
        self._is_listing = False

    def options(self) -> list[str]:
        """The JVM checks the archive's checksum, and goes without one that is damaged."""
        return [f"-XX:SharedArchiveFile={self._path}", "-XX:+VerifySharedSpaces"] if self._path.exists() else []

    def listing_options(self, held: ExitStack) -> list[str]:
        """Empty unless this broker is to make the archive, which no other then does until `held` closes."""
        if not self._path.exists():
            with suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                held.enter_context(lock_file(self._folder / "lock", wait=False))
                self._is_listing = True
                return [f"-XX:DumpLoadedClassList={self._list}"]
        return []

    def make(self, java_command: Sequence[str], held: ExitStack) -> None:
        """Start on it in the background, if this broker has listed its classes. Closing `held` gives it up."""
        if not self._is_listing:
            return
        self._is_listing = False
        draft, classes, log = (self._folder / name for name in ("draft.jsa", "archived.txt", "archiving.log"))
        with suppress(OSError):
            for outdated in (*self._folder.glob("*.jsa"), log):
                outdated.unlink(missing_ok=True)
            listed = self._list.read_bytes()
            classes.write_bytes(listed[: listed.rfind(b"\n") + 1])  # The broker may be in the middle of a line.
            dump = [
                *java_command,
                "-Xshare:dump",
                f"-XX:SharedClassListFile={classes}",
                f"-XX:SharedArchiveFile={draft}",
            ]
            command = ["/bin/sh", "-c", _THEN_RENAME, "streamer-archive", str(draft), str(self._path), *dump]
            held.callback(TetheredProcess(command, cwd=self._folder, log_path=log).kill)
