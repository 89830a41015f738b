import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from streamer.definitions.catalog import ASSET_KEYS
from streamer.definitions.declarations import FILE_KEYS
from streamer.definitions.json_schema import definitions_schema
from streamer.definitions.settings import INPUT_KEYS
from streamer.definitions.triggers import TRIGGER_KEYS

ROOT = Path(__file__).parents[2]
SCHEMA = definitions_schema()
VALIDATOR = Draft202012Validator(SCHEMA)


def test_the_file_is_current():
    Draft202012Validator.check_schema(SCHEMA)
    stored = json.loads((ROOT / "schemas/definitions.schema.json").read_text("utf-8"))
    assert stored == SCHEMA, "run: python -m streamer.definitions.json_schema > schemas/definitions.schema.json"


def test_it_has_the_keys_that_the_loader_takes():
    assert tuple(SCHEMA["properties"]) == FILE_KEYS
    assert tuple(SCHEMA["$defs"]["asset"]["anyOf"][1]["properties"]) == ASSET_KEYS
    assert tuple(SCHEMA["$defs"]["trigger"]["properties"]) == TRIGGER_KEYS
    assert tuple(SCHEMA["$defs"]["trigger_input"]["properties"]) == INPUT_KEYS


@pytest.mark.parametrize("path", sorted((ROOT / "tests/cases").glob("*.jsonl")), ids=lambda path: path.name)
def test_valid_cases_validate(path):
    cases = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    assert [case["name"] for case in cases if "error" not in case and not VALIDATOR.is_valid(case["definitions"])] == []


@pytest.mark.parametrize(
    "trigger",
    [{}, {"when": "a", "debonce": "1m"}, {"when": "a", "debounce": "soon"}, {"when": "a", "partition_by": "daily"}],
)
def test_mistakes_do_not(trigger):
    assert not VALIDATOR.is_valid({"assets": ["a"], "triggers": {"t": trigger}})
