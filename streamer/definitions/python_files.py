"""Running a Python definitions file, to gather its triggers."""

from __future__ import annotations

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from streamer.definitions.assets import Asset
from streamer.definitions.files import read_source
from streamer.definitions.triggers import Trigger, collecting_triggers
from streamer.errors import DefinitionError, StreamerError
from streamer.redact import masked

MODULE_NAME = "__streamer_definitions__"


def run_python_file(path: Path) -> list[Trigger | Asset]:
    """Every trigger that the file makes or imports by name, and the assets that it binds to names."""
    module = ModuleType(MODULE_NAME)
    with _as_script(module, path.resolve().parent):
        return declared_by(module, path)


def declared_by(module: ModuleType, path: Path) -> list[Trigger | Asset]:
    """Runs the file as `module`."""
    source = read_source(path)
    module.__file__ = str(path)
    with collecting_triggers() as made:
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise DefinitionError(masked(_describe(error, path))) from None
    bound = [value for value in vars(module).values() if isinstance(value, Trigger | Asset)]
    return [*made, *bound]


@contextmanager
def _as_script(module: ModuleType, folder: Path) -> Iterator[None]:
    """Let the file import its neighbours, and forget them afterwards, so that the next load reads them anew."""
    known = set(sys.modules)
    sys.modules[MODULE_NAME] = module  # dataclasses look their module up
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        imported = set(sys.modules) - known
        neighbours = {name for name in imported if "." not in name and _lives_in(sys.modules[name], folder)}
        for name in imported:
            if name == MODULE_NAME or name.partition(".")[0] in neighbours - {"streamer"}:
                del sys.modules[name]
        if str(folder) in sys.path:
            sys.path.remove(str(folder))


def _lives_in(module: ModuleType, folder: Path) -> bool:
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return any(place and Path(place).parent == folder for place in places)


def _describe(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        return f"{error.filename}:{error.lineno}: this is not valid Python: {error.msg}"
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == str(path)]
    place = f"{path}:{lines[-1]}" if lines else str(path)
    if isinstance(error, StreamerError):
        return f"{place}: {error}"
    if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "airflow":
        return f"{place}: {error}; import these names from streamer instead"
    return f"{place}: {type(error).__name__}: {error}"
