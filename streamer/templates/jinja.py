"""Jinja templates over a run: sandboxed, strict about names, and never built from an event's text."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import date
from types import SimpleNamespace
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta, nodes, pass_context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from streamer.definitions.suggestions import closest
from streamer.errors import InputError

RunLike = Any
"""A `Run`, whose module imports this package. Its fields are read by name."""

NAMES = (
    *("run", "dag_run", "run_id", "trigger", "partition_key", "partition_keys", "params", "events"),
    *("ds", "ds_nodash", "ts", "logical_date", "data_interval_start", "data_interval_end"),
)
RUN_FIELDS = (
    *NAMES[2:],
    *("reason", "fired_at", "revision", "event_count", "missing", "outlets"),
    *("rerun_of", "request_id", "requested_by", "request_reason"),
)
_FROM_LOGICAL_DATE = ("ds", "ds_nodash", "ts", "logical_date", "data_interval_start", "data_interval_end")
# What these capture or emit would not pass through `write`.
_CAPTURES = (nodes.Macro, nodes.CallBlock, nodes.FilterBlock, nodes.AssignBlock)


class Authored(str):
    """Text from the trigger's `params`, which no event can reach. Whatever is made from it is a plain `str`."""


class _Absent(StrictUndefined):
    """A field that this run lacks. It can be tested, but not printed."""

    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


class Template:
    """`where` starts every error. `write` is given the value of each `{{ ... }}`, and returns the text for it."""

    def __init__(
        self,
        source: str,
        where: str,
        write: Callable[[Any], str] | None = None,
        filters: Mapping[str, Callable[..., Any]] = {},
        **syntax: Any,
    ) -> None:
        self._where = where
        self._write = write or as_text
        environment = ImmutableSandboxedEnvironment(
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            # With the context as an argument, Jinja does not call it early for constants.
            finalize=pass_context(lambda context, value: self._write(value)),
            **syntax,
        )
        environment.filters.update(filters, tojson=_to_json)
        environment.tests["none"] = lambda value: value is None or isinstance(value, _Absent)
        with self._explained():
            tree = environment.parse(source)
            if write and (capture := tree.find(_CAPTURES)):  # type: ignore[arg-type]
                raise InputError(f"line {capture.lineno}: macro, call, filter and set blocks hide values from checks")
            for name in sorted(meta.find_undeclared_variables(tree) - {*NAMES} - _assigned(tree)):
                raise InputError(f"{name!r} is not defined; {_hint(name, NAMES)}")
            for name in sorted(_asked_of_the_run(tree) - {*RUN_FIELDS}):
                raise InputError(f"the run has no attribute {name!r}; {_hint(name, RUN_FIELDS)}")
            self._template = environment.from_string(tree)

    def render(self, run: RunLike) -> str:
        with self._explained():
            return self._template.render(_variables(run))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except TemplateSyntaxError as error:
            raise InputError(f"{self._where}: line {error.lineno}: {error.message}") from None
        except Exception as error:  # A template can raise whatever its expressions do.
            raise InputError(f"{self._where}: {error}") from None


def as_text(value: object) -> str:
    if value is None:
        raise InputError("a value is null; give it a stand-in, as in {{ value | default('x', true) }}")
    if isinstance(value, Mapping | list | tuple):
        return _to_json(value)
    if callable(value) and not isinstance(value, Undefined):
        raise InputError("a value is a method; call it, or write ['name'] to get a field of that name")
    return str(value)


def _to_json(value: object) -> str:
    def convert(item: object) -> object:
        if isinstance(item, SimpleNamespace):
            return vars(item)
        if isinstance(item, date):
            return item.isoformat()
        return None if isinstance(item, _Absent) else str(item)

    return json.dumps(value, ensure_ascii=False, default=convert)


def _assigned(tree: nodes.Template) -> set[str]:
    return {name.name for name in tree.find_all(nodes.Name) if name.ctx == "store"}


def _asked_of_the_run(tree: nodes.Template) -> set[str]:
    """Private names are left to the sandbox."""
    runs = {"run", "dag_run"} - _assigned(tree)
    asked = (
        each for each in tree.find_all(nodes.Getattr) if isinstance(each.node, nodes.Name) and each.node.name in runs
    )
    return {each.attr for each in asked if not each.attr.startswith("_")}


def _hint(name: str, names: Sequence[str]) -> str:
    meant = closest(name, names)
    return f"did you mean {meant!r}?" if meant else f"the names are {', '.join(names)}"


def _variables(run: RunLike) -> dict[str, Any]:
    values = _fields(run) | {
        "ds": run.ds,
        "ds_nodash": run.ds and run.ds.replace("-", ""),
        "ts": run.logical_date and run.logical_date.isoformat(),
        "params": _authored(run.params),
        "events": [SimpleNamespace(**_fields(event)) for event in run.events],
    }
    values = {name: _Absent(_why_absent(name, run)) if value is None else value for name, value in values.items()}
    view = SimpleNamespace(**values)
    return values | {"run": view, "dag_run": view}


def _fields(message: Any) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in fields(message)}


def _why_absent(name: str, run: RunLike) -> str:
    lack = f"this run of {run.trigger} has no {name}"
    if name == "partition_key" and run.partition_keys:
        return f"{lack}, but several; use partition_keys, as in {{{{ partition_keys | join(',') }}}}"
    if name not in _FROM_LOGICAL_DATE:
        return lack
    if run.logical_date is None:
        lack += ", since no schedule fired it"
    if run.partition_key is None:
        return f"{lack}; use run.fired_at, or give the trigger a partition_by and use partition_key"
    return f"{lack}; use the partition key instead, as in {{{{ partition_key }}}} or {{{{ partition_key[:10] }}}}"


def _authored(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _authored(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_authored(item) for item in value]
    return Authored(value) if isinstance(value, str) else value
