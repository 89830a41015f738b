import importlib
import inspect
from datetime import timedelta

import pytest

from streamer.definitions import mappers, schedules
from streamer.definitions.assets import Asset, AssetAll, AssetAny
from streamer.definitions.loading import load_definitions
from streamer.definitions.mappers import StartOfDayMapper
from streamer.definitions.public import PUBLIC
from streamer.definitions.schedules import CronTriggerTimetable
from streamer.definitions.triggers import TRIGGER_KEYS, AssetOrTimeSchedule, PartitionedAssetTimetable, Trigger
from streamer.errors import DefinitionError

A, B, C = map(Asset, "abc")
IMPORTS = "from streamer import Asset, Trigger\n"


@pytest.mark.parametrize(
    ("arguments", "settings"),
    [
        ({"schedule": [A, B]}, {"when": "a & b"}),
        ({"schedule": {B, A}}, {"when": "a & b"}),
        ({"schedule": AssetAny(A, AssetAll(B, C))}, {"when": "a | b & c"}),
        ({"when": "schedule" & A, "schedule": "@daily"}, {"when": "schedule & a", "schedule": "@daily"}),
        (
            {"when": A, "debounce": timedelta(minutes=90), "outlets": [B]},
            {"when": "a", "debounce": "1.5h", "outlets": ["b"]},
        ),
        (
            {"schedule": AssetOrTimeSchedule(timetable=CronTriggerTimetable("@daily", timezone="UTC"), assets=[A, B])},
            {"when": "schedule | a & b", "schedule": "@daily"},
        ),
        ({"schedule": PartitionedAssetTimetable(assets=A | B)}, {"when": "a | b", "partition_by": "identity"}),
        (
            {
                "schedule": PartitionedAssetTimetable(assets=A, partition_mapper_config={A: StartOfDayMapper()}),
                "inputs": {"a": {"where": {"rows": 1}}},
            },
            {"when": "a", "partition_by": "start_of_day", "inputs": {"a": {"where": {"rows": {"eq": 1}}}}},
        ),
    ],
)
def test_python_and_yaml_give_one_document(arguments, settings):
    from_python = load_definitions([Trigger("t", **arguments)])
    from_yaml = load_definitions({"assets": ["a", "b", "c"], "triggers": {"t": settings}})
    assert from_python.plans["t"].document == from_yaml.plans["t"].document


def test_every_key_is_a_keyword():
    assert set(inspect.signature(Trigger).parameters) == {"name", "pools", "project", "unknown", *TRIGGER_KEYS}


def test_public_names_lead_to_their_classes():
    kinds = {name for module in (mappers, schedules) for name, each in vars(module).items() if hasattr(each, "kind")}
    assert kinds < set(PUBLIC)
    for name, module in PUBLIC.items():
        assert getattr(importlib.import_module(module), name).__name__ == name


def test_triggers_count_without_a_name_and_keep_what_they_were_given(tmp_path):
    path = tmp_path / "defs.py"
    path.write_text(
        IMPORTS + "unused, params = Asset('unused'), {}\n"
        "for params['n'] in (1, 2):\n"
        "    Trigger(f't{params[\"n\"]}', when=Asset('a'), params=params, project='shop')\n"
    )
    definitions = load_definitions(path)
    assert {name: plan.params for name, plan in definitions.plans.items()} == {"t1": '{"n":1}', "t2": '{"n":2}'}
    assert {project: set(assets) for project, assets in definitions.assets.items()} == {"shop": {"a", "unused"}}


def test_neighbours_are_imported_anew_and_counted_once(tmp_path):
    (tmp_path / "report.py").write_text(IMPORTS + "from common import source\nTrigger('report', when=source)")
    for name in ("first", "second"):
        (tmp_path / "common.py").write_text(IMPORTS + f"source = Asset('{name}')\nt = Trigger('common', when=source)")
        plans = load_definitions(tmp_path).plans
        assert {key: str(plan.condition) for key, plan in plans.items()} == {"common": name, "report": name}


@pytest.mark.parametrize(
    ("code", "line", "cause"),
    [
        ("\nTrigger('t', when=Asset('a'), debounce='soon')", 3, "trigger t: debounce must be a duration"),
        ("Trigger('t', when=Asset('a'), debonce='1m')", 2, "did you mean 'debounce'"),
        ("Trigger('t', schedule='@daily', catchup=True)", 2, "catchup belongs to the schedule"),
        ("Trigger('t', when=Asset('a'), schedule=[Asset('b')])", 2, "both in `schedule` and in `when`"),
        ("Trigger('t', when=Asset('~/a'))", 2, "never expanded"),
        ("Trigger('t', schedule='@daily')\nTrigger('t', schedule='@daily')", 3, "duplicate trigger t, first at"),
        ("def broken():\n    1 / 0\nbroken()", 3, "ZeroDivisionError"),
        ("raise SystemExit(0)", 2, "SystemExit"),
        ("Trigger('t'", 2, "not valid Python"),
    ],
)
def test_errors_name_file_line_and_cause(tmp_path, code, line, cause):
    (tmp_path / "defs.py").write_text(IMPORTS + code)
    with pytest.raises(DefinitionError) as refusal:
        load_definitions(tmp_path / "defs.py")
    assert f"defs.py:{line}: " in str(refusal.value)
    assert cause in str(refusal.value)


def test_a_file_without_triggers_is_refused(tmp_path):
    (tmp_path / "defs.py").write_text(IMPORTS)
    with pytest.raises(DefinitionError, match="no trigger is defined"):
        load_definitions(tmp_path / "defs.py")
