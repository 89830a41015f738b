import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer.definitions.loading import load_definitions
from streamer.definitions.yaml_files import parse_yaml
from streamer.errors import DefinitionError

CLEAN = "assets: [café, b]\ntriggers:\n  t:\n    when: café & b\n"
TRIGGER = "assets: [a, b]\ntriggers:\n  t:\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "defs.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_definitions(path)

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", " \n\n"])
def test_files_as_people_save_them(load, encoding, line_end):
    assert str(load(CLEAN.replace("\n", line_end).encode(encoding)).plans["t"].condition) == "café & b"


def test_names_are_taken_as_typed(load):
    names = ["no", "2024", "007", "1.10", "1e3", "0x1F", "2026-04-23", "12:30"]
    listed = f"[{', '.join(names)}]"
    definitions = load(f"project: 01\nassets: {listed}\ntriggers: {{1.0: {{when: {listed}}}, on: {{when: 007}}}}")
    assert list(definitions.assets["01"]) == list(definitions.plans["1.0"].operands) == names
    assert list(definitions.plans["on"].operands) == ["007"]


def test_values_follow_yaml_1_2(load):
    plan = load(TRIGGER + "    when: a\n    params: {a: no, b: 010, c: 1.50, d: 2026-04-23, e: ~, f: '1', 1: true}")
    expected = {"a": "no", "b": 10, "c": 1.5, "d": "2026-04-23", "e": None, "f": "1", "1": True}
    assert json.loads(plan.plans["t"].params) == expected


def test_dates_need_no_quotes(load):
    text = TRIGGER + "    schedule: {kind: cron, cron: 0 6 * * *, start_date: %s}"
    assert load(text % "2026-04-23").plans["t"].document == load(text % "'2026-04-23T00:00Z'").plans["t"].document


