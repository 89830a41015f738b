"""YAML 1.2 as plain values that know their lines.

The values are built from the parser's events, with no recursion, so that depth and aliases are measured before they
cost anything. Keys are always text as typed, and dates stay text.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from yaml import CBaseLoader, YAMLError

from streamer import limits
from streamer.definitions.files import SIZE_LIMIT
from streamer.definitions.problems import MOST_PROBLEMS
from streamer.definitions.values import WrittenFloat, WrittenInt, shown
from streamer.errors import DefinitionError
from streamer.redact import hide, masked

_DEEPEST = 100  # room for the deepest mapper or params
_MERGE_KEY = "<<"
_ENV = "!env"
_FOR_RUNNERS = (("triggers", "job"), ("assets", "watch"))
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_STANDARD_TAGS = {None, "!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "map", "seq"))}
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INT = re.compile(r"[-+]?[0-9]{1,300}|(0o[0-7]{1,300}|0x[0-9a-fA-F]{1,300})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]+)?")
# Where libyaml, which knows YAML 1.1, takes the text in another sense. Each starts with a plain character, to be quick.
_UNLIKE_IN_LIBYAML = (
    re.compile("[\t\x85\u2028\u2029\ufeff]"),
    re.compile(r"%(?<![^\r\n]%)"),  # a directive
    re.compile(r"[&*](?<![^\s\[{,:?].)[\w-]++[:?%@`]"),  # an anchor that runs into punctuation
    re.compile(r"!(?<![^\s\[{,:?].)(?!env\s)(?!=)"),  # a tag
    re.compile(r":(?<=\s:)[,\]}]"),  # a colon alone in brackets
)
_VALUE_START = r"(?:^\s*-\s+|:\s+|[\[,]\s*)"
_STRAY_SPACE = re.compile(r"(?:^ *-?|:)\xa0", re.MULTILINE)
_HINTS = (
    (re.compile(r"\t"), "YAML does not take a tab here; use spaces"),
    (re.compile(_VALUE_START + r"(?:@|\*[\s/,])"), 'put a cron that starts with * or @ in quotes: "*/5 * * * *"'),
    (re.compile(_VALUE_START + "%"), 'put a format that starts with % in quotes: "%Y-%m-%d"'),
    (
        re.compile(_VALUE_START + r"""(?:'[^']*'|"[^"]*")\s*[&|]"""),
        """put a condition that starts with a quote in the other kind of quotes: "'R&D spend' & sales\"""",
    ),
)


class _Mapping(dict[str, Any]):
    __slots__ = ("left_out", "lines")
    lines: dict[Any, int]
    left_out: object
    """Its job or watch, if that was made null, with `$NAME` for each variable that is not set."""


class _List(list[Any]):
    __slots__ = ("lines",)
    lines: dict[Any, int]


def line_of(document: object, path: Sequence[Any]) -> int:
    """The line of the value at `path`, or of the nearest one around it."""
    line, value = 1, document
    for step in path:
        if not isinstance(value, _Mapping | _List) or step not in value.lines:
            break
        line, value = value.lines[step], value[step]
    return line


def parse_yaml(text: str, file: str, needs_jobs: bool = True) -> object:
    """Unless it `needs_jobs`, a job or watch is null if it needs a variable that is not set.

    What a job or watch takes from a variable is a secret, which this process masks from now on.
    """
    try:
        document = _parse(text, file, partial(_Builder, len(text.encode()), needs_jobs))
    except _Refusal as refusal:
        line, cause = refusal.args
        raise DefinitionError(masked(f"{file}:{line}: {cause}")) from None
    if document.unset:
        raise DefinitionError(
            "\n".join(
                f"{file}:{line}: the variable {name} is not set; set it, or give a default: !env [{name}, default]"
                for line, name in sorted(document.unset)
            )
        )
    return document.value


def _parse(text: str, file: str, builder: Callable[[], _Builder]) -> _Node:
    """libyaml is many times quicker, but ruamel says what YAML 1.2 is, so it reads whatever libyaml cannot."""
    if not any(each.search(text) for each in _UNLIKE_IN_LIBYAML):
        with suppress(YAMLError, UnicodeError):
            return builder().build(iter(CBaseLoader(text).get_event, None))

    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        return builder().build(YAML(typ="safe", pure=True).parse(text))
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        cause = f"the control character U+{error.character:04X} cannot appear in YAML; remove it"
    except MarkedYAMLError as error:
        line = (error.problem_mark or error.context_mark).line + 1
        cause = f"this is not valid YAML: {_syntax_cause(error, text, line)}"
    except (AssertionError, ValueError, OverflowError) as error:  # the parser's answer to `%YAML 1.9` or `"\UFFFFFFFF"`
        raise DefinitionError(f"{file}: this is not valid YAML: {error}") from None
    raise _Refusal(line, cause)


