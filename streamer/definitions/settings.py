"""Declaring a setting once, as a field of a dataclass.

Its Python argument, its check, its stored form and its JSON Schema all follow from that field.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any

from streamer.definitions.problems import Invalid, Problems
from streamer.definitions.values import read_mapping

Schema = dict[str, Any]
REQUIRED: Any = MISSING


@dataclass(frozen=True)
class Form:
    """A type of value, as it is written."""

    read: Callable[..., Any]
    """Takes the written value and what errors call it. Raises `Invalid`."""
    schema: Schema
    write: Callable[[Any], object] = lambda value: value
    """The canonical JSON of what `read` gave."""
    given: str | None = None
    """The name of another value that `read` needs, as its third argument. A default is then taken as it is."""


@dataclass(frozen=True)
class Setting:
    form: Form
    help: str
    default: object
    """As it would be written."""
    key: str | None
    needs: tuple[str, str] | None

    def default_value(self) -> Any:
        if self.default in (None, REQUIRED):
            return None
        return self.default if self.form.given else self.form.read(self.default, "the default")


def setting(
    form: Form,
    help: str,
    default: object = None,
    *,
    key: str | None = None,
    needs: tuple[str, str] | None = None,
    positional: bool = False,
) -> Any:
    """`key` is for a field of another name. `needs` is a key without which this one does nothing, and why."""
    metadata = {Setting: Setting(form, help, default, key, needs)}
    return field(default=None if default == {} else default, kw_only=not positional, metadata=metadata)


class Settings:
    """Those of one dataclass. Values go by the names of its fields, and written ones by their keys."""

    def __init__(self, owner: type) -> None:
        declared = {each.name: each.metadata[Setting] for each in fields(owner) if Setting in each.metadata}
        self._by_key: dict[str, tuple[str, Setting]] = {
            each.key or name: (name, each) for name, each in declared.items()
        }
        self.keys = tuple(self._by_key)
        self.required = tuple(key for key, (_, each) in self._by_key.items() if each.default is REQUIRED)
        self._defaults = {name: each.default_value() for name, each in declared.items()}
        in_order = sorted(self._by_key, key=lambda key: self._by_key[key][1].form.given is not None)
        self._turns = {key: turn for turn, key in enumerate(in_order)}

    def read(
        self, written: Mapping[str, Any], problems: Problems, called: str = "{}", **given: object
    ) -> dict[str, Any]:
        """What is left out has its default. What is invalid has no value, and goes to `problems`.

        `called` is how errors name a key, which takes the place of its first `{}`.
        """
        values = self._defaults.copy()
        for key in sorted(self._turns.keys() & (*written, *self.required), key=self._turns.__getitem__):
            name, each = self._by_key[key]
            value, needed = written.get(key), each.form.given
            if value is None and each.default is not REQUIRED:
                continue
            del values[name]
            what = called.replace("{}", key, 1)
            try:
                if each.needs and written.get(each.needs[0]) is None:
                    raise Invalid(f"{key} {each.needs[1]}")
                if needed is None:
                    values[name] = each.form.read(value, what)
                elif needed in given or needed in values:
                    values[name] = each.form.read(value, what, (values | given)[needed])
            except Invalid as problem:
                problems.add(problem, key)
        return values

    def read_mapping(self, value: object, what: str, called: str = "{}") -> dict[str, Any]:
        with Problems() as problems:
            return self.read(read_mapping(value, what, self.keys, self.required, problems), problems, called)

    def with_defaults(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {**self._defaults, **values}

    def write(self, value_of: Callable[[str], Any]) -> dict[str, Any]:
        """Defaults and blanks are left out, so that settings which mean the same are stored the same."""
        document = {}
        for key, (name, each) in self._by_key.items():
            if (value := value_of(name)) is not None and value is not (default := self._defaults[name]):
                written = each.form.write(value)
                if written and (default is None or written != each.form.write(default)):
                    document[key] = written
        return document

    def schema(self) -> Schema:
        def describe(each: Setting) -> Schema:
            default = {"default": each.default} if isinstance(each.default, str | int) else {}
            return {"description": each.help, **each.form.schema, **default}

        needs = {key: [each.needs[0]] for key, (_, each) in self._by_key.items() if each.needs}
        return {
            "type": "object",
            "properties": {key: describe(each) for key, (_, each) in self._by_key.items()},
            "additionalProperties": False,
            **({"required": list(self.required)} if self.required else {}),
            **({"dependentRequired": needs} if needs else {}),
        }


settings_of: Callable[[type], Settings] = cache(Settings)
