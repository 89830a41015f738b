"""What the status and events of a Job and its pod mean: why it has not started, or how it ended.

Kubernetes tells trouble that will pass from trouble that will not only in words, so these rules read its messages.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamer import times
from streamer.runner.jobs import InvalidResult, JobFailed, TimedOut
from streamer.runner.kubernetes.manifests import Manifest, containers_of

# The kubelet cuts a termination message to the first of these, and shares the second among a pod's containers.
_MESSAGE_BYTES, _POD_MESSAGE_BYTES = 4096, 12 * 1024

_STARTING = ("ContainerCreating", "PodInitializing")
_MAY_PASS = re.compile(
    r"time(d )?out|deadline|too ?many ?requests|rate limit|QPS|connection (refused|reset)|unavailable|\bEOF\b"
    r"|\b50[0-4] |failed to sync|failed calling webhook|status unknown for quota"
    r"|exceeded quota.* used: \S*=[1-9]",  # Others use the quota, and will give it back.
    re.IGNORECASE,
)
_NODES_ARE_BUSY = re.compile("Insufficient|Too many pods|free ports|anti-affinity|topology spread")
# The scheduler's way to say that no node would do even if it were empty.
_NO_NODE_WOULD_DO = re.compile(r"0/(\d+) nodes are available: \1 Preemption is not helpful")


class Outlook(enum.Enum):
    QUEUED = enum.auto()
    """It waits its turn, for as long as that takes."""
    MAY_PASS = enum.auto()
    """A registry may come back, or an autoscaler add a node."""
    FAULT = enum.auto()
    """Somebody has to mend it."""


class Obstacle(NamedTuple):
    outlook: Outlook
    reason: str


def obstacle(job: Manifest, pod: Manifest | None, events_of: Callable[[Manifest], list[Manifest]]) -> Obstacle | None:
    """What keeps the pod from starting. Events are asked for only while something may."""
    if job["spec"].get("suspend"):
        return Obstacle(Outlook.QUEUED, "the Job is suspended")
    if pod is None:
        latest = _latest(events_of(job))
        if latest and latest.get("reason") == "FailedCreate":
            return _judged(_reason(latest))
        return Obstacle(Outlook.QUEUED, "the Job has no pod yet")
    if scheduling := condition(pod, "PodScheduled", status="False"):
        reason = _reason(scheduling)
        is_busy = _NODES_ARE_BUSY.search(reason) and not _NO_NODE_WOULD_DO.search(reason)
        is_queued = is_busy or scheduling.get("reason") == "SchedulingGated"
        return Obstacle(Outlook.QUEUED if is_queued else Outlook.MAY_PASS, reason)
    if not pod["spec"].get("nodeName"):
        return Obstacle(Outlook.MAY_PASS, "no scheduler has looked at the pod yet")
    is_pending = pod["status"].get("phase") == "Pending"
    waiting = [state for _, state in states(pod, "waiting", sidecars=is_pending)]
    if not (waiting or is_pending):
        return None
    events = events_of(pod)
    for state in waiting:
        if state.get("reason") == "ImagePullBackOff":  # Only the event is sure to say why the pull failed.
            failure = _latest([each for each in events if each.get("message", "").startswith("Failed to pull")])
            return _judged(_reason(state | {"message": (failure or state).get("message")}))
        if state.get("reason") not in _STARTING:
            reason = _reason(state)
            return Obstacle(Outlook.MAY_PASS, reason) if "CrashLoop" in reason else _judged(reason)
    latest = _latest(events)
    if latest and latest.get("type") == "Warning" and not any(states(pod, "running")):
        is_missing = re.search(r'(secret|configmap) "\S+" not found|non-existent', reason := _reason(latest))
        return Obstacle(Outlook.FAULT if is_missing else Outlook.MAY_PASS, reason)
    return None


def has_ended(job: Manifest) -> bool:
    return any(condition(job, kind) for kind in ("Complete", "Failed", "FailureTarget"))


def is_finished(pod: Manifest) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def time_out(job: Manifest) -> TimedOut | None:
    failed = condition(job, "Failed") or condition(job, "FailureTarget")
    if failed and failed.get("reason") == "DeadlineExceeded":
        limit = times.format_duration(job["spec"]["activeDeadlineSeconds"] * times.SECOND)
        return TimedOut(f"timed out after {limit}", explained=True)
    return None


def failure(job: Manifest, pod: Manifest | None, *, has_log: bool) -> JobFailed | None:
    """Of a Job that has ended, or whose pod has a container that failed. `pod` is as it was last seen."""
    if pod:
        # A program that is told to stop may well exit with 0, its work half done.
        if disruption := condition(pod, "DisruptionTarget"):
            return JobFailed(f"the pod was ended: {_reason(disruption)}", explained=True)
        if pod["metadata"].get("deletionTimestamp"):
            return JobFailed("the pod was deleted", explained=True)
        if pod["status"].get("phase") == "Failed" and pod["status"].get("reason"):
            return JobFailed(f"the pod was ended: {_reason(pod['status'])}", explained=True)
        for name, state in failed_containers(pod):
            # The message of a plain error is whatever part of its result the program wrote.
            cause = "" if state.get("reason", "Error") == "Error" else f" ({_reason(state)})"
            return JobFailed(f"the container {name} exited with {state['exitCode']}{cause}", explained=not has_log)
    if failed := condition(job, "Failed") or condition(job, "FailureTarget"):
        return JobFailed(f"the Job failed: {_reason(failed)}", explained=not has_log)
    if not (pod and is_finished(pod)):
        return JobFailed("the Job's pod was removed before a runner could read its result", explained=True)
    return None


def result_text(job: Manifest, pod: Manifest) -> bytes:
    """The termination message of the template's first container, before which admission may have put others."""
    first = job["spec"]["template"]["spec"]["containers"][0]["name"]
    message: bytes = dict(states(pod, "terminated")).get(first, {}).get("message", "").encode(errors="replace")
    limit = min(_MESSAGE_BYTES, _POD_MESSAGE_BYTES // len(containers_of(pod["spec"])))
    if len(message) >= limit:  # What is left may look whole.
        raise InvalidResult(f"Kubernetes keeps only {limit:,} bytes of it, and it has that many or more")
    return message


def failed_containers(pod: Manifest) -> list[tuple[str, Manifest]]:
    return [(name, state) for name, state in states(pod, "terminated") if state.get("exitCode")]


def states(pod: Manifest, kind: str, *, sidecars: bool = False) -> Iterator[tuple[str, Manifest]]:
    """The containers that are `waiting`, `running` or `terminated`, in the order in which they start."""
    status = pod["status"]
    by_name = {
        each["name"]: each for key in ("initContainerStatuses", "containerStatuses") for each in status.get(key) or ()
    }
    for container in containers_of(pod["spec"]):
        state = by_name.get(container["name"], {}).get("state", {}).get(kind)
        if state is not None and (sidecars or container.get("restartPolicy") != "Always"):
            yield container["name"], state


def condition(subject: Manifest, kind: str, status: str = "True") -> Manifest | None:
    conditions = subject.get("status", {}).get("conditions") or ()
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), None)


def _judged(reason: str) -> Obstacle:
    return Obstacle(Outlook.MAY_PASS if _MAY_PASS.search(reason) else Outlook.FAULT, reason)


def _reason(report: Manifest) -> str:
    return ": ".join(filter(None, (report.get("reason"), report.get("message")))).strip().removesuffix(".")


def _latest(events: list[Manifest]) -> Manifest | None:
    """Times are whole seconds, and names end in a finer one."""
    return max(
        (each for each in events if each.get("reason") != "FailedScheduling"),
        key=lambda each: ((each.get("lastTimestamp") or each.get("eventTime") or "")[:19], each["metadata"]["name"]),
        default=None,
    )
