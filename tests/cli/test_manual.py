"""The commands and messages in the manual are the real ones."""

import re
import shlex
from datetime import date
from pathlib import Path

import pytest
from dateutil.relativedelta import relativedelta
from typer.main import get_command

import streamer
from streamer.cli.app import build
from streamer.messages.formats import EVENT, NOTICE, RUN, RUN_STATUS
from streamer.messages.wire import Wire
from tests.support.terminal import with_worker

DOCS = Path(__file__).parents[2] / "docs"
PAGES = (
    "commands",
    "messages",
    "definitions",
    "conditions",
    "partitions",
    "schedules",
    "airflow",
    "kubernetes",
    "alerts",
    "repairing",
    "existing-data",
)
LONG_RUNNING = ("demo", "dev", "worker")


def text_of(page):
    return (DOCS / f"{page}.md").read_text("utf-8")


def blocks_of(page):
    return re.findall(r"^```(\w+).*\n((?s:.*?))^```$", text_of(page), re.MULTILINE)


def mentioned_commands(page):
    lines = [line for language, text in blocks_of(page) if language == "sh" for line in text.splitlines()]
    lines += re.findall(r"`(streamer [a-z][^`]*)`", text_of(page))
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("streamer ")]


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_and_options_that_a_page_mentions_exist(page):
    root = get_command(build())
    for words in mentioned_commands(page):
        command = root
        while hasattr(command, "commands") and words[:1] not in ([], ["..."]):
            command = command.commands[words.pop(0)]
        assert {word for word in words if word.startswith("--")} <= {
            name for each in command.params for name in each.opts
        }


def test_the_examples_of_the_commands_run_and_print_what_is_shown(kafka, tmp_path, monkeypatch):
    blocks = blocks_of("commands")
    monkeypatch.chdir(tmp_path)
    shop, load = (text for language, text in blocks if language == "yaml")
    Path("shop.yaml").write_text(shop)
    Path("load.yaml").write_text(load)
    Path("day.jsonl").write_text(dict(blocks)["jsonl"])
    exec(dict(blocks)["python"], {})

    with with_worker(kafka, tmp_path, shop) as terminal:
        printed = None
        for language, text in blocks:
            if language == "text":
                assert printed == text
            for _, *words in map(shlex.split, text.splitlines()) if language == "sh" else ():
                if words[0] == "explain":
                    terminal.deployment.settle()
                if words[0] == "reshard":
                    terminal.worker.terminate()
                    terminal.worker.wait()
                if words[0] not in LONG_RUNNING:
                    printed = terminal(*words).out
                if words[0] == "reshard":
                    terminal.deployment.shards = int(words[-1])
                    terminal.worker = terminal.deployment.worker()


@pytest.mark.parametrize(
    ("title", "format"), [("Event", EVENT), ("Run", RUN), ("Run status", RUN_STATUS), ("Notice", NOTICE)]
)
def test_each_message_has_its_header_and_fields_listed(title, format):
    section = text_of("messages").partition(f"\n## {title}\n")[2].partition("\n## ")[0]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| ([^|]+)\|", section, re.MULTILINE)))

    assert sorted(listed) == sorted(field["name"] for field in format.schema["fields"])
    assert f"`{format.name}.avsc` | `{format.header.hex()}`" in text_of("messages")


def test_the_json_event_is_read():
    of_event, of_markers = (text for language, text in blocks_of("messages") if language == "json")
    event = Wire().read_event(of_event.encode())
    complete, mark, skip = (Wire().read_input(line.encode()) for line in of_markers.splitlines())

    assert (complete["complete"], mark["mark"], skip["skip"]) == ("clicks", "sales", "sales")
    assert (event["asset"], event["id"], event["partition_key"]) == ("s3://lake/sales", "load-17", "2026-04-22")


@pytest.mark.parametrize(
    ("build_it", "named"),
    [
        (lambda: streamer.CronTriggerTimetable("0 6 * * *", run_immediately=True), "run_immediately"),
        (lambda: streamer.DeltaDataIntervalTimetable(relativedelta(months=1), start_date=date(2026, 1, 1)), "duration"),
        (lambda: streamer.DeltaDataIntervalTimetable("1h"), "start_date"),
        (lambda: streamer.StartOfDayMapper(output_format="%Y-%q"), "unknown directive"),
    ],
)
def test_what_differs_from_airflow_is_refused(build_it, named):
    with pytest.raises(streamer.DefinitionError, match=named):
        build_it()
