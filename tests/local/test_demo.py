import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from streamer.local.java import find_java
from streamer.local.ports import free_ports
from tests.support.deployment import STREAMER

CHECKOUT = Path(__file__).parents[2]
FALLBACK = "in-memory cluster"


def demo(command, folder, **variables):
    scratch = folder / "scratch"
    scratch.mkdir()
    env = os.environ | {"TMPDIR": str(scratch), "PYTHONIOENCODING": "utf-8"} | variables
    done = subprocess.run([*command, "demo"], cwd=folder, env=env, capture_output=True, encoding="utf-8", timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not list(scratch.glob("streamer-demo-*"))
    assert_story(done.stdout)
    return done.stdout


def assert_story(printed):
    assert re.findall(r"^=> \S+ \S+  (\w+  [^:]+):", printed, re.MULTILINE) == [
        "run  quick_refresh",
        "run  full_report",
        "run  quick_refresh",
        "run  daily_report [2026-04-23]",
        "rejected  regional_report [mars]",
    ]
    assert "full_report: waiting for inventory" in printed
    assert "did you mean postgres://db/shop/inventory?" in printed
    assert "it has no partition key, and this trigger is partitioned" in printed


def test_the_demo_tells_its_story_on_its_own_kafka_whatever_the_settings(kafka_installed, tmp_path):
    elsewhere = {"STREAMER_BOOTSTRAP_SERVERS": f"127.0.0.1:{free_ports(1)[0]}", "STREAMER_KAFKA_CONFIG": "nowhere"}

    assert FALLBACK not in demo(STREAMER, tmp_path, **elsewhere)


def test_without_the_jars_it_runs_in_memory_and_says_what_is_lost(tmp_path):
    no_jars = {"STREAMER_CACHE_DIR": str(tmp_path), "STREAMER_MAVEN_URL": f"http://127.0.0.1:{free_ports(1)[0]}"}

    printed = demo(STREAMER, tmp_path, **no_jars)

    assert FALLBACK in printed
    assert "nothing below is guaranteed to happen exactly once" in printed


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "source", [pytest.param("wheel", marks=pytest.mark.extended), pytest.param("git", marks=pytest.mark.thorough)]
)
def test_the_demo_works_when_installed_outside_the_checkout(kafka_installed, tmp_path, source):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT], check=True)
        url = next(tmp_path.glob("*.whl")).as_uri()
    else:
        url = f"git+{CHECKOUT.as_uri()}"
    venv.create(tmp_path / "venv", with_pip=True)
    programs = tmp_path / "venv" / "bin"
    subprocess.run([programs / "pip", "install", "--quiet", url], check=True)
    java_home = str(find_java().resolve().parents[1])  # No extra is installed, so it brings no Java of its own.

    assert FALLBACK not in demo([programs / "streamer"], tmp_path, PYTHONPATH="", JAVA_HOME=java_home)
