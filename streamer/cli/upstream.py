"""The way to the root causes, drawn for the terminal."""

from __future__ import annotations

from collections import defaultdict

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from streamer.cli.output import STATUS_STYLES, cell, short_time
from streamer.definitions.mappers.base import some_of
from streamer.query.queues import Holder
from streamer.query.root_causes import RootCause
from streamer.query.upstream import Upstream, children_of

_SIBLINGS = 3
_DEEPEST = 12
_CAUSES = 20
_UNANNOUNCED = ("source", "unannounced")


def draw_upstream(console: Console, upstream: Upstream) -> None:
    steps, causes, children = upstream["steps"], upstream["causes"], children_of(upstream)

    def grow(at: int) -> Tree:
        step, by_trigger = steps[at], defaultdict[str, list[int]](list)
        name = _named(step["trigger"], [key] if (key := step["partition_key"]) else [])
        tree = Tree(Text.assemble((name, "bold"), ": ", (_words(step["summary"]), STATUS_STYLES[step["status"]])))
        for child in children[at]:
            by_trigger[steps[child]["trigger"]].append(child)
        for trigger, siblings in by_trigger.items():
            drawn = siblings[: _SIBLINGS if step["depth"] < _DEEPEST else 0]
            tree.children += map(grow, drawn)
            if more := len(siblings) - len(drawn):
                tree.add(Text(f"... and {more:,} more of {trigger}", "dim"))
        return tree

    for root in sorted(children[None]):
        console.print(grow(root))
    console.print(Text("\nRoot causes:" if causes else "\nNothing is missing.", "bold"))
    for cause in causes[:_CAUSES]:
        console.print(_cause(cause))
        for holder in cause["holders"][:_SIBLINGS]:
            console.print(_holder(holder))
        if cause["holders"][_SIBLINGS:]:
            console.print(Text("    ... and more. --json lists them.", "dim"))
    if causes[_CAUSES:]:
        console.print(f"  ... and {len(causes) - _CAUSES:,} more. --json lists them all.")
    for heading, is_mark in (("To repair:", False), ("If the data exists, but was never announced:", True)):
        chosen = (each["repair"] for each in causes[:_CAUSES] if (each["kind"] in _UNANNOUNCED) == is_mark)
        if repairs := list(dict.fromkeys(filter(None, chosen))):
            console.print(Text(f"\n{heading}", "bold"))
            console.print(Text("\n".join(f"  {cell(each)}" for each in repairs)))
    for note in upstream["notes"]:
        console.print(Text(cell(note), "yellow"))


def _cause(cause: RootCause) -> Text:
    return Text.assemble(
        "  ", (_named(cause["trigger"], cause["partition_keys"]), "bold"), f": {_words(cause['message'])}"
    )


def _holder(holder: Holder) -> Text:
    name = _named(holder["trigger"], [key] if (key := holder["partition_key"]) else [])
    since = f", since {holder['since']}" if holder["since"] else ""
    where = f", on {holder['runner']}" if holder["runner"] else ""
    return Text(f"    held by {name}: {_words(holder['run_id'] + where + since)}")


def _named(trigger: str, keys: list[str]) -> str:
    return f"{trigger} [{cell(some_of(keys))}]" if keys else trigger


def _words(text: str) -> str:
    return short_time(cell(text))
