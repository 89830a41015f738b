"""Running other people's programs, and the manual's examples."""

import os
import re
import subprocess
from pathlib import Path

from streamer import times
from streamer.local.maven import DEPENDENCY_PLUGIN, coordinates_xml, pom_xml
from streamer.messages.event import event_from_record

ROOT = Path(__file__).parents[2]
# In so short a life, optimising, verifying classes and collecting in parallel cost a JVM more than they save.
SHORT_LIVED_JVM = {
    "JAVA_TOOL_OPTIONS": "-XX:+IgnoreUnrecognizedVMOptions -XX:TieredStopAtLevel=1 -XX:+UseSerialGC "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
}

# Spark's own jars have these, and Maven would fetch 50 MB of them.
_NO_HADOOP = (
    "<exclusions><exclusion><groupId>org.apache.hadoop</groupId><artifactId>*</artifactId></exclusion></exclusions>"
)


def run(*command, env=None, cwd=None):
    env = os.environ | SHORT_LIVED_JVM | (env or {})
    done = subprocess.run(list(map(str, command)), env=env, cwd=cwd, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    return done.stdout


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def maven_classpath(folder, *artifacts):
    """Fetch each GROUP:ARTIFACT:VERSION and what it needs."""
    items = "".join(f"<dependency>{coordinates_xml(*name.split(':'))}{_NO_HADOOP}</dependency>" for name in artifacts)
    (folder / "pom.xml").write_text(pom_xml(f"<dependencies>{items}</dependencies>"))
    goal = f"{':'.join(DEPENDENCY_PLUGIN)}:build-classpath"
    run("mvn", "--batch-mode", "--quiet", goal, "-Dmdep.outputFile=classpath.txt", cwd=folder)
    return (folder / "classpath.txt").read_text()


def published(deployment):
    return [event_from_record(record) for record in _inputs(deployment) if "asset" in record]


def completions(deployment):
    """Each time through which some asset was called complete."""
    return [times.iso(record["through"]) for record in _inputs(deployment) if record.get("complete")]


def _inputs(deployment):
    messages = deployment.messages(deployment.names.events)
    return [deployment.connection.wire.read_input(message.value()) for message in messages]


def updates(events):
    """Each event as `asset` or `asset [key]`, sorted."""
    return sorted(event.asset + (f" [{event.partition_key}]" if event.partition_key else "") for event in events)
