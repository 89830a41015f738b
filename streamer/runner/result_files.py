"""The file `$STREAMER_RESULT`, through which a job's process gives its results."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from streamer import limits
from streamer.errors import InputError
from streamer.messages.results import CheckedResult, result_from_fields
from streamer.text import decode_text

VARIABLE = "STREAMER_RESULT"

_NAME = f"${VARIABLE}"
_REFUSAL = "\x15"  # It starts no JSON, so what follows can be the reason why a function's value is no result.
_VALUE_START = re.compile(r"[^\s\ufeff]")  # A file that was appended to may have a BOM for each time.


@contextmanager
def new_result_file() -> Iterator[Path]:
    """It is empty, and only this user can read it."""
    descriptor, name = tempfile.mkstemp(prefix="streamer-result-", suffix=".jsonl")
    os.close(descriptor)
    try:
        yield Path(name)
    finally:
        with suppress(OSError):
            Path(name).unlink()


def write_results(path: Path, results: Iterable[CheckedResult]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(f"\n{json.dumps(result._asdict(), ensure_ascii=False)}" for result in results)


def write_refusal(path: Path, cause: InputError) -> None:
    path.write_text(f"{_REFUSAL}{cause}", "utf-8", "backslashreplace")


def read_results(path: Path) -> list[CheckedResult]:
    """A job that removed the file has given none."""
    try:
        if not path.stat().st_size:
            return []
        with path.open("rb") as file:
            data = file.read(limits.RESULT_BYTES + 1)
    except FileNotFoundError:
        return []
    except OSError as error:
        raise InputError(f"{_NAME} cannot be read: {error.strerror}") from None
    return parse_results(data)


def parse_results(data: bytes) -> list[CheckedResult]:
    """Reads JSON Lines, and also what `jq` and `json.dump` write: objects over several lines, or a list of them."""
    if len(data) > limits.RESULT_BYTES:
        raise InputError(f"{_NAME} is larger than the limit of {limits.RESULT_BYTES // limits.KIB**2} MiB")
    text = decode_text(data, _NAME).replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith(_REFUSAL):
        raise InputError(text.removeprefix(_REFUSAL))
    results, start = [], 0
    while found := _VALUE_START.search(text, start):
        try:
            value, start = json.JSONDecoder().raw_decode(text, found.start())
            for fields in value if isinstance(value, list) else [value]:
                if not isinstance(fields, dict):
                    raise InputError(f"a result must be a JSON object, not {json.dumps(fields):.80}")
                results.append(result_from_fields(fields))
        except json.JSONDecodeError as error:
            raise InputError(f"{_NAME}, line {error.lineno}, column {error.colno}, is not JSON: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, found.start()) + 1
            raise InputError(f"{_NAME}, line {line}: {error}") from None
    return results