def _syntax_cause(error: Any, text: str, line: int) -> str:
    culprit = "".join(re.split(r"\r\n?|\n", text, maxsplit=line)[line - 1 : line])[:1_000]
    if stray := _STRAY_SPACE.search(text):
        number = text.count("\n", 0, stray.end()) + 1
        return f"line {number} has a no-break space where a plain space belongs; replace it"
    for pattern, hint in _HINTS:
        if pattern.search(culprit):
            return hint
    if error.context and error.context_mark:
        return f"{error.problem}, {error.context} that starts on line {error.context_mark.line + 1}"
    return f"{error.problem}; check the indentation, and put text that holds `: ` in quotes"


class _Refusal(Exception):
    """Its arguments are the line and the cause."""


@dataclass(slots=True)
class _Node:
    value: Any
    height: int
    size: int
    """In characters, with its aliases written out."""
    unset: tuple[tuple[int, str], ...] = ()
    """The line and name of each variable in it that is not set."""


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not come yet."""

    value: _Mapping | _List
    start: Any
    aliased_before: int
    key: str | None = None
    height: int = 1
    unset: tuple[tuple[int, str], ...] = ()


class _Builder:
    def __init__(self, file_size: int, needs_jobs: bool) -> None:
        self._needs_jobs = needs_jobs
        self._room = limits.DEFINITIONS_BYTES - file_size
        self._aliased = 0
        self._anchors: dict[str, _Node] = {}
        self._from_variables: set[str] = set()
        self._open: list[_Open] = []
        self._document = _Node(None, 0, 0)

    def build(self, stream: Iterable[Any]) -> _Node:
        for event in stream:
            match type(event).__name__:  # The two parsers have the same events, but each its own classes.
                case "ScalarEvent":
                    self._add(event, self._scalar(event), event.anchor)
                case "MappingStartEvent":
                    self._start(event, _Mapping())
                case "SequenceStartEvent":
                    self._start(event, _List())
                case "MappingEndEvent" | "SequenceEndEvent":
                    closed = self._open.pop()
                    self._add(closed.start, self._end(closed, event), closed.start.anchor)
                case "AliasEvent":
                    self._add(event, self._alias(event), None)
        if self._from_variables:  # Only now, since an alias or a merge may bring a value into a job.
            hide(self._from_variables.intersection(_texts_for_runners(self._document.value)))
        return self._document

    def _scalar(self, event: Any) -> _Node:
        text: str = event.value
        if event.tag == _ENV:
            return self._variable(event, [text])
        if event.tag:
            _check_tag(event)
        is_key = self._open and self._open[-1].key is None and type(self._open[-1].value) is _Mapping
        return _Node(text if is_key or event.style or event.tag else _plain_value(text), 0, len(text))

    def _start(self, event: Any, value: _Mapping | _List) -> None:
        if event.tag != _ENV:
            _check_tag(event)
        self._check_depth(event, 1)
        value.lines = {}
        self._open.append(_Open(value, event, self._aliased))

    def _end(self, closed: _Open, event: Any) -> _Node:
        if closed.start.tag == _ENV:
            return self._variable(closed.start, closed.value, closed.unset)
        if isinstance(closed.value, _Mapping) and _MERGE_KEY in closed.value:
            _merge(closed.value)
        size = event.end_mark.index - closed.start.start_mark.index + self._aliased - closed.aliased_before
        return _Node(closed.value, closed.height, size, closed.unset)

    def _variable(self, event: Any, written: object, unset_default: tuple[tuple[int, str], ...] = ()) -> _Node:
        name, *defaults = written if isinstance(written, list) and written else [None]
        is_plain = len(defaults) < 2 and not any(isinstance(each, list | dict) for each in defaults)
        if not (is_plain and isinstance(name, str) and _VARIABLE.fullmatch(name)):
            raise _Refusal(_line(event), "write !env NAME, or !env [NAME, default] with a default that is one value")
        text = os.environ.get(name)
        if text is None:
            unset = unset_default if defaults else ((_line(event), name),)
            value = f"${name}" if unset else defaults[0]  # The stand-in may be a key.
            return _Node(value, 0, len(str(value)), unset)
        self._from_variables.add(text)
        self._aliased += len(text)
        if self._aliased > self._room:
            raise _Refusal(_line(event), f"with its variables written out, the file exceeds the limit of {SIZE_LIMIT}")
        # Otherwise it stays text, so that a version such as 1.10 is not taken for a number.
        is_typed = any(isinstance(each, int | float) for each in defaults)
        return _Node(_plain_value(text) if is_typed and text else text, 0, len(text))

    def _alias(self, event: Any) -> _Node:
        node = self._anchors.get(event.anchor)
        if node is None:
            name = shown("*" + event.anchor)
            raise _Refusal(_line(event), f"{name} refers to no anchor above; put a cron that starts with * in quotes")
        self._check_depth(event, node.height)
        self._aliased += node.size
        if self._aliased > self._room:
            raise _Refusal(_line(event), f"with its aliases written out, the file exceeds the limit of {SIZE_LIMIT}")
        return node

    def _check_depth(self, event: Any, height: int) -> None:
        if len(self._open) + height > _DEEPEST:
            raise _Refusal(_line(event), f"this is nested more than {_DEEPEST} levels deep, which is the limit")

    def _add(self, event: Any, node: _Node, anchor: str | None) -> None:
        if anchor is not None:
            self._anchors[anchor] = node
        if not self._open:
            if node.value is not None:
                if self._document.value is not None:
                    raise _Refusal(_line(event), "a second YAML document starts here; put it in a file of its own")
                self._document = node
            return
        parent = self._open[-1]
        if node.unset and not self._needs_jobs and self._is_for_runners():
            if isinstance(parent.value, _Mapping):
                parent.value.left_out = node.value
            node = _Node(None, 0, 0)
        elif node.unset:
            parent.unset = tuple(dict.fromkeys((*parent.unset, *node.unset)))[:MOST_PROBLEMS]
        if node.height >= parent.height:
            parent.height = node.height + 1
        lines = parent.value.lines
        if isinstance(parent.value, _List):
            lines[len(parent.value)] = _line(event)
            parent.value.append(node.value)
        elif parent.key is not None:
            parent.value[parent.key] = node.value
            parent.key = None
        elif not isinstance(node.value, str):
            raise _Refusal(_line(event), "a key must be text; put a value such as {{ name }} in quotes")
        elif node.value in lines:
            first = lines[node.value]
            raise _Refusal(_line(event), f"duplicate key {shown(node.value)}, first on line {first}; keep one of them")
        else:
            parent.key = node.value
            lines[node.value] = _line(event)

    def _is_for_runners(self) -> bool:
        path = [each.key for each in self._open if each.key != _MERGE_KEY]
        return len(path) == 3 and (path[0], path[2]) in _FOR_RUNNERS


def _texts_for_runners(document: object) -> Iterator[str]:
    for section, key in _FOR_RUNNERS:
        entries = document.get(section) if isinstance(document, dict) else None
        for entry in entries.values() if isinstance(entries, dict) else ():
            if isinstance(entry, dict):
                yield from _texts(entry.get(key))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, WrittenInt | WrittenFloat):
        yield value.text
    elif isinstance(value, str):
        yield value


def _line(event: Any) -> int:
    line: int = event.start_mark.line
    return line + 1


def _check_tag(event: Any) -> None:
    if event.tag not in _STANDARD_TAGS:
        fix = f"write {_ENV}" if event.tag.lower() == _ENV else "remove it, or put it in quotes"
        raise _Refusal(_line(event), f"the tag {shown(event.tag)} is not supported; {fix}")


def _plain_value(text: str) -> object:
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number: WrittenInt | WrittenFloat
    if match := _INT.fullmatch(text):
        number = WrittenInt(text, 0 if match[1] else 10)
    elif _FLOAT.fullmatch(text):
        number = WrittenFloat(text)
    else:
        return text
    number.text = text
    return number


def _merge(mapping: _Mapping) -> None:
    """`<<: *defaults` fills in the keys that the mapping lacks."""
    merged, line = mapping.pop(_MERGE_KEY), mapping.lines.pop(_MERGE_KEY)
    for defaults in merged if isinstance(merged, _List) else [merged]:
        if not isinstance(defaults, _Mapping):
            raise _Refusal(line, f"{_MERGE_KEY} takes a mapping, or a list of them, not {shown(defaults)}")
        for key, value in defaults.items():
            mapping.setdefault(key, value)
            mapping.lines.setdefault(key, defaults.lines[key])
