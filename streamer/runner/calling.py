"""Calling a user's function. As a script, this is the process of a Python job.

It reads the pickled run from standard input. Its arguments are `--function MODULE:FUNCTION` or `--file DEFINITIONS`,
and then the folders to import from.
"""

import inspect
import os
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import ModuleType

from streamer.errors import InputError
from streamer.messages.outputs import Run
from streamer.messages.results import returned_results
from streamer.runner import result_files


def call_to_the_end(function: Callable[[Run], object], run: Run) -> object:
    """The function may be `async`."""
    value = function(run)
    if inspect.isawaitable(value):
        import asyncio  # It is slow to import, and few jobs need it.

        return asyncio.run(_awaited(value))
    return value


async def _awaited(value: Awaitable[object]) -> object:
    return await value


def main(how: str, target: str, *folders: str) -> None:
    run: Run = pickle.load(sys.stdin.buffer)
    sys.argv[1:], sys.path[:0] = [], folders
    result_file = Path(os.environ[result_files.VARIABLE])
    try:
        function = pkgutil.resolve_name(target) if how == "--function" else _job_in(Path(target), run.trigger)
        value = call_to_the_end(function, run)
        try:
            result_files.write_results(result_file, returned_results(value))
        except InputError as error:
            result_files.write_refusal(result_file, error)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)


def _job_in(file: Path, name: str) -> Callable[[Run], object]:
    from streamer.definitions.jobs import read_job
    from streamer.definitions.python_files import MODULE_NAME, declared_by

    sys.modules[MODULE_NAME] = module = ModuleType(MODULE_NAME)
    for trigger in declared_by(module, file):
        job = read_job(getattr(trigger, "settings", None), file) if trigger.name == name else None
        if job and callable(job.python):
            return job.python
    sys.exit(f"{file} no longer has a function for {name}; restart the runner.")


if __name__ == "__main__":
    main(*sys.argv[1:])
