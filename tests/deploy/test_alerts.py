import json
import re

import pytest

from tests.deploy.tools import CHART, DASHBOARDS, ROOT, read_yaml, run

RULES_FILE = CHART / "rules/alerts.yaml"
RULES = {rule["alert"]: rule for group in read_yaml(RULES_FILE)["groups"] for rule in group["rules"]}

FAILED = 'streamer_run_statuses_total{trigger="report",status="failed"}'
DEAD = 'streamer_dead_letters_total{stage="route"}'
OVERDUE = 'streamer_overdue_partitions{trigger="report"}'
FAILING = 'streamer_failing_partitions{trigger="report"}'
LATE = 'streamer_late_partitions{trigger="report"}'
PENDING = 'streamer_pending_runs{trigger="report"}'
PENDING_AGE = 'streamer_oldest_pending_age_seconds{trigger="report"}'
PARKED = 'streamer_parked_runs{topic="jobs"}'
OPEN, PLACE = "streamer_open_transaction", '{topic="events",partition="0"}'
LAG = 'streamer_shard_lag_seconds{shard="3"}'
STALLED = "streamer_stalled{}"
HEARTBEAT = "streamer_runner_heartbeat_age_seconds{}"
ROUTER = "streamer_router_active{}"

# An alert, its series with a sample a minute, and whether it fires at some minutes.
CASES = {
    "overdue": ("TriggerOverdue", {OVERDUE: "0x4 2x4 0x4"}, {4: False, 5: False, 7: True, 11: False}),
    "first failure": ("RunsFailed", {FAILED: "_x20 1x40"}, {19: False, 20: True, 34: True, 37: False}),
    "later failure": ("RunsFailed", {FAILED: "1x29 2x30"}, {29: False, 30: True, 50: False}),
    "failure after a restart": ("RunsFailed", {FAILED: "1x29 stale _x20 1x9"}, {50: False, 51: True}),
    "failure before a crash": ("RunsFailed", {FAILED: "_x20 1 stale"}, {25: True, 40: False}),
    "a failed scrape": ("RunsFailed", {FAILED: "4x19 stale 4x30", "up{}": "1x19 0 1x30"}, {21: False, 35: False}),
    "unrepaired": ("FailuresUnrepaired", {FAILING: "0x4 3x29 0x9"}, {15: False, 21: True, 34: True, 36: False}),
    "late": ("PartitionsLate", {LATE: "0x4 1x4 0x4"}, {4: False, 7: True, 11: False}),
    "no runner": ("RunsNotTaken", {PENDING: "2x29 0x9", PENDING_AGE: "0+60x29 0x9"}, {15: False, 18: True, 31: False}),
    "a long queue": ("RunsNotTaken", {PENDING: "100-1x40", PENDING_AGE: "0+60x40"}, {18: False, 39: False}),
    "a lost runner": ("RunnerLost", {"streamer_lost_runners{}": "0x4 1x4 0x4"}, {4: False, 7: True, 11: False}),
    "cut off": ("RunnerCutOff", {HEARTBEAT: "2x4 45 3 30+60x2 1x4"}, {4: False, 5: False, 8: True, 11: False}),
    "dead letter": ("DeadLetters", {DEAD: "0x19 1x30"}, {1: False, 19: False, 20: True, 40: False}),
    "dead letter before the first scrape": ("DeadLetters", {DEAD: "_x20 1x30"}, {20: True, 40: False}),
    "parked": ("RunsParked", {PARKED: "3x5 stale"}, {1: False, 3: True, 7: False}),
    "unrecorded": (
        "HistoryBehind",
        {"streamer_history_lag_seconds{}": "0+60x19 2x5"},
        {14: False, 17: True, 22: False},
    ),
    "an open transaction": (
        "TransactionOpen",
        {f"{OPEN}_age_seconds{PLACE}": "5+60x4 stale", f"{OPEN}_offset{PLACE}": "0x4 stale"},
        {1: False, 3: True, 6: False},
    ),
    "growing lag": ("LagGrowing", {LAG: "1+30x20"}, {5: False, 8: True}),
    "steady lag": ("LagGrowing", {LAG: "300x20"}, {8: True}),
    "catching up": ("LagGrowing", {LAG: "3000-100x20"}, {8: False, 15: False}),
    "stalled": ("WorkerStalled", {STALLED: "0x4 1x4 0x4"}, {4: False, 6: False, 8: True, 11: False}),
    "no router": ("NoRouter", {ROUTER: "1x4 0x9"}, {4: False, 6: False, 8: True}),
    "no worker": ("NoRouter", {ROUTER: "1x4 stale"}, {4: False, 8: True}),
    "a takeover": ("NoRouter", {ROUTER: "1x4 0 1x9"}, {5: False, 8: False}),
}


