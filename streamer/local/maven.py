"""Fetches jars with mvn, which knows the user's mirrors, proxies and credentials."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from streamer.local.errors import KafkaUnavailable
from streamer.local.pins import Jar
from streamer.local.process import TetheredProcess

DEPENDENCY_PLUGIN = ("org.apache.maven.plugins", "maven-dependency-plugin", "3.8.1")

# Maven would wait half an hour on a silent connection. Its two HTTP transports each have their own setting.
_TIMEOUTS = ("-Daether.connector.requestTimeout=30000", "-Dmaven.wagon.rto=30000")


def fetch_with_maven(jars: Sequence[Jar], folder: Path, report: Callable[[int], None]) -> Iterator[Jar]:
    """Put the jars in `folder`, unverified, and yield each. `report` gets the bytes fetched so far."""
    (folder / "pom.xml").write_text(_copying_pom(jars), encoding="utf-8")
    command = ["mvn", "--batch-mode", *_TIMEOUTS, f"{':'.join(DEPENDENCY_PLUGIN)}:copy"]
    maven = TetheredProcess(command, cwd=folder, log_path=folder / "mvn.log")
    try:
        while not maven.wait(0.1):
            fetched = set(re.findall(r"Downloaded from .*/(\S+\.jar)", maven.output()))
            report(sum(jar.size for jar in jars if jar.file_name in fetched))
    finally:
        maven.kill()
    if maven.exit_code != 0:
        complaint = re.search(r"\[ERROR\] (.+)", maven.output()) or re.search(r"(\w.+)", maven.output())
        raise KafkaUnavailable(complaint[1] if complaint else f"it exited with code {maven.exit_code}")
    yield from jars


def pom_xml(body: str) -> str:
    return f"<project><modelVersion>4.0.0</modelVersion>{coordinates_xml('streamer', 'kafka', '1')}{body}</project>"


def coordinates_xml(group: str, artifact: str, version: str) -> str:
    return f"<groupId>{group}</groupId><artifactId>{artifact}</artifactId><version>{version}</version>"


def _copying_pom(jars: Sequence[Jar]) -> str:
    items = "".join(f"<item>{coordinates_xml(jar.group, jar.artifact, jar.version)}</item>" for jar in jars)
    configuration = f"<artifactItems>{items}</artifactItems><outputDirectory>.</outputDirectory>"
    plugin = f"{coordinates_xml(*DEPENDENCY_PLUGIN)}<configuration>{configuration}</configuration>"
    return pom_xml(f"<build><plugins><plugin>{plugin}</plugin></plugins></build>")
