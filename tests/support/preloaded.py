"""What the fork server imports, so that its forks need not. Nothing here may start a thread or a Kafka client."""

import gc
import importlib
import pkgutil
from contextlib import suppress

from jinja2 import Environment, PackageLoader

import streamer
from streamer.cli.app import parser
from streamer.messages.formats import Format

# multiprocessing runs the imports of pytest's script again in each fork. Streamer imports the others late.
_OTHERS = ("pytest", "tests.support.forks", "confluent_kafka.admin", "rich.console", "rich.table", "croniter")
_NOT_FOR_COMMANDS = ("streamer.__main__", "streamer.integrations.")

gc.disable()
for module in pkgutil.walk_packages(streamer.__path__, "streamer."):
    if not module.name.startswith(_NOT_FOR_COMMANDS):
        importlib.import_module(module.name)
for name in _OTHERS:
    importlib.import_module(name)
parser()
for format in (each for each in gc.get_objects() if isinstance(each, Format)):
    for compiled in ("encode", "_decoder"):
        with suppress(NotImplementedError):  # A few formats are written in parts.
            getattr(format, compiled)
for pages in (each for each in gc.get_objects() if type(each) is Environment and type(each.loader) is PackageLoader):
    for name in pages.list_templates():
        pages.get_template(name)
gc.freeze()  # Or each fork would copy all this memory at its first full collection.
gc.enable()
