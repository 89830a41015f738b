"""A real pre-release of dbt 2 (Fusion)."""

from pathlib import Path

import pytest

from streamer.integrations.dbt import read_artifacts
from streamer.integrations.dbt.invocation import Invocation
from streamer.integrations.dbt.supervision import Supervisor
from tests.integrations.dbt_project import MICROBATCH, PROJECT, TWO_DAYS, VERSIONS_AND_A_SOURCE, write_files
from tests.integrations.tools import run, updates

pytestmark = pytest.mark.extended


@pytest.fixture(autouse=True)
def project(dbt_2_env, tmp_path, monkeypatch):
    write_files(tmp_path, PROJECT)
    monkeypatch.chdir(tmp_path)
    for name, value in dbt_2_env.items():
        monkeypatch.setenv(name, value)


def dbt(*arguments, code=0, event_times=()):
    invocation = Invocation(list(arguments), event_times)
    assert (invocation.run(Supervisor()), invocation.wrote_results) == (code, True)
    invocation.keep_unrecorded_options()
    return read_artifacts(invocation.target_dir)


def test_a_retry_releases_a_held_back_model_and_batches_follow_the_event_times(monkeypatch):
    write_files(Path(), {"models/daily.sql": MICROBATCH})
    monkeypatch.setenv("BROKEN", "true")
    assert updates(dbt("build", *TWO_DAYS, code=1).events) == ["orders"]
    monkeypatch.delenv("BROKEN")
    assert updates(dbt("retry").events) == ["shop.analytics.customers"]

    days = ["shop.analytics.daily [2025-04-01]", "shop.analytics.daily [2025-04-02]"]
    assert updates(dbt("run", "--select", "daily", *TWO_DAYS).events) == days

    monkeypatch.setenv("BROKEN", "true")  # The second day would fail, so dbt must heed the period.
    first_day = ("2025-04-01T00:00:00", "2025-04-02T00:00:00")
    assert updates(dbt("run", "--select", "daily", event_times=first_day).events) == days[:1]


def test_an_empty_build_publishes_nothing_whoever_ran_it():
    write_files(Path(), {"models/copy.sql": "select * from {{ ref('orders') }}"})
    assert dbt("build", "--empty").events == []
    run("dbt", "build", "--empty")
    assert read_artifacts(Path("target")).events == []

    run("dbt", "build")
    found = read_artifacts(Path("target"))
    assert updates(found.events) == ["orders", "shop.analytics.copy", "shop.analytics.customers"]
    assert "dbt 2.0.0-alpha.4 does not record" in found.notes[0]


def test_a_table_that_dbt_did_not_count_is_not_said_to_be_empty():
    files = {"models/full.sql": "{{ config(materialized='table') }} select 1 as id", "seeds/two.csv": "id\n1\n2\n"}
    write_files(Path(), files)
    rows = {event.asset: event.extra.get("rows") for event in dbt("build", "--select", "full", "two").events}
    assert rows == {"shop.analytics.full": None, "shop.analytics.two": 2}


def test_options_before_the_command_versions_and_a_sources_test():
    versions = {f"models/people_v{number}.sql": "select 'Ada' as name" for number in (1, 2, 3)}
    write_files(Path(), versions | {"models/people.yml": VERSIONS_AND_A_SOURCE})
    found = dbt("--log-level", "debug", "--target", "dev", "build", "--select", "people", code=1)
    assert updates(found.events) == [f"shop.analytics.people{suffix}" for suffix in ("", "_v1", "_v2", "_v3")]
