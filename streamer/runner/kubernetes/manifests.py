"""The Job of an attempt, made from the pod template and the run."""

from __future__ import annotations

import copy
import hashlib
import math
import re
import secrets
from collections.abc import Sequence
from typing import Any

from streamer.definitions.jobs import KubernetesJob
from streamer.errors import InputError
from streamer.messages.outputs import Run
from streamer.publish import trial
from streamer.runner import result_files
from streamer.runner.commands import run_variables
from streamer.runner.jobs import Attempt
from streamer.templates.commands import CommandTemplate
from streamer.templates.shells import code_words

Manifest = dict[str, Any]

UNREAD_SECONDS = 30 * 24 * 3600  # A finished Job waits this long for a runner to read its result.
LONGEST_TTL = 2**31 - 1

_LONGEST_NAME = 63  # A Job's name is a label of its pods.
_EXPANDED = re.compile(r"\$\$|\$\(([\w.-]+)\)")


def job_name(prefix: str, run_id: str, attempt: int) -> str:
    """The digest tells apart the deployments, and the ids that read the same once they are made to fit."""
    digest = hashlib.sha256(f"{prefix}/{run_id}".encode(errors="replace")).hexdigest()[:10]
    ending = f"-{digest}-{attempt}"
    return _slug(run_id, _LONGEST_NAME - len(ending)) + ending


def containers_of(spec: Manifest) -> list[Manifest]:
    return [*spec.get("initContainers", ()), *spec["containers"]]


class JobTemplate:
    """Raises InputError for an argument that is a wrong template, or that the run cannot fill in safely."""

    def __init__(self, settings: KubernetesJob, prefix: str, *, is_tried: bool = False) -> None:
        self._template = dict(settings.template)
        self._prefix = prefix
        # Under `streamer try`, what a pod publishes itself must not reach Kafka.
        self._variables = {"STREAMER_PREFIX": prefix} | ({trial.VARIABLE: "/dev/null"} if is_tried else {})
        self._words = [_Words(container) for container in containers_of(self._template["spec"])]

    def name(self, run: Run, attempt: int) -> str:
        return job_name(self._prefix, run.run_id, attempt)

    def literal_variables(self) -> dict[str, str]:
        variables = (each for container in containers_of(self._template["spec"]) for each in container.get("env", ()))
        return {each["name"]: each["value"] for each in variables if "value" in each}

    def render(self, attempt: Attempt) -> Manifest:
        run, template = attempt.run, copy.deepcopy(self._template)
        pod, metadata = template["spec"], template["metadata"]
        pod["restartPolicy"] = "Never"
        # A Service named streamer-kafka would give variables that Streamer reads as Kafka settings.
        pod.setdefault("enableServiceLinks", False)
        if not pod.keys() & {"serviceAccountName", "serviceAccount"}:
            pod.setdefault("automountServiceAccountToken", False)
        for container, words in zip(containers_of(pod), self._words, strict=True):
            variables = run_variables(attempt) | self._variables
            if container is pod["containers"][0]:
                variables[result_files.VARIABLE] = container.setdefault(
                    "terminationMessagePath", "/dev/termination-log"
                )
            own = container.get("env", [])
            for variable in own:
                variables.pop(variable["name"], None)
            # They come first, since a variable can refer only to earlier ones.
            container["env"] = [{"name": name, "value": _escaped(value)} for name, value in variables.items()] + own
            container |= words.render(run)
        metadata["labels"] = {
            "streamer/prefix": _slug(self._prefix, _LONGEST_NAME),
            "streamer/trigger": _slug(run.trigger, _LONGEST_NAME),
            **metadata.get("labels", {}),
        }
        spec = {
            "template": template,
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": UNREAD_SECONDS,
            # Kubernetes keeps the time, so the limit holds while no runner does.
            **({"activeDeadlineSeconds": math.ceil(attempt.timeout)} if attempt.timeout else {}),
        }
        about = {
            "name": self.name(run, attempt.number),
            "labels": metadata["labels"],
            "annotations": {"streamer/run": run.run_id},
        }
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": about, "spec": spec}


class _Words:
    """A container's `command` and `args`. Kubernetes expands the `$(NAME)` that the author wrote, and no other."""

    def __init__(self, container: Manifest) -> None:
        self._command_length = len(container.get("command", ()))
        words = [*container.get("command", ()), *container.get("args", ())]
        # The image's entry point is not known, and one that takes -c may be a shell.
        may_follow_shell = not self._command_length and words and re.fullmatch("-[a-z]*c", words[0])
        self._entry_point = ["sh"] if may_follow_shell else []
        words = [*self._entry_point, *words]
        _refuse_the_run_as_code(words, container.get("env", ()))
        self._references: dict[str, str] = {}
        self._template = CommandTemplate([_EXPANDED.sub(self._set_aside, word) for word in words])

    def render(self, run: Run) -> dict[str, list[str]]:
        words = [_escaped(word) for word in self._template.render(run)[len(self._entry_point) :]]
        for stand_in, reference in self._references.items():
            words = [word.replace(_escaped(stand_in), reference) for word in words]
        parts = {"command": words[: self._command_length], "args": words[self._command_length :]}
        return {key: part for key, part in parts.items() if part}

    def _set_aside(self, found: re.Match[str]) -> str:
        if not found[1]:
            return "$"
        stand_in = f"$_{secrets.randbits(96)}_"  # No event can guess it.
        self._references[stand_in] = found[0]
        return stand_in


def _refuse_the_run_as_code(words: Sequence[str], variables: Sequence[Manifest]) -> None:
    """Kubernetes would paste an event's text into the script, past the guard that templates have."""
    derived: set[str] = set()

    def of_the_run(text: str) -> list[str]:
        return [name for name in _EXPANDED.findall(text) if name.startswith("STREAMER_") or name in derived]

    for variable in variables:
        if of_the_run(variable.get("value", "")):
            derived.add(variable["name"])
    for index, program in code_words(words, lambda index, name: True).items():
        if names := of_the_run(words[index]):
            raise InputError(
                f'Kubernetes would write $({names[0]}) into the code that {program} reads; use "${names[0]}".'
            )


def _escaped(text: str) -> str:
    return text.replace("$", "$$")


def _slug(text: str, longest: int) -> str:
    """A long one keeps its end too, which is a run's number."""
    slug = re.sub("[^a-z0-9]+", "-", text.lower())
    if len(slug) > longest:
        slug = f"{slug[: longest - 11]}-{slug[-10:]}"
    return slug.strip("-") or "run"