def test_anchors_and_merges(load):
    plans = load("assets: [a, b]\ntriggers:\n  t: &usual {when: a, cooldown: 1s}\n  u: {when: b, <<: *usual}").plans
    assert (str(plans["u"].condition), plans["u"].cooldown) == ("b", 1_000_000)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("# nothing\n", 1, "the file is empty"),
        ("- a\n", 1, "must be a mapping"),
        (TRIGGER + "    when: a\n    debonce: 1m", 5, "did you mean 'debounce'"),
        (TRIGGER + "    when:\n      - a\n      - bb", 6, "'bb' is not declared"),
        (TRIGGER + "    when: a\n    inputs:\n      a:\n        where:\n          x: {big: 1}", 8, "'big'"),
        (TRIGGER + "    when: a\n    partition_by:\n      kind: start_of_day\n      timezone: Mars", 7, "Mars"),
        (TRIGGER + "    when: a\n    outlets: [a]", 5, "cycle"),
        (TRIGGER + "    when: a\n  t:\n    when: b", 5, "duplicate key 't', first on line 3"),
        ("assets:\n  - a\n  - schedule", 3, "cannot be called"),
        ("project:\xa0shop\n" + TRIGGER, 2, "line 1 has a no-break space"),
        (TRIGGER + "    {schedule: 0 6 * * 1,3}", 4, "holds a comma in quotes"),
        (TRIGGER + "\twhen: a", 4, "use spaces"),
        (TRIGGER + "    schedule: * * * * *", 4, "in quotes"),
        (TRIGGER + "    schedule: */5 * * * *", 4, "in quotes"),
        (TRIGGER + "    schedule: @daily", 4, "in quotes"),
        (TRIGGER + "    when: 'a' & b", 4, "the other kind of quotes"),
        (TRIGGER + "    when: !!python/name:os.getcwd a", 4, "not supported"),
        (TRIGGER + "    when: {{ name }}", 4, "a key must be text"),
        (TRIGGER + "    when: a\x07", 4, "U+0007"),
        (TRIGGER + "    when: [a\n", 5, "starts on line 4"),
        (CLEAN + "---\nassets: [c]", 6, "a second YAML document"),
        (CLEAN.encode("cp1252"), 1, "save it as UTF-8"),
        ("assets: &loop [*loop]", 1, "refers to no anchor"),
        ("project: &a: x", 1, "an anchor's name may hold only"),
        ("# é😀\r\nproject: &a:b x", 2, "an anchor's name may hold only"),
        ("assets: [&a.b x, *a.b ]", 1, "an anchor's name may hold only"),
        ("assets: [a:, b]", 1, "ends with a colon in quotes"),
        ("%FOO 1\n---\n" + CLEAN, 1, "remove the line"),
        ("project: a\u2028b\n" + CLEAN, 1, "the invisible character U+2028"),
        (CLEAN + "# é\u2028project: p", 5, "the invisible character U+2028"),
        ("assets: [&a :]", 1, "a key is missing"),
        ("# ééééééééé\nproject: \x07\n\n\n", 2, "U+0007"),
    ],
)
def test_errors_name_file_line_and_cause(load, content, line, cause):
    with pytest.raises(DefinitionError) as refusal:
        load(content)
    assert f"defs.yaml:{line}: " in str(refusal.value)
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("k: [s3://lake/a?b=1, c:d]", ["s3://lake/a?b=1", "c:d"]),
        ("k: [a\u2028b]", ["a\u2028b"]),
        ('k: "\\ud83d"', "\ud83d"),
        ('k: ["\\ud83d\\uDE00", "\\\\ud83d", "\\\\\\ud83d"]', ["😀", "\\ud83d", "\\\ud83d"]),
        ("k: ['\\ud83d\\ude00', \\ud83d]", ["\\ud83d\\ude00", "\\ud83d"]),
        ("%YAML 1.2\n---\nk: no", "no"),
        ("k: !!str 1", "1"),
        ("k: |\n  a\tb", "a\tb"),
    ],
)
def test_corners_of_the_syntax(text, expected):
    assert parse_yaml(text, "f.yaml") == {"k": expected}


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.text().filter("<<".__ne__), st.text(), max_size=3), st.sampled_from([None, 2, "\t"]))
def test_json_as_programs_write_it(document, indent):
    assert parse_yaml(json.dumps(document, indent=indent), "f.yaml") == document


def test_an_unset_variable_is_not_called_a_syntax_error(monkeypatch):
    monkeypatch.delenv("NOT_SET", raising=False)
    with pytest.raises(DefinitionError, match=r"^f\.yaml:1: the variable NOT_SET is not set"):
        parse_yaml("k: !env NOT_SET", "f.yaml")


def test_file_size_limit(load):
    with pytest.raises(DefinitionError, match="16 MiB"):
        load(CLEAN + "#" * 16 * 1024 * 1024)


@pytest.mark.parametrize("template", ["[{0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}]}}"])
def test_alias_bombs(load, template):
    lines = ["a0: &a0 {x: y}", *(f"a{n + 1}: &a{n + 1} " + template.format(f"*a{n}") for n in range(30))]
    with pytest.raises(DefinitionError, match=r"aliases written out.*16 MiB"):
        load("\n".join(lines))


def test_deep_nesting_also_through_aliases(load):
    stacked = "\n".join(["a0: &a0 []", *(f"a{n + 1}: &a{n + 1} [*a{n} ]" for n in range(200))])
    for text in ("[" * 100_000, "- " * 100_000, stacked):
        with pytest.raises(DefinitionError, match="100 levels"):
            load(text)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from([*"a1:-[]{},&*!|>'\"%@?#\\\t\n ", ": ", "<<: ", "---\n", "%YAML 1.3\n", "\\U"])))
def test_any_text_is_read_or_refused(pieces):
    try:
        document = parse_yaml("".join(pieces), "f.yaml")
    except DefinitionError as refusal:
        assert str(refusal).startswith("f.yaml:")
    else:
        assert isinstance(document, dict | list | str | int | float | None)
