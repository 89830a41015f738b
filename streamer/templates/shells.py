"""Which words of a command a shell may read as code, or as its options. In doubt, a word is one of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

_POSIX_SHELL = re.compile(r"(sh|r?bash|d?ash|hush|(pd|[lmor])?ksh|r?zsh|yash|posh)(-?\d[\d.]*)?(-static)?")
# These have no positional parameters to rely on, or join their arguments into a script.
_ALL_CODE = ("csh", "tcsh", "pwsh", "powershell", "xonsh", "elvish", "ssh", "runuser")
# So do these, whose names are also everyday arguments.
_ALL_CODE_AS_PROGRAMS = ("su", "sg", "watch", "parallel", "script", "cmd", "nu")
_WRAPPERS = ("env", "timeout", "sudo", "doas", "nice", "ionice", "nohup", "setsid", "stdbuf", "time", "flock", "xargs")
_OPTIONS_FOR_CODE = {"env": r"-[a-zA-Z0]*S.*|--s[a-z-]*(=.*)?", "sudo": r"-[a-zA-Z]*[si][a-zA-Z]*|--(sh|lo)[a-z]*"}
_LONG_FLAGS = re.compile(r"--(login|posix|verbose|restricted|private|no[a-z-]*)")


def code_words(words: Sequence[str], may_be_program: Callable[[int, str], bool]) -> dict[int, str]:
    """By index, with the program that reads each. `may_be_program` is given a word's index and its file name.

    A shell counts wherever it stands, since any program may be a wrapper that starts the rest of its arguments.
    """
    found: dict[int, str] = {}
    script_names = set()
    for index, word in enumerate(words):
        name, rest = _program(word), words[index + 1 :]
        if index in script_names:
            continue
        starts = index == 0 or _program(words[0]) in _WRAPPERS
        read = range(0)
        if _POSIX_SHELL.fullmatch(name):
            read = range(count := _up_to_the_script(rest))
            if _names_the_script(rest, count):
                script_names.add(index + count + 1)
        elif name == "fish":
            read = range(_up_to_the_script_of_fish(rest))
        elif name in _ALL_CODE or (starts and name in _ALL_CODE_AS_PROGRAMS):
            read = range(len(rest))
        elif name in _OPTIONS_FOR_CODE:
            asking = (at for at in _own_options(rest) if re.fullmatch(_OPTIONS_FOR_CODE[name], rest[at], re.DOTALL))
            read = range(next(asking, len(rest)), len(rest))
        elif name == "flock":
            asking = (at for at, each in enumerate(rest) if each in ("-c", "--command"))
            read = range(next(asking, len(rest)), len(rest))
        if read and may_be_program(index, name):
            found |= {index + 1 + at: name for at in read}
    return found


def is_option(word: str) -> bool:
    return word.startswith(("-", "+"))


def _program(word: str) -> str:
    return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe")


def _up_to_the_script(words: Sequence[str]) -> int:
    """How many words are the options and the script, or its file. Counting an option's value too often is safe."""
    values = 0
    for count, word in enumerate(words, 1):
        if is_option(word):
            values += _values_of(word)
        elif values:
            values -= 1
        else:
            return count
    return len(words)


def _values_of(option: str) -> int:
    """How many of the next words it may take, in any shell: `-o NAME`, bash's `-O`, ksh's `-R` and mksh's `-T`."""
    if option in ("-", "--") or _LONG_FLAGS.fullmatch(option):
        return 0
    if option.startswith("--") or option in ("-rcfile", "-init-file"):
        return 1
    return sum(letter in "oORT" for letter in option)


def _names_the_script(words: Sequence[str], count: int) -> bool:
    """Whether the word after the script is only its `$0`, as the second `sh` is in `sh -c SCRIPT sh VALUE`."""
    if not any(re.fullmatch("-[a-zA-Z]*c[a-zA-Z]*", word) for word in words[:count]):
        return False
    if any("$" in word for word in words[: count - 1]):  # What was counted as an option's value may be the script.
        return False
    may_start_it = re.search(r"\$\{?0", words[count - 1]) and any(map(is_option, words[count + 1 : count + 2]))
    return not may_start_it


def _up_to_the_script_of_fish(words: Sequence[str]) -> int:
    """Its script is the value of `-c`, and more options may follow that, up to `--` or another word."""
    takes_value = has_script = False
    for count, word in enumerate(words, 1):
        if word == "--" and not takes_value:
            return min(len(words), count if has_script else count + 1)
        if not (takes_value or word.startswith("-")):
            return count
        has_script = has_script or (not takes_value and word in ("-c", "--command"))
        takes_value = word.startswith("-") and not _LONG_FLAGS.fullmatch(word)
    return len(words)


def _own_options(words: Sequence[str]) -> Iterator[int]:
    """The indexes before the program that a wrapper starts."""
    for index, (before, word) in enumerate(pairwise(["", *words])):
        if not (word.startswith("-") or before.startswith("-") or "=" in word):
            return
        yield index
