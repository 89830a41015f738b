"""What a runner does for a trigger's runs. It is never stored: a runner takes code only from its own files.

A kind of job is a field of `Job` that `KINDS` names, and the module of that name in `streamer.runner.kinds`.
Errors quote no value that may be a secret.
"""

from __future__ import annotations

import inspect
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamer import limits
from streamer.definitions import forms
from streamer.definitions.problems import Invalid, Problems, inside
from streamer.definitions.settings import REQUIRED, Form, Schema, setting, settings_of
from streamer.definitions.timelines import Timeline
from streamer.definitions.values import read_duration, read_list, read_mapping, read_text, shown

KINDS = ("command", "webhook", "python", "dbt", "airflow", "kubernetes")

_FUNCTION = r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*"
_NAMESPACE = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_WORD_SCHEMA = {"type": ["string", "number", "boolean"]}


def _read_word(value: object, what: str) -> str:
    """An argument or a variable's value: a process gets text, whatever YAML or Python took it for."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, os.PathLike) or type(value) in (int, float):
        value = str(value)
    return "" if value == "" else read_text(value, what)


def _read_command(value: object, what: str) -> tuple[str, ...]:
    if isinstance(value, str) and " " in value:
        raise Invalid(f"no shell reads the {what}, so write it as a list: [python, job.py], or [sh, -c, SCRIPT]")
    words = [value] if isinstance(value, str | os.PathLike) else read_list(value, what)
    arguments = tuple(_read_word(word, f"argument {index} of the {what}") for index, word in enumerate(words))
    if not arguments or not arguments[0]:
        raise Invalid(f"the {what} is empty")
    return arguments


def _read_dbt(value: object, what: str) -> tuple[str, ...]:
    if isinstance(value, str) and " " in value:
        raise Invalid("no shell reads dbt's arguments, so write them as a list: [build, --select, orders]")
    arguments = _read_command(value, f"{what} job")
    if arguments[0] == "dbt":
        raise Invalid("a dbt job has only dbt's arguments, as in [build]; leave the word dbt out")
    return arguments


def _read_words_by_name(value: object, what: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise Invalid(f"{what} must be a mapping such as {{NAME: value}}")
    words = {}
    for name, word in value.items():
        with inside(name):
            if "=" in read_text(name, f"a name in {what}"):
                raise Invalid(f"a name in {what} holds =; write {{NAME: value}}")
            words[name] = _read_word(word, f"{shown(name)} in {what}")
    return words


def _read_url(value: object, what: str) -> str:
    if not isinstance(value, str) or not re.match(r"https?://[^/\s]", value, re.IGNORECASE):
        raise Invalid(f"{what} must be a URL such as https://host/path")
    return value


def _read_function(value: object, what: str) -> str | Callable[..., object]:
    if inspect.isgeneratorfunction(value) or inspect.isasyncgenfunction(value):
        raise Invalid("a job cannot be a generator: calling one does none of its work")
    if callable(value) or (isinstance(value, str) and re.fullmatch(_FUNCTION, value)):
        return value
    raise Invalid(f"{what} must name a function as module:function, not {shown(value)}")


WORDS_BY_NAME = Form(_read_words_by_name, {"type": "object", "additionalProperties": _WORD_SCHEMA})
URL = Form(_read_url, {"type": "string"})


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    url: str = setting(URL, "Where each run is posted, as JSON.", REQUIRED)
    headers: Mapping[str, str] = setting(WORDS_BY_NAME, "Sent with each request.", {})


def _read_endpoint(value: object, what: str) -> Endpoint:
    written = value if isinstance(value, Mapping) else {"url": _read_url(value, what)}
    return Endpoint(**settings_of(Endpoint).read_mapping(written, what))


def _read_airflow_url(value: object, what: str) -> str:
    url = _read_url(value, what)
    if not re.fullmatch(r"[^@?#\s]+", url):
        raise Invalid(f"{what} must be like https://host:8080, with no user or query; credentials come from variables")
    return url


@dataclass(frozen=True, kw_only=True)
class AirflowDag:
    url: str = setting(Form(_read_airflow_url, URL.schema), "The address of Airflow's API server.", REQUIRED)
    dag_id: str = setting(forms.text(limits.KEY_LENGTH), "The DAG to start.", REQUIRED)
    publish_events: bool = setting(forms.FLAG, "Publish the asset events of its tasks, other than `outlets`.", False)


def _read_plain(value: object) -> Any:
    """A copy that holds only what JSON can."""
    if isinstance(value, Mapping):
        copy = {}
        for key, each in value.items():
            with inside(key):
                copy[read_text(key, "a key in the template")] = _read_plain(each)
        return {key: each for key, each in copy.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_read_plain(each) for each in value]
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise Invalid(f"a pod template holds mappings, lists, text and numbers, not {shown(value)}")


def _read_container(value: object) -> None:
    """Makes text of its words and variables. The API server checks what Streamer does not read."""
    read_mapping(value, "a container", None, ("name", "image"))
    assert isinstance(value, dict)
    value["name"] = read_text(value["name"], "a container's name")
    for key in value.keys() & {"command", "args"}:
        with inside(key):
            value[key] = [_read_word(word, f"a word of {key}") for word in read_list(value[key], key)]
    for index, variable in enumerate(read_list(value.get("env", []), "a container's env")):
        with inside("env", index):
            variable["name"] = read_text(read_mapping(variable, "a variable", None, ("name",))["name"], "its name")
            if "value" in variable:
                variable["value"] = _read_word(variable["value"], f"the value of {shown(variable['name'])}")


def _read_pod_template(value: object, what: str) -> dict[str, Any]:
    template: dict[str, Any] = _read_plain(read_mapping(value, f"the pod {what}", ("metadata", "spec"), ("spec",)))
    with inside("metadata"):
        metadata = read_mapping(template.setdefault("metadata", {}), "its metadata", ("labels", "annotations"))
        for key, words in metadata.items():
            with inside(key):
                template["metadata"][key] = _read_words_by_name(words, key)
    with inside("spec"):
        spec = read_mapping(template["spec"], "the pod's spec", None, ("containers",))
        if spec.get("restartPolicy", "Never") != "Never":
            raise Invalid("restartPolicy must be Never; the job's `retries` tries again", "restartPolicy")
        if not spec["containers"]:
            raise Invalid("the pod needs a container", "containers")
        for key in ("initContainers", "containers"):
            with inside(key):
                for index, container in enumerate(read_list(spec.get(key, []), key)):
                    with inside(index):
                        _read_container(container)
    return template


def _read_namespace(value: object, what: str) -> str:
    if not re.fullmatch(_NAMESPACE, name := read_text(value, what)):
        raise Invalid(f"{what} must be up to 63 small letters, digits and hyphens, not {shown(name)}")
    return name


_POD_TEMPLATE_SCHEMA = {
    "type": "object",
    "properties": {"metadata": {"type": "object"}, "spec": {"type": "object", "required": ["containers"]}},
    "required": ["spec"],
    "additionalProperties": False,
}


@dataclass(frozen=True, kw_only=True)
class KubernetesJob:
    """Durations are microseconds."""

    template: Mapping[str, Any] = setting(
        Form(_read_pod_template, _POD_TEMPLATE_SCHEMA), "The pod's metadata and spec, as in a Job.", REQUIRED
    )
    namespace: str | None = setting(
        Form(_read_namespace, {"type": "string", "pattern": f"^{_NAMESPACE}$"}), "The runner's own by default."
    )
    context: str | None = setting(forms.text(), "A context of the runner's kubeconfig. The current one by default.")
    start_timeout: int = setting(
        forms.DURATION, "How long trouble that may pass can keep the pod from starting.", "10m"
    )
    keep_for: int = setting(forms.DURATION, "How long a finished Job is kept once a runner has read its result.", "1d")


_KUBERNETES = Form(
    lambda value, what: KubernetesJob(**settings_of(KubernetesJob).read_mapping(value, what)),
    settings_of(KubernetesJob).schema(),
)
_AIRFLOW = Form(
    lambda value, what: AirflowDag(**settings_of(AirflowDag).read_mapping(value, what)),
    settings_of(AirflowDag).schema(),
)
_COMMAND = Form(_read_command, {"anyOf": [{"type": "string"}, forms.list_schema(_WORD_SCHEMA)]})
_ENDPOINT = Form(_read_endpoint, {"anyOf": [URL.schema, settings_of(Endpoint).schema()]})
_PYTHON = Form(_read_function, {"type": "string", "pattern": "^[^:]+:[^:]+$"})


@dataclass(frozen=True, kw_only=True)
class Job:
    """Durations are microseconds."""

    file: Path | None
    """The definitions file that has it, if a file does."""
    timeline: Timeline | None = None
    """That of its trigger's partitions."""

    command: tuple[str, ...] | None = setting(_COMMAND, "A program and its arguments, each a template. No shell.")
    webhook: Endpoint | None = setting(_ENDPOINT, "A URL to post each run to.")
    python: str | Callable[..., object] | None = setting(_PYTHON, "A function that takes the run: module:function.")
    airflow: AirflowDag | None = setting(_AIRFLOW, "A DAG to start through Airflow's REST API.")
    dbt: tuple[str, ...] | None = setting(Form(_read_dbt, _COMMAND.schema), "dbt's arguments, each a template.")
    kubernetes: KubernetesJob | None = setting(_KUBERNETES, "A Kubernetes Job, from a pod template.")

    retries: int = setting(forms.whole_number(0), "Further attempts after a failure.", 0)
    retry_delay: int = setting(
        Form(read_duration, forms.DURATION.schema), "The wait before the first retry. It doubles up to 10m.", "10s"
    )
    timeout: int | None = setting(forms.DURATION, "The limit for one attempt. A webhook's default is 60s.")
    concurrency: int = setting(forms.whole_number(1, limits.RUNNER_SLOTS), "Runs at once, in each runner.", 1)
    env: Mapping[str, str] = setting(WORDS_BY_NAME, "Variables, on top of the runner's own.", {})
    cwd: str | None = setting(Form(_read_word, {"type": "string"}), "Where it runs, from this file's folder.")
    logs: bool = setting(forms.FLAG, "Whether the end of its output is sent with the run's status.", True)

    kind: str = field(init=False)

    def __post_init__(self) -> None:
        kinds = [kind for kind in KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            found = f"; it has {' and '.join(kinds)}" if kinds else ""
            raise Invalid(f"a job needs exactly one of {', '.join(KINDS)}{found}")
        # Passing `env` on would put what may be a secret in the Job's spec, where others can read it.
        if self.kubernetes and self.env:
            raise Invalid("a pod's variables go in its container's env, with secretKeyRef for a secret", "env")
        if self.kubernetes and self.cwd:
            raise Invalid("a pod's folder is its container's workingDir", "cwd")
        object.__setattr__(self, "kind", kinds[0])

    @property
    def home(self) -> Path:
        return self.file.parent if self.file else Path.cwd()

    @property
    def folder(self) -> Path:
        """Where it runs."""
        return self.home / Path(self.cwd or ".").expanduser()


def read_job(settings: object, file: Path | None, timeline: Timeline | None = None) -> Job | None:
    """From the settings of a trigger."""
    written: Any = settings.get("job") if isinstance(settings, Mapping) else None
    if written is None:
        return None
    with inside("job"):
        if callable(written):
            written = {"python": written}
        elif not isinstance(written, Mapping):
            raise Invalid("job must look like {command: [./job.sh]}, {webhook: URL} or {python: module:function}")
        with Problems() as problems:
            values = settings_of(Job).read(
                read_mapping(written, "the job", settings_of(Job).keys, (), problems), problems
            )
        return Job(file=file and file.absolute(), timeline=timeline, **values)


def job_schema() -> Schema:
    return settings_of(Job).schema() | {
        "description": "What `streamer run` does for each run. It is never stored.",
        "oneOf": [{"required": [kind]} for kind in KINDS],
    }
