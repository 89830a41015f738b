"""Each attempt has a process of its own, so that it can be ended, and has its own variables, folder and output."""

import os
import pickle
import sys
from importlib.machinery import PathFinder

from streamer.definitions.jobs import Job
from streamer.errors import InputError
from streamer.runner import calling
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Attempt, Work


def build(job: Job, launcher: Launcher) -> Work:
    folders = [str(job.folder), str(job.home)]
    if isinstance(job.python, str):
        _check_module(job.python, [*folders, *launcher.environment.get("PYTHONPATH", "").split(os.pathsep)])
        target = ["--function", job.python]
    else:
        target = ["--file", str(job.file)]

    def call(attempt: Attempt) -> None:
        arguments = [sys.executable, "-P", "-m", calling.__name__, *target, *folders]
        launcher.run(arguments, attempt, "the function", pickle.dumps(attempt.run))

    return call


def _check_module(function: str, folders: list[str]) -> None:
    """Looks for the module without importing it, which may be slow or need the job's variables."""
    package = function.partition(":")[0].partition(".")[0]
    finders = (finder for finder in sys.meta_path if finder is not PathFinder)
    if not PathFinder.find_spec(package, [*folders, *sys.path]) and not any(
        finder.find_spec(package, None) for finder in finders
    ):
        raise InputError(f"The module {package} is neither in {folders[0]} nor installed.")
