"""Help pages in the manual's notation. Typer's own show Python's types, and `{NAME}` for what is required."""

from __future__ import annotations

import re
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

_ORDER = (
    *("demo", "dev", "validate", "simulate", "try", "apply", "worker"),
    *("publish", "dbt", "run", "subscribe", "explain"),
)
_RANGES = {r"(\d+)<=x<=(\d+)(?=[;\]])": r"\1 to \2", r"x>=(\d+)(?=[;\]])": r"at least \1"}


class PlainHelpCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [re.sub("[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, kind in (("Arguments", "argument"), ("Options", "option")):
            records = [each.get_help_record(ctx) for each in self.get_params(ctx) if each.param_type_name == kind]
            if rows := [_reworded(kind, *record) for record in records if record]:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        """In the order in which a newcomer needs them, then by name."""
        return [name for name in _ORDER if name in self.commands] + sorted(self.commands.keys() - set(_ORDER))


def _reworded(kind: str, term: str, text: str) -> tuple[str, str]:
    for pattern, words in _RANGES.items():
        text = re.sub(pattern, words, text)
    if kind == "argument":
        return term.partition(" <")[0], text
    return term.replace("<str>", "TEXT").replace("<", "").replace(">", ""), text


def use_plain_help(app: typer.Typer) -> None:
    for command in app.registered_commands:
        if command.cls is TyperCommand:
            command.cls = PlainHelpCommand
    for group in app.registered_groups:
        if group.typer_instance:
            use_plain_help(group.typer_instance)