def check_with_promtool(folder, series, expectations):
    """`expectations` are a query, a minute, and its value or None."""
    test = {
        "interval": "1m",
        "input_series": [
            {
                "series": name.replace("{", '{job="streamer",' + 'instance="one",' * ("instance" not in name)),
                "values": values,
            }
            for name, values in ({"up{}": "1x60"} | series).items()
        ],
        "promql_expr_test": [
            {
                "expr": query,
                "eval_time": f"{minute}m",
                "exp_samples": [] if value is None else [{"labels": "{}", "value": value}],
            }
            for query, minute, value in expectations
        ],
    }
    (folder / "test.json").write_text(json.dumps({"rule_files": [str(RULES_FILE)], "tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", folder / "test.json")


@pytest.mark.extended
@pytest.mark.parametrize("case", CASES)
def test_an_alert_fires_when_it_should_and_only_then(case, tmp_path):
    alert, series, minutes = CASES[case]
    firing = f'count(ALERTS{{alertname="Streamer{alert}", alertstate="firing", job="streamer"}})'
    check_with_promtool(tmp_path, series, [(firing, minute, 1 if fires else None) for minute, fires in minutes.items()])


@pytest.mark.extended
def test_a_panel_counts_the_first_run_of_a_trigger(tmp_path):
    (panel,) = (each for each in DASHBOARDS["data-readiness.json"]["panels"] if each["title"] == "Runs")
    query = panel["targets"][0]["expr"].replace("$job", "streamer").replace("$trigger", ".*").replace("$__range", "10m")
    series = {'streamer_runs_total{trigger="report",reason="assets"}': "_x20 1x2 2x30"}
    check_with_promtool(tmp_path, series, [(query, 19, 0), (query, 20, 1), (query, 25, 2), (query, 45, 0)])


@pytest.mark.extended
def test_a_panel_gives_the_duration_of_a_job_that_ended_before_the_first_scrape(tmp_path):
    (panel,) = (each for each in DASHBOARDS["jobs.json"]["panels"] if each["title"] == "Job duration, mean")
    query = panel["targets"][0]["expr"].replace("$job", "streamer").replace("$trigger", ".*").replace("$__range", "10m")
    name = 'streamer_runner_job_seconds_{}{{trigger="report"}}'
    series = {name.format("sum"): "_x20 4x19 104x30", name.format("count"): "_x20 1x19 3x30"}
    expectations = {19: None, 21: 4, 35: None, 45: 50}
    check_with_promtool(tmp_path, series, [(f"round(max({query}))", *each) for each in expectations.items()])


@pytest.mark.extended
def test_the_manuals_query_gives_the_runners_that_are_needed(tmp_path):
    section = (ROOT / "docs/deploying.md").read_text().partition("### Scaling runners")[2]
    scaled = read_yaml(re.search(r"```yaml\n(.*?)```", section, re.DOTALL)[1])
    query = scaled["spec"]["triggers"][0]["metadata"]["query"].replace("data/shop-streamer", "streamer")
    # By the minute: idle; a burst, while two workers report the trigger; all taken; one runner stops; both stop.
    series = {
        'streamer_pending_runs{instance="worker-1",trigger="report"}': "0 16 0 0 0",
        'streamer_pending_runs{instance="worker-2",trigger="report"}': "_ 16 stale",
        'streamer_pending_runs{instance="worker-1",trigger="of_another_consumer"}': "500x4",
        'streamer_runner_slots{instance="a",trigger="report"}': "4 4 4 4 0",
        'streamer_runner_jobs{instance="a",trigger="report"}': "0 4 4 4 4",
        'streamer_runner_slots{instance="b",trigger="report"}': "_ _ 4 0 0",
        'streamer_runner_jobs{instance="b",trigger="report"}': "_ _ 4 4 4",
    }
    check_with_promtool(tmp_path, series, [(query, *each) for each in enumerate([0, 5, 2, 1, None])])


def test_every_alert_has_a_case_and_a_runbook():
    assert {f"Streamer{alert}" for alert, _, _ in CASES.values()} == RULES.keys()
    assert set(re.findall(r"^### (Streamer\w+)", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)) == set(RULES)
    assert all(rule["annotations"]["runbook"] and rule["labels"]["severity"] for rule in RULES.values())
