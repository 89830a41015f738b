"""The outside programs that check the deployment files. `.ci/install-tools` installs them."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "helm/streamer"
TOOLS = ROOT / ".venv-tools"
DASHBOARDS = {path.name: json.loads(path.read_text()) for path in sorted(CHART.glob("dashboards/*.json"))}

_FOLDERS = [TOOLS / "conda/bin", TOOLS / "minio/bin", TOOLS / "debian/usr/bin", TOOLS / "node/node_modules/.bin"]


def missing(what):
    message = f"{what} IS NOT INSTALLED, so this test did not run. `make test-extended` installs it."
    if os.environ.get("CI", "").lower() in {"true", "1"}:
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def tool(name):
    return shutil.which(name, path=os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"]])) or missing(name)


def run(program, *arguments, succeeds=True, cwd=ROOT, **options):
    """What it prints; with its errors too, if it is meant to fail."""
    command = [tool(str(program)), *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=280, **options)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stdout + done.stderr


def read_yaml(source):
    return yaml.load(source.read_text() if isinstance(source, Path) else source, yaml.CSafeLoader)


def render(*arguments, release="shop", chart=CHART):
    text = run("helm", "template", release, chart, "--namespace", "data", *arguments)
    return [manifest for manifest in yaml.load_all(text, yaml.CSafeLoader) if manifest]


def only(manifests, kind):
    (found,) = (manifest for manifest in manifests if manifest["kind"] == kind)
    return found


def named(manifests, name):
    (found,) = (manifest for manifest in manifests if manifest["metadata"]["name"] == name)
    return found


def compose_services():
    env = {name: value for name, value in os.environ.items() if not name.startswith("STREAMER_")}
    return json.loads(run("docker-compose", "--profile=*", "config", "--format", "json", env=env))["services"]


def manual_values():
    """The example of a values file in the manual."""
    return re.search(r"```yaml\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)[1]
