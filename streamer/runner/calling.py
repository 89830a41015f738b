"""Calling a user's function. As a script, this is the process of a Python job.

It reads the pickled run from standard input. Its arguments are `--function MODULE:FUNCTION` or `--file DEFINITIONS`,
and then the folders to import from.
"""

import inspect
import pickle
import pkgutil
import sys
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from types import ModuleType

from streamer.messages.outputs import Run


def call_to_the_end(function: Callable[[Run], object], run: Run) -> None:
    """The function may be `async`."""
    result = function(run)
    if inspect.isawaitable(result):
        import asyncio  # It is slow to import, and few jobs need it.

        asyncio.run(_awaited(result))


async def _awaited(result: Awaitable[object]) -> None:
    await result


def main(how: str, target: str, *folders: str) -> None:
    run: Run = pickle.load(sys.stdin.buffer)
    sys.argv[1:], sys.path[:0] = [], folders
    try:
        call_to_the_end(
            pkgutil.resolve_name(target) if how == "--function" else _job_in(Path(target), run.trigger), run
        )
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
