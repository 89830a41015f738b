"""YAML as plain values that know their lines.

The values are built from libyaml's events, with no recursion, so that depth and aliases are measured before they cost
anything. They follow YAML 1.2, in which `no` is text. Keys are always text as typed, and dates stay text.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml
from yaml.reader import ReaderError

from streamer import limits
from streamer.definitions.files import SIZE_LIMIT
from streamer.definitions.problems import MOST_PROBLEMS
from streamer.definitions.values import WrittenFloat, WrittenInt, shown
from streamer.errors import DefinitionError
from streamer.redact import hide, masked

_DEEPEST = 100  # room for the deepest mapper or params
_TOO_DEEP = f"this is nested more than {_DEEPEST} levels deep, which is the limit"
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
# JSON writes an emoji as two escapes, which libyaml refuses. So their backslashes pass through it as a non-character.
_SURROGATE = "u([dD][89a-fA-F][0-9a-fA-F]{2})"
_ESCAPES = re.compile(rf"\\(?:\\|{_SURROGATE})")
_STAND_IN = "\ufdd0"
_HIDDEN_ESCAPE = re.compile(_STAND_IN + _SURROGATE)
# libyaml ends an anchor at these characters, and would take the rest of its name for the value.
_CUT_ANCHOR = re.compile(r"(?:!\S*\s+)?&[\w-]++[:?%@`]")
_ANCHOR_NAMES = "an anchor's name may hold only A-Z, a-z, 0-9, - and _; rename it, or put the text in quotes"
_VALUE_START = r"(?:^\s*-\s+|:\s+|[\[,]\s*)"
_STRAY_MARK = re.compile("[\x85\u2028\u2029\ufeff]")
_STRAY_SPACE = re.compile(r"(?:^ *-?|:)\xa0", re.MULTILINE)
_HINTS = (
    (re.compile(r"\t"), "YAML does not take a tab here; use spaces"),
    (re.compile(_VALUE_START + r"(?:@|\*[\s/,])"), 'put a cron that starts with * or @ in quotes: "*/5 * * * *"'),
    (re.compile(_VALUE_START + "%"), 'put a format that starts with % in quotes: "%Y-%m-%d"'),
    (
        re.compile(_VALUE_START + r"""(?:'[^']*'|"[^"]*")\s*[&|]"""),
        """put a condition that starts with a quote in the other kind of quotes: "'R&D spend' & sales\"""",
    ),
    (re.compile(r":[,\]}?]|(?:^[\s-]*|[\[{,]\s*|:\s+):"), "put text that starts or ends with a colon in quotes"),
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
        document = _parse(text.removeprefix("\ufeff"), needs_jobs)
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


def _parse(text: str, needs_jobs: bool) -> _Node:
    try:
        return _Builder(text, needs_jobs).build(_events(text))
    except ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        cause = f"the control character U+{error.character:04X} cannot appear in YAML; remove it"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"this is not valid YAML: {_syntax_cause(error, text, line)}"
    raise _Refusal(line, cause)


def _events(text: str) -> Iterator[Any]:
    readable = _ESCAPES.sub(lambda escape: f"{_STAND_IN}u{escape[1]}" if escape[1] else escape[0], text)
    events = iter(yaml.CBaseLoader(readable).get_event, None)
    if _STRAY_MARK.search(text):
        events = _without_stray_marks(events, text)
    return events if readable == text else map(_with_escapes, events)


def _without_stray_marks(events: Iterator[Any], text: str) -> Iterator[Any]:
    """Outside a value, libyaml would take one for the end of a line, or drop it, where an editor shows nothing."""
    start = 0
    for event in events:
        if isinstance(event, yaml.ScalarEvent | yaml.StreamEndEvent):
            if mark := _STRAY_MARK.search(text, start, event.start_mark.index):  # type: ignore[union-attr]
                raise _stray(mark)
            start = event.end_mark.index  # type: ignore[union-attr]
        yield event


def _stray(mark: re.Match[str]) -> _Refusal:
    line = mark.string.count("\n", 0, mark.start()) + 1
    return _Refusal(line, f"this line has the invisible character U+{ord(mark[0]):04X}; remove it")


def _with_escapes(event: Any) -> Any:
    """Only between double quotes does a backslash start an escape."""
    if isinstance(event, yaml.ScalarEvent) and event.style == '"':
        halves = _HIDDEN_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), event.value)
        event.value = halves.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    elif isinstance(event, yaml.ScalarEvent):
        event.value = _HIDDEN_ESCAPE.sub(r"\\u\1", event.value)
    return event


def _syntax_cause(error: Any, text: str, line: int) -> str:
    culprit = "".join(re.split(r"\r\n?|\n", text, maxsplit=line)[line - 1 : line])[:1_000]
    if mark := _STRAY_MARK.search(text, max(0, error.problem_mark.index - 200), error.problem_mark.index + 1):
        raise _stray(mark)
    if error.problem == "exceeded maximum nesting depth":
        raise _Refusal(line, _TOO_DEEP)
    if stray := _STRAY_SPACE.search(text):
        number = text.count("\n", 0, stray.end()) + 1
        return f"line {number} has a no-break space where a plain space belongs; replace it"
    for pattern, hint in _HINTS:
        if pattern.search(culprit):
            return hint
    if error.context in ("while scanning an anchor", "while scanning an alias") or _CUT_ANCHOR.search(culprit):
        return _ANCHOR_NAMES
    if error.context == "while scanning a directive" or error.problem == "found incompatible YAML document":
        return "this directive is not known; remove the line"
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
    def __init__(self, text: str, needs_jobs: bool) -> None:
        self._text = text
        self._needs_jobs = needs_jobs
        self._room = limits.DEFINITIONS_BYTES - len(text.encode())
        self._aliased = 0
        self._anchors: dict[str, _Node] = {}
        self._from_variables: set[str] = set()
        self._open: list[_Open] = []
        self._document = _Node(None, 0, 0)

    def build(self, stream: Iterable[Any]) -> _Node:
        for event in stream:
            match type(event):
                case yaml.ScalarEvent:
                    self._add(event, self._scalar(event), event.anchor)
                case yaml.MappingStartEvent:
                    self._start(event, _Mapping())
                case yaml.SequenceStartEvent:
                    self._start(event, _List())
                case yaml.MappingEndEvent | yaml.SequenceEndEvent:
                    closed = self._open.pop()
                    self._add(closed.start, self._end(closed, event), closed.start.anchor)
                case yaml.AliasEvent:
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
        if is_key and not (text or event.style):
            raise _Refusal(_line(event), "a key is missing here; put text that starts with : or ? in quotes")
        return _Node(text if is_key or event.style or event.tag else plain_value(text), 0, len(text))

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
        return _Node(plain_value(text) if is_typed and text else text, 0, len(text))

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
            raise _Refusal(_line(event), _TOO_DEEP)

    def _add(self, event: Any, node: _Node, anchor: str | None) -> None:
        if anchor is not None:
            if _CUT_ANCHOR.match(self._text, event.start_mark.index):
                raise _Refusal(_line(event), _ANCHOR_NAMES)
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


def plain_value(text: str) -> object:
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
