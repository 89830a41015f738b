"""The compiled encoders and decoders do exactly what fastavro would."""

from functools import cache
from io import BytesIO

import pytest
from fastavro import schemaless_reader, schemaless_writer
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.messages import keys, signals
from streamer.messages.decoder import compile_decoder
from streamer.messages.encoder import long
from streamer.messages.formats import COMMAND, EVENT, HEADER_LENGTH, NOTICE, RUN, RUN_STATUS, SIGNALS

QUICK = settings(derandomize=True, max_examples=40, deadline=None, database=None)
PRIMITIVES = {
    "null": st.none(),
    "boolean": st.booleans(),
    "int": st.integers(-(2**31), 2**31 - 1),
    "long": st.integers(-(2**63), 2**63 - 1),
    "bytes": st.binary(),
    "string": st.text() | st.sampled_from([63, 64, 1_023, 1_024, 70_000]).map("é".ljust),
}


def values(schema):
    if isinstance(schema, str):
        return PRIMITIVES[schema]
    if isinstance(schema, list):
        return st.one_of(map(values, schema))
    if schema["type"] == "array":
        return st.lists(values(schema["items"]), max_size=3)
    if schema["type"] == "map":
        return st.dictionaries(st.text(), values(schema["values"]), max_size=3)
    fields = {"default" in field: {} for field in schema["fields"]}
    for field in schema["fields"]:
        fields["default" in field][field["name"]] = values(field["type"])
    return st.fixed_dictionaries(fields.get(False, {}), optional=fields.get(True, {}))


# Building these takes longer than an example does.
records_of = cache(lambda format: values(format.schema))
decoder_of = cache(lambda format: compile_decoder(format.schema))


def by_fastavro(format, record):
    buffer = BytesIO()
    schemaless_writer(buffer, format.schema, record)
    return format.header + buffer.getvalue()


@pytest.mark.parametrize(
    "format", [EVENT, RUN, RUN_STATUS, NOTICE, COMMAND, *keys.FORMATS.values()], ids=lambda f: f.name
)
@QUICK
@given(data=st.data())
def test_every_format(format, data):
    record = data.draw(records_of(format))

    assert format.encode(record) == by_fastavro(format, record)


@QUICK
@given(values(SIGNALS.schema))
def test_signals_that_are_joined_from_parts(record):
    inputs = [
        signals.encode_instruction(each)
        if "action" in each
        else signals.encode_fact(each)
        if "kind" in each
        else signals.MATCHED_BRANCH + signals.encode_matched(each)
        if "own_asset" in each
        else signals.EVENT_BRANCH + signals.encode_event(each)
        for each in record["inputs"]
    ]

    assert signals.pack(record["sequence"], inputs, record["clock"], record["routed_at"]) == by_fastavro(
        SIGNALS, record
    )


@QUICK
@given(values(keys.FORMATS[keys.ACTIVITY].schema))
def test_activity_that_is_joined_from_parts(record):
    events = bytearray().join(map(signals.encode_event, record["recent"]))
    encoded = signals.encode_activity(record["count"], record["updated_at"], len(record["recent"]), events)

    assert encoded == by_fastavro(keys.FORMATS[keys.ACTIVITY], record)


@pytest.mark.parametrize("number", [2**63, -(2**63) - 1, 2**200, -(2**200)])
def test_a_number_that_is_too_large_is_refused(number):
    with pytest.raises(OverflowError):
        long(number)


@pytest.mark.parametrize("format", [EVENT, RUN, SIGNALS, *keys.FORMATS.values()], ids=lambda format: format.name)
@QUICK
@given(data=st.data())
def test_decoding_whole_and_damaged_records(format, data):
    decode, whole = decoder_of(format), by_fastavro(format, data.draw(records_of(format)))[HEADER_LENGTH:]
    place = data.draw(st.integers(0, len(whole) - 1))
    damaged = whole[:place] + data.draw(st.binary(max_size=3)) + whole[place + 1 :]

    assert decode(whole, 0) == schemaless_reader(BytesIO(whole), format.schema)
    with pytest.raises((ValueError, LookupError, EOFError)):
        decode(whole[:place], 0)
    try:
        decoded = decode(damaged, 0)
    except (ValueError, LookupError, EOFError):
        return  # It is left to fastavro.
    assert decoded == schemaless_reader(BytesIO(damaged), format.schema)


def test_a_block_that_carries_its_size_is_read_too():
    notice = {
        "kind": "k",
        "trigger": "t",
        "at": 1,
        "partition_key": None,
        "missing": ["abc"],
        "message": "",
        "run_id": None,
    }
    sized = NOTICE.encode(notice).replace(long(1) + b"\x06abc", long(-1) + long(4) + b"\x06abc")

    assert sized != NOTICE.encode(notice)
    assert NOTICE.decode(sized) == notice
