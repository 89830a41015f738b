"""Runs the examples in the manual.

- A `yaml` block is a complete definitions file, and must load.
- A `python` block is a complete definitions file, and its triggers must load. One that steers a deployment is run
  on Kafka by the tests of its page.
- A `yaml` block, then a `jsonl` block, then a `text` block are definitions, a script and what `simulate` gives for
  them. Prose may stand between the three. The script's fence may set the clock: ```jsonl start=TIME until=TIME

The `text` block has one line for each run or notice, in order:

    2026-04-23T06:00 run daily_report partition_key=2026-04-22 events=sales,clicks
    2026-04-23T09:00 overdue daily_report missing=clicks

A line gives the time in UTC, `run` or the notice's kind, the trigger, and any fields of the message's JSON form that
are worth showing. Only those are compared. Times may be cut short, lists are joined by commas, `events` are their
assets' names, no value is `null`, and a value with spaces goes in quotes.
"""

import json
import re
import shlex
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import pytest

from streamer.definitions.loading import load_definitions
from streamer.engine.stalls import stall_warnings
from streamer.testing import simulate

DOCS = Path(__file__).parents[2] / "docs"
PAGES = (
    "definitions.md",
    "conditions.md",
    "coordination.md",
    "airflow.md",
    "partitions.md",
    "schedules.md",
    "recipes.md",
    "existing-data.md",
)
FENCE = re.compile(r"^```(\w*)(.*)\n((?s:.*?))^```$", re.MULTILINE)
TIME_FIELDS = {"at", "fired_at", "logical_date", "data_interval_start", "data_interval_end"}


class Block(NamedTuple):
    place: str
    language: str
    options: list[str]
    text: str


def blocks_of(page):
    text = (DOCS / page).read_text("utf-8") if (DOCS / page).exists() else ""
    for fence in FENCE.finditer(text):
        line = text.count("\n", 0, fence.start()) + 1
        yield Block(f"{page}:{line}", fence[1], fence[2].split(), fence[3])


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
DEFINITIONS = [
    pytest.param(block, id=block.place)
    for block in BLOCKS
    if block.language in ("yaml", "python") and "import Steering" not in block.text
]
STORIES = [
    pytest.param(BLOCKS[position - 1 : position + 2], id=block.place)
    for position, block in enumerate(BLOCKS)
    if block.language == "jsonl"
]


def saved(block, folder):
    path = folder / ("example.py" if block.language == "python" else "example.yaml")
    path.write_text(block.text, "utf-8")
    return path


def instant(text):
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def written_fields(line):
    time, kind, trigger, *pairs = shlex.split(line)
    fields = {"type": "run", "fired_at": time} if kind == "run" else {"type": "notice", "kind": kind, "at": time}
    fields |= {"trigger": trigger, **dict(pair.split("=", 1) for pair in pairs)}
    return {name: instant(text) if name in TIME_FIELDS and text != "null" else text for name, text in fields.items()}


def as_written(name, value):
    if name in TIME_FIELDS and value:
        return instant(value)
    if isinstance(value, list):
        return ",".join(item["asset"] if name == "events" else item for item in value)
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


@pytest.mark.parametrize("page", PAGES)
def test_each_page_has_examples(page):
    assert list(blocks_of(page))


@pytest.mark.parametrize("block", DEFINITIONS)
def test_definitions_load(block, tmp_path):
    definitions = load_definitions(saved(block, tmp_path))
    assert definitions.plans or any(definitions.assets.values())


@pytest.mark.parametrize("story", STORIES)
def test_simulation_gives_what_the_page_shows(story, tmp_path):
    assert [block.language for block in story] == ["yaml", "jsonl", "text"]
    definitions, script, shown = story
    steps = [json.loads(line) for line in script.text.splitlines() if line.strip()]
    clock = dict(option.split("=", 1) for option in script.options)

    messages = [message.to_dict() for message in simulate(saved(definitions, tmp_path), steps, **clock)]

    expected = [written_fields(line) for line in shown.text.splitlines() if line.strip()]
    assert len(messages) == len(expected), messages
    for message, fields in zip(messages, expected, strict=True):
        assert {name: as_written(name, message.get(name, "absent")) for name in fields} == fields


@pytest.mark.parametrize("block", DEFINITIONS)
def test_no_example_is_warned_of(block, tmp_path):
    assert stall_warnings(load_definitions(saved(block, tmp_path))) == []
