"""The global options, and the way from an error to an exit code."""

from __future__ import annotations

import importlib
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from typing import Annotated

import typer

from streamer.cli import commands
from streamer.cli.context import GlobalOptions
from streamer.cli.help import Commands, use_plain_help
from streamer.cli.output import warn
from streamer.errors import InputError, StreamerError
from streamer.redact import Secrets

_GLOBAL_OPTIONS = ("--bootstrap-servers", "--prefix", "--kafka-config", "--schema-registry")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamer {version('asset-streamer')}")
        raise typer.Exit


def _global_options(
    context: typer.Context,
    bootstrap_servers: Annotated[
        str | None,
        typer.Option(metavar="HOSTS", help="Kafka's address [STREAMER_BOOTSTRAP_SERVERS; else 127.0.0.1:9092]."),
    ] = None,
    prefix: Annotated[
        str | None, typer.Option(metavar="NAME", help="Starts every topic's name [STREAMER_PREFIX; else streamer].")
    ] = None,
    kafka_config: Annotated[
        str | None, typer.Option(metavar="FILE", help="librdkafka properties, as name=value [STREAMER_KAFKA_*].")
    ] = None,
    schema_registry: Annotated[
        str | None, typer.Option(metavar="URL", help="A Schema Registry [STREAMER_SCHEMA_REGISTRY].")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Streamer starts work when data is ready. To see it at work: streamer demo

    These options may also follow the command.
    """
    context.obj = GlobalOptions(bootstrap_servers, prefix, kafka_config, schema_registry)
    for option, value in zip(_GLOBAL_OPTIONS, context.obj, strict=True):
        if value == "":  # Likely an unset shell variable, and the default may be somebody's production.
            raise InputError(f"{option} is empty. Give it a value, or leave it out.")


def build() -> typer.Typer:
    app = typer.Typer(
        cls=Commands,
        callback=_global_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for module in pkgutil.iter_modules(commands.__path__):
        app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)
    use_plain_help(app)
    return app


@cache
def parser() -> Callable[..., object]:
    """Typer would inspect every command again at each call, which a process that runs many of them need not pay for."""
    return typer.main.get_command(build())


def _globals_first(arguments: list[str]) -> list[str]:
    first: list[str] = []
    others: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--":
            others += [argument, *remaining]
        elif argument in _GLOBAL_OPTIONS and (value := next(remaining, None)) is not None:
            first += [argument, value]
        elif argument in _GLOBAL_OPTIONS:
            return [argument]
        else:
            (first if argument.partition("=")[0] in _GLOBAL_OPTIONS else others).append(argument)
    return first + others


def run(arguments: list[str]) -> None:
    try:
        parser()(_globals_first(arguments), prog_name="streamer")
    except StreamerError as error:
        warn(Secrets({}).masked(f"Error: {error}"))  # It may quote an argument that came from `!env`.
        sys.exit(2 if isinstance(error, InputError) else 1)
