import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from typer.main import get_command

from streamer.cli.app import build
from streamer.local.ports import free_ports
from tests.support.deployment import Deployment
from tests.support.terminal import streamer

SHOP = Path(__file__).parents[2] / "examples" / "shop.yaml"


def commands(command, path=()):
    if hasattr(command, "commands"):
        return [each for name, inner in command.commands.items() for each in commands(inner, (*path, name))]
    return [path]


@pytest.mark.parametrize("path", commands(get_command(build())), ids=" ".join)
def test_help_is_in_plain_words_and_has_an_example(path):
    page = streamer(*path, "--help").out

    assert not re.search(r"<(str|int|float|path|list)|<=x|x>=|\{[A-Z]+\}", page)
    assert f"streamer {' '.join(path)}" in page.partition("Example")[2] or path == ("demo",)


def test_usage_lines_tell_the_required_from_the_optional():
    assert streamer("simulate", "-h").out.startswith("Usage: streamer simulate [OPTIONS] DEFS [SCRIPT]\n")
    assert streamer("explain", code=2).err.startswith("Usage: streamer explain [OPTIONS] TRIGGER\n")


def test_the_list_of_commands_starts_with_the_demo_and_cuts_nothing_short():
    listing = streamer("--help").out.partition("Commands:\n")[2]

    assert listing.split()[0] == "demo"
    assert "..." not in listing


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("triggers lst", "Did you mean 'list'?"),
        ("explain t --partiton k", "--partition"),
        ("explain t --limit many", "'--limit'"),
        ("triggers pause t --wait -1", "'--wait'"),
        ("apply x.yaml --shards 0", "'--shards'"),
        ("apply nowhere.yaml", "nowhere.yaml: no such file"),
        ("worker --log-format xml", "'--log-format'"),
        (
            "notices --kind slow",
            "timed_out, set_aside, late, reopened, retracted, forgetting, untaken, lost, runner_lost, not 'slow'",
        ),
        ("notices --since \x1b[2J", "a duration such as 2d, not '\\x1b[2J'"),
        ("dead-letters replay", "or --all"),
        ("dead-letters replay 1 --all", "or --all"),
        ("triggers list --prefix 'a b'", "The prefix must be"),
        ("triggers list --prefix ''", "--prefix is empty"),
        ("triggers list --bootstrap-servers=", "--bootstrap-servers is empty"),
        ("triggers list --prefix", "requires an argument"),
        ("triggers list --kafka-config nowhere", "Cannot read the settings in nowhere"),
        ("dev x.yaml --broker-only", "leave DEFS out"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(command, complaint):
    (port,) = free_ports(1)
    printed = streamer("--bootstrap-servers", f"127.0.0.1:{port}", *shlex.split(command), code=2)

    assert complaint in printed.err
    assert not printed.out


def test_every_command_says_in_one_line_that_the_broker_is_unreachable(tmp_path):
    (port,) = free_ports(1)
    lines = [
        *(f"apply {shlex.quote(str(SHOP))}{option}" for option in ("", " --dry-run")),
        f"simulate {shlex.quote(str(SHOP))} --replay",
        *(f"assets {action}" for action in ("list", "details a", "events a")),
        *(f"triggers {action} t" for action in ("pause", "resume", "fire", "clear")),
        *("triggers list", "triggers backfill t --from 2026-04-01 --to 2026-04-02"),
        *("explain t", "notices", "dead-letters list", "dead-letters replay --all", "publish a", "runs list"),
    ]

    # A process each, since Typer cannot parse arguments in several threads at once.
    with closing(Deployment(f"127.0.0.1:{port}", tmp_path)) as deployment, ThreadPoolExecutor(len(lines)) as threads:
        flag = ("--bootstrap-servers", deployment.connection.bootstrap_servers)
        for done in threads.map(lambda line: deployment.cli(*shlex.split(line), *flag, code=1), lines):
            assert (done.stdout, done.stderr.count("\n")) == ("", 1), done
            assert done.stderr.startswith(f"Error: Cannot reach Kafka at 127.0.0.1:{port}: "), done
