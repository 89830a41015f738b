import json
import logging
import re
from datetime import datetime, timedelta

import pytest

from streamer.cli.logs import LogFormat, LogLevel, start_logging
from tests.support.deployment import PATIENCE_SECONDS, wait_for

log = logging.getLogger("streamer.worker")


@pytest.fixture(autouse=True)
def logging_is_put_back(monkeypatch):
    levels = {each: each.level for each in (logging.root, logging.getLogger("streamer.librdkafka"))}
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    for logger, level in levels.items():
        logger.setLevel(level)


def test_a_text_line_has_time_and_level_and_cannot_drive_the_terminal(capsys):
    start_logging()
    log.warning("Bad key %s", "\x1b[2J")
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ WARNING Bad key \\x1b\[2J\n", capsys.readouterr().err)


def test_a_json_record_is_one_line_with_its_traceback(capsys):
    start_logging(LogFormat.json)
    try:
        raise ValueError("the cause")
    except ValueError:
        log.exception('Two\n"lines" \ud800')
    (line,) = map(json.loads, capsys.readouterr().err.splitlines())
    assert (line["level"], line["logger"], line["message"]) == ("error", "streamer.worker", 'Two\n"lines" \ud800')
    assert line["exception"].endswith("ValueError: the cause")
    assert datetime.fromisoformat(line["time"]).utcoffset() == timedelta(0)


def test_repeated_trouble_is_logged_again_only_after_a_while(capsys):
    start_logging(LogFormat.json)
    for second, message in [(0, "down"), (1, "down"), (2, "other"), (9, "down"), (11, "down")]:
        log.handle(logging.makeLogRecord({"msg": message, "levelno": logging.WARNING, "created": second}))
    assert [json.loads(line)["message"] for line in capsys.readouterr().err.splitlines()] == ["down", "other", "down"]


@pytest.mark.parametrize(("level", "shown"), [("debug", ["retry", "news"]), ("info", ["news"]), ("error", [])])
def test_the_level_decides_and_librdkafka_is_heard_only_at_debug(capsys, level, shown):
    start_logging(LogFormat.json, LogLevel(level))
    logging.getLogger("streamer.librdkafka").error("retry")
    log.info("news")
    assert [json.loads(line)["message"] for line in capsys.readouterr().err.splitlines()] == shown


def test_all_that_a_worker_prints_is_json_on_request(deployment):
    deployment.apply({"assets": ["sales"], "triggers": {"report": {"when": "sales"}}})
    worker = deployment.worker(env={"STREAMER_LOG_FORMAT": "json", "STREAMER_LOG_LEVEL": "debug"})
    deployment.produce(deployment.names.events, b"unreadable")
    wait_for(lambda: "Dead-lettered" in worker.log.read_text())
    worker.terminate()
    assert worker.wait(PATIENCE_SECONDS) == 0

    lines = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert ("warning", "streamer.route") in {(line["level"], line["logger"]) for line in lines}
    assert lines[-1]["message"] == "Worker one has stopped."
