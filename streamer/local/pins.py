"""The exact jars that make up the local Kafka, as listed in jars.txt."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path


@dataclass(frozen=True)
class Jar:
    group: str
    artifact: str
    version: str
    size: int
    sha256: str

    @property
    def file_name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"

    @property
    def repository_path(self) -> str:
        """Where any Maven repository keeps it."""
        return "/".join([*self.group.split("."), self.artifact, self.version, self.file_name])

    def is_at(self, path: Path) -> bool:
        """Whether the file exists and holds exactly the pinned bytes."""
        try:
            return sha256_of(path) == self.sha256
        except OSError:
            return False


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pinned_jars() -> list[Jar]:
    lines = files("streamer.local").joinpath("jars.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return [Jar(group, artifact, version, int(size), sha256) for group, artifact, version, size, sha256 in rows]
