import json
import socket

import pytest

from tests.support.terminal import streamer

MISTAKEN = """\
assets: [sales, clicks]
triggers:
  report:
    when: sale & clicks
    debounse: 5m
    cooldown: soon
  sound:
    when: sales
  daily:
    when: sales
    partition_by: start_of_dya
    deadline: {after: 1h, then: panic}
"""


def test_every_error_of_every_file_has_a_line_of_its_own(tmp_path):
    (tmp_path / "a.yaml").write_text(MISTAKEN)
    (tmp_path / "b.yaml").write_text("triggers:\n  nightly: {schedule: 61 * * * *}\n")
    expected = [
        ("a.yaml:4:", "sale"),
        ("a.yaml:5:", "debounce"),
        ("a.yaml:6:", "soon"),
        ("a.yaml:11:", "start_of_day"),
        ("a.yaml:12:", "panic"),
        ("b.yaml:2:", "61"),
    ]

    lines = streamer("validate", tmp_path, code=2).err.splitlines()

    assert len(lines) == len(expected)
    for line, (place, cause) in zip(lines, expected, strict=True):
        assert line.removeprefix("Error: ").startswith(f"{tmp_path / place} ")
        assert cause in line


@pytest.mark.parametrize("options", [[], ["--jobs"]])
def test_a_wrong_template_in_a_job_is_an_error_among_the_others(tmp_path, options):
    (path := tmp_path / "a.yaml").write_text(
        """\
assets: [a]
triggers:
  load:
    when: a
    job:
      command: [echo, "{{ partiton_key }}"]
  build: {when: a, job: {dbt: [build, --vars, "{day: {{ run.partiton_key }} }"]}}
  open: {when: b, job: {command: [echo, "{{ ds"]}}
"""
    )

    lines = streamer("validate", path, *options, code=2).err.removeprefix("Error: ").splitlines()

    assert [line.split(": ")[0] for line in lines] == [f"{path}:{number}" for number in (6, 7, 8, 8)]
    assert all("did you mean 'partition_key'" in line for line in lines[:2])


def test_a_pool_that_no_file_declares_is_a_warning(tmp_path):
    (tmp_path / "a.yaml").write_text("assets: [a]\ntriggers: {x: {when: a, pool: lake}, y: {when: a, pool: lakes}}")
    (tmp_path / "b.yaml").write_text("project: other\npools: {lake: 1}")

    printed = streamer("validate", tmp_path)

    assert printed.out.startswith("Valid")
    (warning,) = printed.err.splitlines()
    assert "trigger y: none of these files declares its pool lakes" in warning
    assert "did you mean" in warning


def test_with_jobs_it_refuses_what_run_refuses_in_the_same_words(tmp_path):
    jobs = {
        "program": {"command": ["./absent.sh"]},
        "module": {"python": "absent_module:main"},
        "folder": {"command": ["true"], "cwd": "absent"},
        "header": {"webhook": {"url": "http://127.0.0.1/", "headers": {"A": "b\nc"}}},
    }
    triggers = {name: {"when": "a", "job": job} for name, job in jobs.items()}
    assets = {"a": {"watch": {"files": "unheardof://bucket/*.csv"}}}
    (path := tmp_path / "a.yaml").write_text(json.dumps({"assets": assets, "triggers": triggers}))

    assert streamer("validate", path).out.startswith("Valid")
    errors = streamer("validate", path, "--jobs", code=2).err

    assert errors == streamer("run", path, code=2).err
    for line, cause in zip(errors.splitlines(), [*(f"the job of {name}" for name in jobs), "unheardof"], strict=True):
        assert cause in line


def test_with_jobs_it_needs_their_variables_but_starts_and_contacts_nothing(tmp_path, monkeypatch):
    (path := tmp_path / "a.yaml").write_text(
        "assets: {a: {watch: {topic: orders}}}\n"
        "triggers: {load: {when: a, job: {command: [touch, ran], env: {CONN: !env WAREHOUSE_CONN}}}}"
    )
    monkeypatch.delenv("WAREHOUSE_CONN", raising=False)
    assert streamer("validate", path).out.startswith("Valid")
    assert "WAREHOUSE_CONN is not set" in streamer("validate", path, "--jobs", code=2).err

    monkeypatch.setenv("WAREHOUSE_CONN", "set")
    with socket.create_server(("127.0.0.1", 0)) as broker:
        address = f"127.0.0.1:{broker.getsockname()[1]}"
        assert streamer("--bootstrap-servers", address, "validate", path, "--jobs").out.startswith("Valid")
        broker.setblocking(False)
        with pytest.raises(BlockingIOError):
            broker.accept()
    assert list(tmp_path.iterdir()) == [path]


def test_a_wrong_template_is_found_though_the_job_lacks_a_variable(tmp_path):
    (path := tmp_path / "a.yaml").write_text(
        "assets: [a]\ntriggers:\n"
        "  load: {when: a, job: {command: [echo, !env NOT_SET, '{{ partiton_key }}'], retries: !env NOT_SET}}"
    )
    assert f"{path}:3: trigger load: Argument 2" in streamer("validate", path, code=2).err
