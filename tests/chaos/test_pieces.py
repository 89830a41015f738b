"""A campaign goes on where it was interrupted, and counts only the faults that hit."""

import json
import subprocess
import sys

import pytest

from tests.chaos.avro import REPOSITORY
from tests.chaos.pieces import unfinished
from tests.chaos.report import Report


def finish(folder, seed, **findings):
    faults = {"kill": [None, None], "partition": [True, False]}
    report = Report(seed, "none", faults=faults, is_checked=True, events=600, recoveries=[seed], **findings)
    (folder / f"seed-{seed}.json").write_text(json.dumps(report.to_dict()))


def test_only_pieces_without_a_result_are_left(tmp_path):
    finish(tmp_path, 1)
    finish(tmp_path, 3, lost=["a run"])
    (tmp_path / "seed-2.log").touch()
    assert unfinished(tmp_path, 4) == [2, 4]


@pytest.mark.parametrize("lost", [0, 1])
def test_the_pieces_are_summed_up(tmp_path, lost):
    finish(tmp_path, 1)
    finish(tmp_path, 2, lost=["a run"] * lost)

    command = [sys.executable, "-m", "tests.chaos.pieces", tmp_path, "--pieces", "2"]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)

    assert done.returncode == lost
    assert {
        "| Faults that hit | 6 of 8, of 2 kinds |",
        "| Acknowledged events | 1,200 |",
        f"| Lost | {lost} |",
        "| Recovery: median, maximum | 1.5 s, 2.0 s |",
        "| partition | 4 | 2 |",
    } <= set(done.stdout.splitlines())
