"""Definitions as a YAML file that people will go on to edit."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from streamer.definitions.yaml_files import plain_value

_LONGEST_INLINE_LIST = 90
_WIDTH = 1_000_000  # A folded condition is hard to read, and to search for.


def as_yaml(document: Mapping[str, Any], comments: Iterable[str] = ()) -> str:
    """`document` holds only what JSON can, and keeps its order. The comments stand above it."""
    lines = (line for comment in comments for line in comment.splitlines())
    printable = ("".join(each if each.isprintable() else " " for each in line) for line in lines)
    head = "".join(f"# {line}".rstrip() + "\n" for line in printable)
    return head + yaml.dump(document, Dumper=_Dumper, width=_WIDTH, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """A list is indented under its key."""
        super().increase_indent(flow, indentless=False)

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, Mapping):
            return self.represent_dict(dict(data))
        if isinstance(data, list | tuple):
            is_flat = not any(isinstance(each, Mapping | list | tuple) for each in data)
            is_inline = is_flat and len(str(list(data))) <= _LONGEST_INLINE_LIST
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_inline)
        if isinstance(data, str):
            # PyYAML quotes what YAML 1.1 would not take for text, but 1e3 is a number only in 1.2.
            style = '"' if not data.isprintable() else None if isinstance(plain_value(data), str) else "'"
            return self.represent_scalar("tag:yaml.org,2002:str", data, style)
        return super().represent_data(data)
