import json

import pytest

from streamer import InputError
from streamer.messages.formats import EVENT, RUN, parse
from streamer.messages.writers import check_writer

EMPTY = {"type": "record", "name": "Empty", "fields": [{"name": "nothing", "type": "null"}]}


def event_with(*types):
    schema = json.loads(EVENT.text)
    schema["fields"] += [{"name": f"added_{number}", "type": each} for number, each in enumerate(types)]
    return parse(json.dumps(schema))


def array(items):
    return {"type": "array", "items": items}


@pytest.mark.parametrize(
    "types",
    [
        [array("null")],
        [array({"type": "null"})],
        [array(EMPTY)],
        [EMPTY, ["null", array("Empty")]],
        [{"type": "map", "values": array(EMPTY)}],
    ],
)
def test_an_array_that_no_message_size_bounds_is_refused(types):
    with pytest.raises(InputError, match="take no bytes"):
        check_writer(event_with(*types))


def test_an_array_of_fixed_values_with_no_size_is_refused():
    # Newer releases of fastavro refuse to parse it, so it is given as older ones leave it.
    with pytest.raises(InputError, match="take no bytes"):
        check_writer({"type": "map", "values": array({"type": "fixed", "name": "None", "size": 0})})


def test_a_record_that_contains_itself_is_refused():
    with pytest.raises(InputError, match="Event contains itself"):
        check_writer(event_with(["null", "Event"]))


def test_ordinary_schemas_pass():
    colour = {"type": "enum", "name": "Colour", "symbols": ["red"]}
    for schema in (RUN.schema, event_with(EMPTY, "Empty", colour, array("Colour"), array(["null", "long"]))):
        assert check_writer(schema) is None
