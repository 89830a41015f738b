"""Everything that users may rely on by name, one thing a line. `python -m tests.formats.surface` updates the list."""

import enum
import importlib
import inspect
import re
from pathlib import Path
from types import SimpleNamespace

import typer

import streamer
from streamer.cli.app import build
from streamer.definitions.json_schema import definitions_schema
from streamer.engine.router import Router
from streamer.kafka.names import Names
from streamer.runner import commands
from streamer.web.access import Access
from streamer.web.app import build_app
from streamer.worker.gauges import router_gauges
from streamer.worker.metrics import Metrics

LIST = Path(__file__).with_name("surface.txt")
_MODULES = ("", ".testing", ".integrations.dbt", ".integrations.openlineage", ".integrations.spark")
# The other classes' members serve the engine; users only construct those.
_USED_BY_MEMBER = ("Asset", "Event", "Notice", "Publisher", "Run", "Runner", "Steering", "Trigger")
_INTERNAL = {
    ("Publisher", "over"),
    ("Steering", "over"),
    ("Steering", "through"),
    ("Trigger", "assets"),
}  # Two take a private connection; the other is for the loader.


def _calls(name, function):
    """Keyword-only parameters have a line each, since their order is no promise and a release may add more."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # An exception
        return [name]
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    keywords = [each for each in parameters if each.kind is each.KEYWORD_ONLY]
    others = inspect.Signature([each for each in parameters if each not in keywords])
    lines = [f"{name}{others}", *(f"{name}(*, {each})" for each in keywords)]
    return [re.sub(" at 0x[0-9a-f]+", "", line) for line in lines]


def _python():
    for module in (importlib.import_module(f"streamer{suffix}") for suffix in _MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            yield from _calls(f"python {module.__name__}.{name}", value)
            for member, attribute in vars(value).items():
                if isinstance(attribute, enum.EnumMeta):
                    yield from (f"python {module.__name__}.{name}.{member}.{each.name}" for each in attribute)
                elif name in _USED_BY_MEMBER and not member.startswith("_") and (name, member) not in _INTERNAL:
                    path = f"python {module.__name__}.{name}.{member}"
                    yield from _calls(path, attribute) if callable(attribute) else [path]


def _commands(command, path):
    positional = [each.name for each in command.params if each.param_type_name == "argument"]
    yield " ".join(["command", path, *map(str.upper, positional)])
    for option in (each for each in command.params if each.param_type_name == "option" and not each.hidden):
        yield from (f"command {path} {flag}" for flag in (*option.opts, *option.secondary_opts))
    for name, child in getattr(command, "commands", {}).items():
        yield from _commands(child, f"{path} {name}")


def _routes():
    description = build_app(
        SimpleNamespace(), SimpleNamespace(), SimpleNamespace(), Access("127.0.0.1", None)
    ).openapi()
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            yield f"http {method.upper()} {path}"
            queries = [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"]
            yield from (f"http {method.upper()} {path} ?{name}" for name in queries)
    for model, schema in description["components"]["schemas"].items():
        yield from (f"http field {model}.{name}" for name in schema.get("properties", ()))


def definition_keys(path, schema):
    """Each key and each fixed word of a JSON Schema."""
    if not isinstance(schema, dict):
        return
    properties = dict(schema.get("properties", {}))
    if "const" in properties.get("kind", ()):
        path = f"{path}={properties.pop('kind')['const']}"
        yield path
    yield from (f"{path}={word}" for word in schema.get("enum", ()) if isinstance(word, str))
    for name, child in properties.items():
        yield f"{path}.{name}"
        if name != "weekdays":
            yield from definition_keys(f"{path}.{name}", child)
    for child in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("additionalProperties")):
        yield from definition_keys(path, child)


def _definitions():
    schema = definitions_schema()
    for name, part in {"file": schema, **schema["$defs"]}.items():
        yield from (f"definition {line}" for line in definition_keys(name, part))


def _metrics():
    router = Router(shards=1)
    for family in (*Metrics().registry.collect(), *router_gauges(router, clock=1)):
        if family.name.startswith("streamer_"):
            yield f"metric {family.name} {family.type}"


def _variables():
    yield from (f"variable STREAMER_{name.upper()}" for name in commands._VARIABLES)
    for path in Path(streamer.__file__).parent.rglob("*.py"):
        yield from (f"variable {name}" for name in re.findall(r"\bSTREAMER_[A-Z][A-Z_]*", path.read_text("utf-8")))


def surface():
    names = (f"kafka {name}" for name in vars(Names("PREFIX")).values() if name != "PREFIX")
    usage = _commands(typer.main.get_command(build()), "streamer")
    return sorted({*_python(), *usage, *_routes(), *_definitions(), *_metrics(), *_variables(), *names})


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
