"""A command whose arguments are templates, in which an event's text never becomes a shell's code."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

from streamer.errors import InputError
from streamer.templates.jinja import Authored, RunLike, Template, as_text
from streamer.templates.shells import code_words, is_option

_INERT_IN_A_SHELL = re.compile(r"[\w.:+=@,/-]*")
_PAST_AN_OPTIONS_NAME = re.compile(r"[^{]*[=\s]")
# `${#name}` is common in commands, and comments are not.
_NO_COMMENTS = {"comment_start_string": "\0{", "comment_end_string": "}\0"}


class CommandTemplate:
    """Each argument is a template of its own, and stays one argument. Raises InputError for a wrong one."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._sources = arguments
        self._templates = {index: self._template(index) for index, text in enumerate(arguments) if "{" in text}
        for index in code_words(arguments, self._may_be_program):
            if index in self._templates:
                self._template(index, as_text)  # It refuses the tags that could not be checked.

    def render(self, run: RunLike) -> list[str]:
        """What is code is told from the rendered words, since a template may give the shell or its options too."""
        words = list(self._sources)
        for index, template in self._templates.items():
            words[index] = template.render(run)
        for index, program in sorted(code_words(words, self._may_be_program).items()):
            if index in self._templates:
                names_option = is_option(words[index]) and not _PAST_AN_OPTIONS_NAME.match(self._sources[index])
                words[index] = self._template(index, partial(_for_shell, program, names_option)).render(run)
        return words

    def _template(self, index: int, write: Callable[[object], str] | None = None) -> Template:
        return Template(self._sources[index], f"Argument {index} of the command", write, {}, **_NO_COMMENTS)

    def _may_be_program(self, index: int, name: str) -> bool:
        """A key that happens to be `fish` is no shell. An event that did choose the program would need no shell."""
        return index == 0 or re.search(rf"\b({re.escape(name)}|params)\b", self._sources[index].lower()) is not None


def _for_shell(program: str, names_option: bool, value: object) -> str:
    text = as_text(value)
    if isinstance(value, Authored | date) or (_INERT_IN_A_SHELL.fullmatch(text) and not names_option):
        return text
    danger = "an option" if _INERT_IN_A_SHELL.fullmatch(text) else "code"
    raise InputError(
        f"the shell might read {text!r:.80} as {danger}, since it follows {program}; "
        'use "$STREAMER_PARTITION_KEY", or pass the value after the script, as in sh -c SCRIPT sh VALUE, and use "$1"'
    )
