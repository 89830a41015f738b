import json
from pathlib import Path

import pytest

from streamer.testing import simulate
from tests.support.terminal import streamer

EXAMPLES = Path(__file__).parents[3] / "examples"
SHOP, DAY = EXAMPLES / "shop.yaml", EXAMPLES / "shop_day.jsonl"


@pytest.fixture
def play(tmp_path):
    def play(triggers, steps, *options, code=0):
        (tmp_path / "defs.yaml").write_text(json.dumps({"assets": ["a", "b"], "triggers": triggers}))
        (tmp_path / "script.jsonl").write_text("\n".join(map(json.dumps, steps)))
        return streamer("simulate", tmp_path / "defs.yaml", tmp_path / "script.jsonl", *options, code=code)

    return play


def test_validate_counts_what_is_defined():
    assert streamer("validate", SHOP).out == "Valid: 4 assets and 4 triggers.\n"
    assert json.loads(streamer("validate", SHOP, "--json").out) == {"projects": ["shop"], "assets": 4, "triggers": 4}


def test_validate_names_the_file_the_line_and_the_likely_fix(tmp_path):
    (tmp_path / "bad.yaml").write_text("assets: [sales]\ntriggers:\n  t: {when: sale}\n")

    complaint = streamer("validate", tmp_path, code=2).err

    assert all(part in complaint for part in ("bad.yaml", "3", "sales"))


def test_json_lines_are_the_functions_results():
    lines = streamer("simulate", SHOP, DAY, "--json").out.splitlines()

    assert [json.loads(line) for line in lines] == [message.to_dict() for message in simulate(SHOP, DAY)]
    assert len(lines) == 5


def test_the_clock_stops_at_the_last_step_unless_told(play):
    triggers, steps = {"t": {"when": "a", "debounce": "2m"}}, [{"at": "2026-04-23T06:00", "asset": "a"}]

    assert "--until lets the clock run on" in play(triggers, steps).out
    assert play(triggers, steps, "--until", "2026-04-24").out == "2026-04-23 06:02:00Z  run  t: assets; after a\n"


def test_a_key_cannot_steer_the_terminal_or_forge_a_line(play):
    step = {"at": "2026-04-23", "asset": "a", "partition_key": "[red]\x1b[2J\nx"}

    printed = play({"t": {"when": "a", "partition_by": "identity"}}, [step]).out

    assert printed == "2026-04-23 00:00:00Z  run  t [[red]\\x1b[2J\\nx]: assets; after a\n"


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        ({"asset": "a"}, "the time in 'at'"),
        ({"at": "noon", "asset": "a"}, "at must be an ISO 8601 time"),
        ({"at": "2026-04-24", "puase": "t"}, "puase"),
        ({"at": "2026-04-24", "pause": "u"}, "No trigger is called u"),
        ({"at": "2026-04-24", "resume": "t", "drop": "yes"}, "drop must be true or false"),
        ({"at": "2026-04-24", "clear": "t", "key": "k"}, "a clear step takes no 'key'"),
        ({"at": "2026-04-24", "finish": "t"}, "no active run"),
        ({"at": "2026-04-24", "backfill": "t", "from": "2026-04-01", "to": "2026-04-02"}, "has no schedule"),
    ],
)
def test_a_bad_step_is_named_by_its_line(play, step, complaint):
    printed = play({"t": {"when": "a & b"}}, [{"at": "2026-04-23", "asset": "a"}, step], code=2)

    assert "script.jsonl, line 2: " in printed.err
    assert complaint in printed.err


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "Give a SCRIPT"),
        ((DAY, "--replay"), "Give a SCRIPT"),
        ((DAY, "--since", "1d"), "Give a SCRIPT"),
        ((DAY, "--until", "tomorrow"), "--until must be an ISO 8601 time"),
        ((DAY, "--start", "today"), "--start must be an ISO 8601 time"),
        ((DAY, "--until", "2020-01-01"), "before it starts"),
        (("--replay", "--since", "2026-04-02", "--until", "2026-04-01"), "before it starts"),
    ],
)
def test_options_that_cannot_work_are_refused(arguments, complaint):
    assert complaint in streamer("simulate", SHOP, *arguments, code=2).err


def test_an_event_for_an_undeclared_asset_is_warned_of(play):
    steps = [{"at": "2026-04-23T06:00", "asset": asset} for asset in ("a", "b", "A", "A", *map(str, range(1000, 1011)))]

    result = play({"t": {"when": "a"}}, steps, "--json")

    warnings = result.err.splitlines()
    assert warnings[0].endswith("2 events came for 'A', which was not declared; did you mean 'a'?")
    assert warnings[10:] == [warnings[0].partition("2 events")[0] + "Events came for 2 other undeclared assets too."]
    assert len(result.out.splitlines()) == 1


def test_validate_warns_of_a_trigger_that_would_stall(tmp_path):
    (tmp_path / "defs.yaml").write_text("assets: [a]\ntriggers:\n  t: {when: a, deadline: {after: 1h}}\n")

    printed = streamer("validate", tmp_path)

    assert printed.out.startswith("Valid")
    assert "trigger t: its deadline can never pass" in printed.err


def test_a_run_for_several_partitions_says_so(play):
    mapper = {"kind": "fan_out", "upstream_mapper": "start_of_week", "window": "week"}
    triggers = {"t": {"when": "a", "partition_by": mapper, "max_partitions": 7}}
    steps = [{"at": "2026-04-23T06:00", "asset": "a", "partition_key": "2026-04-23"}]

    assert "run  t [2026-04-20 and 6 more]: assets" in play(triggers, steps).out
