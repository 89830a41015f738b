"""An event's text must not become code. The shells that are installed show what each form really does."""

import os
import random
import shlex
import shutil
import subprocess

import pytest

from streamer.errors import InputError
from streamer.templates.commands import CommandTemplate
from tests.support.runs import a_run

KEY = "{{ partition_key }}"
CODE = "x; echo INJECTED"
PARAMS = {"shell": "bash", "option": "-ec"}
SHELLS = [name for name in ("bash", "dash", "zsh", "ksh", "mksh", "yash", "ash", "fish") if shutil.which(name)]


def written(line):
    return [word.replace("KEY", KEY) for word in shlex.split(line)]


def rendered(arguments, key, **extra):
    return CommandTemplate(arguments).render(a_run("t", key, params=PARAMS, extra=extra))


def unguarded(arguments, key):
    run = a_run("t", key, params=PARAMS)
    return [CommandTemplate([word]).render(run)[0] for word in arguments]


@pytest.fixture
def printed(tmp_path):
    (tmp_path / "script.sh").write_text('echo "$1"')

    def run(words):
        env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
        done = subprocess.run(words, cwd=tmp_path, env=env, input="", capture_output=True, text=True, timeout=30)
        return done.stdout.splitlines()

    return run


@pytest.mark.parametrize(
    "line",
    [
        "sh -c 'echo KEY'",
        "bash -Eec 'echo KEY'",
        "bash -ceuo pipefail 'echo KEY'",
        "bash -c -o pipefail 'echo KEY'",
        "bash -oOc pipefail extglob 'echo KEY'",
        "bash -c +x -- 'echo KEY'",
        "bash +c 'echo KEY'",
        "bash --rcfile none -c 'echo KEY'",
        "bash -rcfile none -c 'echo KEY'",
        "/usr/bin/env A=b bash -Ec 'echo KEY'",
        "timeout -s KILL 20 nice bash -Ec 'echo KEY'",
        "env -S 'bash -c' 'echo KEY'",
        """env '-Sbash -c "echo KEY"'""",
        """env -u A --split-string='bash -c "echo KEY"'""",
        "flock lock -c 'echo KEY'",
        "'{{ params.shell }}' '{{ params.option }}' 'echo KEY'",
        "env '{{ params.shell | lower }}' -c 'echo KEY'",
        "bash '{% if partition_key %}-c{% endif %}' 'echo KEY'",
        """sh -c 'exec "$@"' sh bash -c 'echo KEY'""",
        """sh -c 'exec "$0" "$@"' bash -c 'echo KEY'""",
        """bash -Tc 'exec "$@"' sh bash -c 'echo KEY'""",
        "zsh -O -o pipefail -c 'echo KEY'",
        "ksh 'echo KEY'",
        "busybox sh -c 'echo KEY'",
        "fish -c true -c 'echo KEY'",
        "fish '--command=echo KEY'",
        "fish -C 'echo KEY' -c true",
        "tcsh -c 'echo KEY'",
    ],
)
def test_a_key_that_a_shell_would_run_is_refused(printed, line):
    arguments = written(line)
    with pytest.raises(InputError, match=f"Argument .* the shell might read '{CODE}' as code"):
        rendered(arguments, CODE)
    harmless = rendered(arguments, "2026-04-23")
    if shutil.which(harmless[0]):
        assert printed(harmless) == ["2026-04-23"]
        assert "INJECTED" in printed(unguarded(arguments, CODE))


@pytest.mark.parametrize(
    "line",
    [
        "sudo -u etl bash -Ec 'echo KEY'",
        "sudo -u etl -i echo KEY",
        "su etl -c 'echo KEY'",
        "ssh warehouse load KEY",
        "docker run image /bin/bash-5.2 -lc 'echo KEY'",
        "pwsh -Command echo KEY",
        "bash --unheard-of value -c 'echo KEY'",
    ],
)
def test_other_ways_to_a_shell_are_guarded(line):
    with pytest.raises(InputError, match="as code"):
        rendered(written(line), CODE)


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("bash KEY id", "-c"),
        ("bash -eKEY id", "c"),
        ("bash -o KEY id", "-c"),
        ("env KEY", "-Sid"),
        ("fish -c 'echo $argv' KEY", "--command=id"),
    ],
)
def test_a_key_cannot_become_an_option_of_the_shell(line, key):
    with pytest.raises(InputError, match="as an option"):
        rendered(written(line), key)


@pytest.mark.parametrize("key", [CODE, "-c", "--command=echo INJECTED", "$(echo INJECTED)"])
@pytest.mark.parametrize(
    "line",
    [
        """sh -c 'echo "$1"' sh KEY""",
        """sh -c 'echo "$0"' KEY""",
        """sh -c 'echo "$2"' sh --day KEY""",
        """bash -Eeuo pipefail -c 'echo "$1"' bash KEY""",
        """bash --norc -c -o pipefail 'echo "$1"' -- KEY""",
        "bash script.sh KEY",
        "env A=b timeout 20 bash -eu script.sh KEY",
        "zsh script.sh KEY",
        "fish -c 'echo $argv' -- KEY",
        r"env printf '%s\n' KEY",
    ],
)
def test_a_positional_argument_may_hold_anything(printed, line, key):
    words = rendered(written(line), key)
    assert words[-1] == key
    if shutil.which(words[0]):
        assert printed(words) == [key]


def test_a_key_or_an_argument_that_looks_like_a_program_is_none():
    arguments = ["./load", KEY, "--mode", "parallel", "{{ events[0].extra.note }}"]
    assert rendered(arguments, "fish", note="a b")[-1] == rendered(arguments, "bash", note="a b")[-1] == "a b"
    assert rendered(["./load", KEY, arguments[-1]], "sh", note="a b") == ["./load", "sh", "a b"]


def test_tags_that_hide_a_value_are_refused_at_once():
    with pytest.raises(InputError, match=r"Argument 2 .* hide values"):
        CommandTemplate(["bash", "-Ec", "{% filter replace('x', partition_key) %}x{% endfilter %}"])


@pytest.mark.parametrize("shell", SHELLS)
def test_no_mix_of_options_lets_a_key_run(printed, shell):
    chance = random.Random(shell)
    options = ["-c", "-ec", "-o", "-co", "+o", "-O", "-C", "-e", "--", "-", "--norc", "--rcfile", "-s", "-f"]
    words = [*options, *["-c", "errexit", "true", "script.sh", "sh", KEY, f"echo {KEY}"] * 2]
    for _ in range(100):
        arguments = [shell, *chance.choices(words, k=chance.randint(1, 5)), chance.choice(words[-2:])]
        try:
            command = rendered(arguments, chance.choice([CODE, "-cecho INJECTED"]))
        except InputError:
            continue
        assert "INJECTED" not in printed(command), command
