"""How results get from a job to Kafka."""

import codecs
import logging
import sys
import threading
from contextlib import closing

import pytest

from streamer import Result
from streamer.errors import InputError
from streamer.limits import RESULT_BYTES
from streamer.messages.results import CheckedResult
from streamer.runner import prints
from streamer.runner.commands import Command, Launcher
from streamer.runner.handlers import call_handler
from streamer.runner.jobs import InvalidResult, JobFailed
from streamer.runner.log_forwarding import labelled
from streamer.runner.processes import Processes
from streamer.runner.result_files import parse_results
from tests.support.attempts import an_attempt

FIRST, SECOND = '{"asset": "b", "extra": {"city": "Zürich"}}', '{"skipped": true, "extra": null}'


@pytest.mark.parametrize(
    "data",
    [
        f"{FIRST}\n{SECOND}\n".encode(),
        f"\r\n{FIRST}\r\n\r\n  {SECOND}".encode("utf-8-sig"),
        f"{FIRST}\r\n{SECOND}\r\n".encode("utf-16"),
        b"".join(codecs.BOM_UTF8 + f"{each}\n".encode() for each in (FIRST, SECOND)),
        f"{FIRST}{SECOND}".encode(),
        f"{FIRST}\n{SECOND}".replace(", ", ",\n  ").encode(),
        f"[{FIRST},\n{SECOND}]".encode(),
    ],
)
def test_a_result_file_is_read_as_programs_write_it(data):
    assert parse_results(data) == [CheckedResult("b", {"city": "Zürich"}), CheckedResult(skipped=True)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{}\n{"extra": {rows: 1}}', "line 2, column 12, is not JSON"),
        (b'{}\r\n\r\n{"partition_key": "x"}', "line 3: a result has no field 'partition_key'; did you mean"),
        (b"42", "line 1: a result must be a JSON object, not 42"),
        (b'{"extra": {"mean": NaN}}', "line 1: extra cannot be written as JSON"),
        (b'{"extra": {"city": "Z\xfcrich"}}', "is not UTF-8 text"),
        pytest.param(b"[" * 100_000, "line 1", id="deep"),
        pytest.param(b" " * (RESULT_BYTES + 1), "larger than the limit of 4 MiB", id="large"),
    ],
)
def test_a_bad_result_file_names_the_place_and_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        parse_results(data)


def run_script(script):
    attempt = an_attempt()
    with closing(Processes()) as processes:
        Command(["sh", "-c", script], Launcher(processes, {}, labelled))(attempt)
    return attempt


def test_a_command_may_append_to_its_file_replace_it_or_remove_it():
    assert run_script('echo {} >> "$STREAMER_RESULT"').results == [CheckedResult()]
    assert run_script('f=$STREAMER_RESULT; echo {} > "$f.new"; mv "$f.new" "$f"').results == [CheckedResult()]
    assert run_script('rm "$STREAMER_RESULT"').results == []


def test_a_commands_failure_counts_before_its_result():
    with pytest.raises(JobFailed, match="exited with 3") as failure:
        run_script('echo nonsense > "$STREAMER_RESULT"; exit 3')
    assert not failure.value.final
    with pytest.raises(InvalidResult, match=r"not valid: \$STREAMER_RESULT, line 1") as failure:
        run_script('echo nonsense > "$STREAMER_RESULT"')
    assert failure.value.final


def test_an_async_function_returns_a_result():
    async def handler(run):
        return Result(extra={"trigger": run.trigger})

    call_handler(handler, attempt := an_attempt())
    assert attempt.results == [CheckedResult(extra={"trigger": "t"})]
    with pytest.raises(InvalidResult, match="skipped must be"):
        call_handler(lambda run: Result(skipped="yes"), an_attempt())


def test_each_function_gets_only_its_own_prints_and_log_records(capsys):
    logger, both_are_in, streams = logging.getLogger("printing"), threading.Barrier(2), (sys.stdout, sys.stderr)
    console = logging.StreamHandler()
    console.setFormatter(logging.Formatter("%(levelname)s %(message)s"))
    console.addFilter(lambda record: "private" not in record.getMessage())
    logger.addHandler(console)

    def handler(run):
        both_are_in.wait(60)
        print("out", run.run_id)
        logger.warning("log %s", run.run_id)
        logger.warning("private")
        both_are_in.wait(60)

    attempts = [an_attempt(), an_attempt()]
    with prints.captured():
        threads = [threading.Thread(target=call_handler, args=(handler, attempt)) for attempt in attempts]
        for thread in threads:
            thread.start()
        print("somebody else")
        for thread in threads:
            thread.join()
    logger.removeHandler(console)

    for attempt in attempts:
        assert attempt.output.text() == f"out {attempt.run.run_id}\nWARNING log {attempt.run.run_id}\n"
    assert (sys.stdout, sys.stderr, console.stream) == (*streams, streams[1])
    printed = capsys.readouterr()
    assert (printed.out.count("run-"), printed.err.count("WARNING log")) == (2, 2)
