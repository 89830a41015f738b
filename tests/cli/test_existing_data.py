"""Adopting data that exists, on real Kafka and through the commands."""

import shlex
from datetime import date, timedelta
from pathlib import Path

from tests.cli.test_manual import blocks_of
from tests.support.terminal import with_worker

DAILY = {"partition_by": "start_of_day"}


def days(first, count):
    return [str(date.fromisoformat(first) + timedelta(step)) for step in range(count)]


def test_two_years_are_adopted_and_a_restated_day_reruns_just_what_was_built_on_it(kafka, tmp_path):
    platform = {"assets": ["sales", "balance"], "triggers": {"load": {"when": "sales", **DAILY}}}
    added = {
        "week": {"when": "sales", **DAILY, "inputs": {"sales": {"offsets": {"from": -6, "to": 0}}}},
        "running": {"when": "sales & balance", **DAILY, "inputs": {"balance": {"offsets": -1}}, "outlets": ["balance"]}
        | {"first_partition": "2024-01-01"},
    }
    with with_worker(kafka, tmp_path, platform) as terminal:
        place, finished = terminal.deployment, set()

        def work_off(count):
            """Succeeds at each run as it comes. Returns their keys by trigger, once no more come."""
            fired, total = {}, len(finished) + count
            while len(finished) < total:
                for run in place.runs(len(finished) + 1):
                    if run.run_id not in finished:
                        finished.add(run.run_id)
                        fired.setdefault(run.trigger, []).append(run.partition_key)
                        place.report(run, "succeeded")
            place.settle()
            assert len(place.runs()) == total
            return {trigger: keys if trigger == "running" else sorted(keys) for trigger, keys in fired.items()}

        terminal("assets", "mark", "sales", "balance", "--from-partition", "2024-01-01", "--to-partition", "2025-12-31")
        terminal.apply(platform | {"triggers": platform["triggers"] | added})
        assert len(terminal.json("triggers", "backfill", "week", "--missing", "--dry-run")) == 731 - 6
        assert work_off(0) == {}
        assert {row["waiting"] for row in terminal.json("triggers", "list")} == {0}

        terminal("publish", "sales", "--partition", "2026-01-01")
        assert work_off(3) == {trigger: ["2026-01-01"] for trigger in ("load", "week", "running")}

        terminal("publish", "sales", "--partition", "2025-12-23")
        reruns = {"load": ["2025-12-23"], "week": days("2025-12-23", 7), "running": days("2025-12-23", 10)}
        assert work_off(18) == reruns
        (row,) = terminal.json("assets", "partitions", "balance")
        assert (row["from_partition"], row["to_partition"], row["count"]) == ("2024-01-01", "2026-01-01", 732)
        assert place.notices() == []


def test_the_manuals_examples_run_and_print_what_is_shown(kafka, tmp_path, monkeypatch):
    blocks = blocks_of("existing-data")
    monkeypatch.chdir(tmp_path)
    Path("shop.yaml").write_text(dict(blocks)["yaml"])

    with with_worker(kafka, tmp_path, dict(blocks)["yaml"]) as terminal:
        for name, value in terminal.deployment.env.items():
            monkeypatch.setenv(name, value)
        printed = None
        for language, text in blocks:
            if language == "text":
                assert printed == text
            elif language == "python":
                exec(text, {})
            for _, *words in map(shlex.split, text.splitlines()) if language == "sh" else ():
                printed = terminal(*words).out

        terminal.deployment.settle()
        live = [(run.trigger, run.partition_key) for run in terminal.deployment.runs() if run.reason == "assets"]
        weeks = [("rolling_week", day) for day in (*days("2025-12-20", 7), *days("2026-01-01", 3))]
        assert sorted(live) == [*weeks, ("running_balance", "2025-12-20"), ("running_balance", "2026-01-01")]
