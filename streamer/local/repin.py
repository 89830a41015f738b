"""Rewrites jars.txt for another Kafka release. For maintainers, and needs mvn:

python -m streamer.local.repin KAFKA_VERSION

Avoid 4.3.0 to 4.3.2 and 4.4.0. They take a partition without a leader for a deleted one and never write its commit
marker (KAFKA-20734), so a crash can hide a committed transaction. tests/local/test_cluster.py checks for that.
"""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from streamer.local.maven import DEPENDENCY_PLUGIN, coordinates_xml, pom_xml
from streamer.local.pins import sha256_of

# Kafka's artifact leaves the choice of a logging backend to whoever runs it.
LOGGING_BACKEND = ("org.slf4j", "slf4j-simple", "1.7.36")


def resolve(kafka_version: str) -> list[str]:
    """One line of jars.txt for each jar that this release needs at run time."""
    roots = [("org.apache.kafka", "kafka_2.13", kafka_version), LOGGING_BACKEND]
    dependencies = "".join(f"<dependency>{coordinates_xml(*root)}</dependency>" for root in roots)
    with TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(pom_xml(f"<dependencies>{dependencies}</dependencies>"), encoding="utf-8")
        options = ["-DincludeScope=runtime", "-Dmdep.useRepositoryLayout=true", "-DoutputDirectory=repository"]
        goal = f"{':'.join(DEPENDENCY_PLUGIN)}:copy-dependencies"
        subprocess.run(["mvn", "--batch-mode", "--quiet", "--strict-checksums", goal, *options], cwd=folder, check=True)
        repository = Path(folder, "repository")
        return sorted(_describe(jar, repository) for jar in repository.rglob("*.jar"))


def _describe(jar: Path, repository: Path) -> str:
    *group, artifact, version, _ = jar.relative_to(repository).parts
    return f"{'.'.join(group)} {artifact} {version} {jar.stat().st_size} {sha256_of(jar)}"


def main() -> None:
    parser = argparse.ArgumentParser(description="Pin the jars of a Kafka release in jars.txt.")
    parser.add_argument("kafka_version")
    version = parser.parse_args().kafka_version
    header = [f"# Written by: python -m streamer.local.repin {version}", "# group artifact version bytes sha256"]
    Path(__file__).with_name("jars.txt").write_text("\n".join([*header, *resolve(version), ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
