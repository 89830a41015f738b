"""What the extended tests download on first use. Run as a module, it fetches these ahead of them."""

import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

from streamer.local.locks import lock_file
from tests.integrations.tools import ROOT, maven_classpath, run

AVRO_AND_KAFKA = ("org.apache.avro:avro:1.12.1", "org.apache.kafka:kafka-clients:4.1.0")
OPENLINEAGE_JAVA = "io.openlineage:openlineage-java:1.55.0"
OPENLINEAGE_SPARK = "io.openlineage:openlineage-spark_2.13:1.53.0"


def installed(name):
    """The programs of NAME-requirements.txt, which gets an environment of its own on first use."""
    requirements = Path(__file__).with_name(f"{name}-requirements.txt")
    folder = ROOT / f".venv-{name}"
    receipt = folder / requirements.name
    with lock_file(Path(sys.prefix) / f"{name}.lock", wait=True):  # Tests run in several processes.
        if not receipt.exists() or receipt.read_text() != requirements.read_text():
            venv.create(folder, clear=True, symlinks=True)  # A pip of its own would take seconds to install.
            run(sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "-q", "-r", requirements)
            receipt.write_text(requirements.read_text())
    return folder / "bin"


if __name__ == "__main__":
    for artifacts in (AVRO_AND_KAFKA, [OPENLINEAGE_JAVA], [OPENLINEAGE_SPARK]):
        with TemporaryDirectory() as scratch:
            maven_classpath(Path(scratch), *artifacts)
    for name in ("dbt", "dbt-2", "s3"):
        installed(name)
