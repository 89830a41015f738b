"""Types the tutorial. A worker and a runner on the shared broker stand for `dev`, which the README's test runs."""

import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from streamer.kafka.topics import DEFAULT_SHARDS
from tests.docs.test_examples import blocks_of
from tests.support.deployment import wait_for
from tests.support.terminal import Terminal

FILES = {"yaml": "shop.yaml", "python": "jobs.py"}
QUESTIONS = ("streamer explain", "streamer assets partitions", "cat ")


def steady(text):
    """Without what differs from one reader to the next."""
    return re.sub(r"-[0-9a-f]{10}-|[\d-]+ [\d:]+Z", "_", text)


def type_in(terminal, line):
    if line.startswith("streamer "):
        return steady(terminal(*shlex.split(line)[1:]).out)
    return subprocess.run(line, shell=True, stdout=subprocess.PIPE, text=True, check=False).stdout


def check_answer(terminal, line, printed, shown):
    """The page tells a reader who is ahead of the jobs to ask again."""
    if printed != shown and line.startswith(QUESTIONS):
        with suppress(AssertionError):  # The comparison below shows the difference.
            wait_for(lambda: type_in(terminal, line) == shown, pause=0.2)
        printed = type_in(terminal, line)
    assert printed == shown


def test_the_tutorial_prints_what_it_shows(deployment, monkeypatch):
    monkeypatch.chdir(deployment.folder)
    deployment.shards = DEFAULT_SHARDS
    terminal = Terminal(deployment)
    line = printed = ""
    for block in blocks_of("tutorial.md"):
        if block.language in FILES:
            Path(FILES[block.language]).write_text(block.text)
        elif block.language == "console":
            assert block.text == "streamer dev shop.yaml --data-dir kafka\n"
            terminal("apply", "shop.yaml", "--shards", deployment.shards)
            deployment.worker()
            deployment.spawn("run", deployment.folder / "shop.yaml")
        elif block.language == "sh":
            for line in block.text.splitlines():
                printed = type_in(terminal, line)
        else:
            check_answer(terminal, line, printed, steady(block.text))

    days = sorted(run.partition_key[-2:] for run in deployment.runs_of("daily_revenue"))
    assert days == ["20", "21", "22", "23", "24", "24", "25", "25", "26"]
    assert [run.revision for run in deployment.runs_of("weekly_report")] == [1, 2]
