"""The core behaviour cases that need no clock, through a real worker and broker."""

from contextlib import closing

import pytest

from streamer import Publisher
from streamer.control.applying import Request, apply
from streamer.definitions.loading import load_definitions
from tests.support import cases
from tests.support.deployment import Deployment

CASES = [case for case in cases.load("core") if "error" not in case]


@pytest.fixture(scope="module")
def live(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("live"))) as deployment:
        deployment.create_topics()
        deployment.worker()
        yield deployment


def unremembered(definitions):
    """The cases share a deployment and their assets' names, so one's events would be the next one's history."""
    assets = definitions["assets"]
    settings = assets if isinstance(assets, dict) else dict.fromkeys(assets)
    spelt_out = {name: {"uri": each} if isinstance(each, str) else each or {} for name, each in settings.items()}
    return definitions | {"assets": {name: each | {"remember": False} for name, each in spelt_out.items()}}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_runs_and_notices(live, case):
    def replace_definitions(definitions):
        apply(live.connection, Request(definitions=load_definitions(unremembered(definitions)), prune=True))

    replace_definitions({"assets": ["unused"]})
    live.settle()
    runs_before, notices_before = {run.run_id for run in live.runs()}, len(live.notices())

    replace_definitions(case["definitions"])
    with Publisher.over(live.connection) as publisher:
        for step in case["script"]:
            if "apply" in step:
                replace_definitions(step["apply"])
            else:
                publisher.publish_many([{name: value for name, value in step.items() if name != "at"}])
    live.settle()

    # Each trigger's runs are numbered in the order they fired.
    runs = [run for run in live.runs() if run.run_id not in runs_before]
    runs.sort(key=lambda run: int(run.run_id.rpartition("-")[2]))
    for actual, expected in ((runs, case["runs"]), (live.notices()[notices_before:], case["notices"])):
        actual = sorted((message.to_dict() for message in actual), key=lambda message: message["trigger"])
        assert len(actual) == len(expected)
        for got, wanted in zip(actual, sorted(expected, key=lambda message: message["trigger"]), strict=True):
            fields = wanted.keys() - {"fired_at", "at"}
            assert cases.comparable(got, fields) == cases.comparable(wanted, fields)
