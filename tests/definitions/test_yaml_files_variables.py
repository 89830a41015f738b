import json

import pytest

from streamer import redact
from streamer.definitions.loading import load_definitions
from streamer.errors import DefinitionError
from streamer.testing import simulate

TRIGGER = "assets: [a]\ntriggers:\n  t:\n    when: a\n"
JOBS = TRIGGER + "    job: {command: [x], env: &secrets {TOKEN: !env TOKEN}}\n  u:\n    when: a\n"


@pytest.fixture
def saved(tmp_path, monkeypatch):
    def saved(text, **variables):
        for name in ("V", "W", "TOKEN"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "defs.yaml").write_text(text)
        return tmp_path / "defs.yaml"

    return saved


@pytest.mark.parametrize(
    ("written", "variables", "value"),
    [
        ("!env V", {"V": "1.10"}, "1.10"),
        ("!env V", {"V": "{a: [b, *c]}\n# d"}, "{a: [b, *c]}\n# d"),
        ("!env [V, dev]", {}, "dev"),
        ("!env [V, dev]", {"V": ""}, ""),
        ("!env [V, dev]", {"V": "null"}, "null"),
        ("!env [V, 1]", {}, 1),
        ("!env [V, 1]", {"V": "2.5"}, 2.5),
        ("!env [V, false]", {"V": "true"}, True),
        ("!env [V, null]", {}, None),
        ("!env [V, !env W]", {"V": "v"}, "v"),
        ("!env [V, !env W]", {"W": "w"}, "w"),
        ("[&v !env V, *v, {!env V : 1}]", {"V": "v"}, ["v", "v", {"v": 1}]),
    ],
)
def test_values(saved, written, variables, value):
    plan = load_definitions(saved(TRIGGER + f"    params:\n      p: {written}", **variables)).plans["t"]
    assert json.loads(plan.params) == {"p": value}


def test_the_stored_document_is_that_of_the_value_written_out(saved):
    settings = "    max_active_runs: %s\n    cooldown: %s\n"
    plain = load_definitions(saved(TRIGGER + settings % (3, "null"))).plans["t"]
    assert load_definitions(saved(TRIGGER + settings % ("!env V", "!env [W, ~]"), V="3")).plans["t"] == plain


def test_every_variable_that_is_not_set_is_named_with_its_line(saved):
    with pytest.raises(DefinitionError, match=r"yaml:5: the variable V is not set.*\n.*yaml:6: the variable W is not"):
        load_definitions(saved(TRIGGER + "    topic: !env V\n    params: {job: !env [V, !env W]}"), needs_jobs=False)


@pytest.mark.parametrize(
    "written", ["!env", "!env $V", "!env []", "!env [V, a, b]", "!env [V, [a]]", "!env {V: a}", "!ENV V"]
)
def test_other_shapes_are_refused(saved, written):
    with pytest.raises(DefinitionError, match=r"yaml:5: .*write !env"):
        load_definitions(saved(TRIGGER + f"    topic: {written}", V="v"))


def test_values_count_towards_the_size_of_the_file(saved):
    with pytest.raises(DefinitionError, match="16 MiB"):
        load_definitions(saved(TRIGGER + f"    params: [{'!env V, ' * 900}]", V="v" * 20_000))


def test_only_what_runs_a_job_needs_its_secrets(saved):
    path = saved(JOBS + "    job: {command: [y], env: {<<: *secrets}}")
    assert [run.trigger for run in simulate(path, [{"at": "2026-01-01", "asset": "a"}])] == ["t", "u"]
    with pytest.raises(DefinitionError, match="TOKEN is not set"):
        load_definitions(path)
    with pytest.raises(DefinitionError, match="TOKEN is not set"):
        load_definitions(saved(JOBS + "    params: *secrets"), needs_jobs=False)

    definitions = load_definitions(saved(JOBS, TOKEN="hush"))
    assert definitions.jobs["t"].env == {"TOKEN": "hush"}
    assert "hush" not in definitions.plans["t"].document


def test_what_a_job_or_a_watch_takes_from_a_variable_is_masked_from_then_on(saved, monkeypatch):
    monkeypatch.setattr(redact, "_hidden", set())
    text = """
assets:
  a: {uri: !env STORED, watch: {files: "s3://lake/*", options: {nested: {account: !env OPTION}}}}
triggers:
  t:
    when: a
    params: {shared: &shared !env ALIASED}
    job: {command: [x, !env ARGUMENT, *shared, !env SHORT, !env [UNSET, a-default], !env [NUMBER, 1]]}
  u: {when: a, job: {webhook: {url: "http://127.0.0.1", headers: {X-Team: !env HEADER}}}}
"""
    hidden = {name: f"value-of-{name}" for name in ("OPTION", "ALIASED", "ARGUMENT", "HEADER")} | {"NUMBER": "00123456"}
    load_definitions(saved(text, STORED="s3://lake/stored", SHORT="staging", **hidden))

    secrets, kept = redact.Secrets({}), "s3://lake/stored staging a-default"
    assert {secrets.masked(value) for value in hidden.values()} == {"***"}
    assert secrets.masked(kept) == kept
