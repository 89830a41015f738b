import json
import subprocess
import sys

import pytest

from tests.limits import refusals


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    return subprocess.run([sys.executable, refusals.__file__], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", refusals.CASES)
def test_it_is_refused_in_a_few_words_within_the_caps(capped, name):
    outcomes = dict(map(json.loads, capped.stdout.splitlines()))
    assert name in outcomes, f"the process ended with {capped.returncode} before this: {capped.stderr[-2000:]}"
    assert refusals.CASES[name][1] in outcomes[name]
    assert len(outcomes[name]) < 600
