"""One attempt as a Kubernetes Job. All that matters is in the cluster, so any runner can take it up at any point."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from streamer import times
from streamer.definitions.jobs import KubernetesJob
from streamer.errors import InputError, Interrupted
from streamer.runner.jobs import CHECK_SECONDS, Attempt, Cancelled, JobFailed, subject_of
from streamer.runner.kubernetes import diagnosis
from streamer.runner.kubernetes.api import Api, ApiError
from streamer.runner.kubernetes.diagnosis import Obstacle, Outlook
from streamer.runner.kubernetes.logs import ContainerLog
from streamer.runner.kubernetes.manifests import LONGEST_TTL, JobTemplate, Manifest
from streamer.runner.processes import PipeReader

log = logging.getLogger("streamer.runner.jobs")

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.2, 5.0
# A Secret may be made a moment after its pod, and an API server that is starting refuses everybody for a while.
FAULT_SECONDS = 15.0
_USUAL_WAIT_SECONDS = 5.0


class JobAttempt:
    """`reader` gives what passes one log on to the attempt's output."""

    def __init__(
        self,
        api: Api,
        template: JobTemplate,
        settings: KubernetesJob,
        attempt: Attempt,
        reader: Callable[[], PipeReader],
    ) -> None:
        self._api, self._template, self._settings, self._attempt, self._reader = (
            api,
            template,
            settings,
            attempt,
            reader,
        )
        self._name = template.name(attempt.run, attempt.number)
        self._job: Manifest | None = None
        self._pod: Manifest | None = None
        self._may_exist = False
        self._logs: dict[str, ContainerLog] = {}
        self._ending: JobFailed | Cancelled | None = None
        """What is raised once the Job has been deleted, and its pods are gone."""
        self._began: dict[object, float] = {}
        self._obstacle: Obstacle | None = None
        self._last_said = ""
        self._pause = FIRST_POLL_SECONDS

    def run(self) -> bytes:
        """Returns the text of the pod's result. Raises JobFailed, Cancelled, or Interrupted, which leaves the Job."""
        try:
            while not self._is_over():
                self._wait()
            self._read_logs_to_their_end()
        finally:
            for each in self._logs.values():
                each.abandon()
        if self._ending:
            raise self._ending
        assert self._job
        self._shorten_its_stay(self._job)
        if failure := self._failure(self._job):
            raise failure
        assert self._pod
        return diagnosis.result_text(self._job, self._pod)

    def _is_over(self) -> bool:
        if self._attempt.interrupt.is_set():
            raise Interrupted
        if self._is_newly_cancelled():
            self._end(Cancelled())
        try:
            is_over = self._step()
        except ApiError as error:
            # To give up on a Job that may be running would let the next attempt overlap it.
            if self._lasted("refusal", error.is_refusal and not self._may_exist) > FAULT_SECONDS:
                raise self._ending or JobFailed(str(error), explained=True) from None
            self._say(f"{error}. Trying again.", logging.WARNING)
            return False
        self._lasted("refusal", False)
        return is_over

    def _step(self) -> bool:
        job = self._api.job(self._name)
        self._may_exist = bool(job or self._job)
        pods = self._api.pods(self._name)
        if job and not self._job:
            self._say(f"Following the Job {job['metadata']['namespace']}/{self._name}.")
        if self._job or job:
            self._note(job, pods)
        unfinished = [pod["metadata"]["name"] for pod in pods if not diagnosis.is_finished(pod)]
        if job and not self._ending:
            if diagnosis.has_ended(job) and not unfinished:
                return True
            self._check(job)
        if job and self._ending and not job["metadata"].get("deletionTimestamp"):
            self._api.delete_job(self._name)
        if (job and self._ending) or (unfinished and not job):
            self._say_leaving(", ".join(unfinished) or self._name)
        elif not job:
            if self._ending:
                return True
            if not self._remove_earlier_job():
                self._create()
        return False

    def _remove_earlier_job(self) -> bool:
        """Whether one is still going. A runner that the server refused to answer may have failed it unseen."""
        for number in range(1, self._attempt.number):
            name = self._template.name(self._attempt.run, number)
            if (job := self._api.job(name)) and not (
                diagnosis.has_ended(job) and all(map(diagnosis.is_finished, self._api.pods(name)))
            ):
                self._api.delete_job(name)
                self._say_leaving(name)
                return True
        return False

    def _note(self, job: Manifest | None, pods: list[Manifest]) -> None:
        """Keeps what was last seen of both, since a pod may be gone before its Job says how it ended."""
        self._job = job or self._job
        assert self._job
        uid = self._job["metadata"]["uid"]
        own = [pod for pod in pods if pod["metadata"]["labels"].get("batch.kubernetes.io/controller-uid") == uid]
        for pod in own[:1]:
            self._pod = pod
            self._follow_logs(pod)
        if self._ending:
            return
        if job and (time_out := diagnosis.time_out(job)):
            cause = f"; its pod had not started: {self._obstacle.reason}" if self._obstacle else ""
            self._end(type(time_out)(f"{time_out}{cause}", explained=bool(cause) or not self._has_log()))
        elif not job or job["metadata"].get("deletionTimestamp"):
            self._end(JobFailed(f"the Job {self._name} was deleted", explained=True))

    def _check(self, job: Manifest) -> None:
        """Ends an attempt that Kubernetes would leave waiting for ever."""
        pod = self._pod
        if pod and not diagnosis.is_finished(pod):
            ended = dict(diagnosis.states(pod, "terminated"))
            running = ", ".join(name for name, _ in diagnosis.states(pod, "running"))
            if running and diagnosis.failed_containers(pod) and (failure := self._failure(job)):
                return self._end(failure)
            if running and job["spec"]["template"]["spec"]["containers"][0]["name"] in ended:
                self._say(f"The pod's first container has ended. Waiting for {running}.", logging.WARNING)
        is_past_starting = diagnosis.has_ended(job) or (pod and diagnosis.is_finished(pod))
        obstacle = self._obstacle = None if is_past_starting else diagnosis.obstacle(job, pod, self._api.events)
        lasted = {each: self._lasted(each, obstacle is not None and obstacle.outlook is each) for each in Outlook}
        if obstacle is None:
            return None
        start_timeout = self._settings.start_timeout / times.SECOND
        if lasted[Outlook.MAY_PASS] > start_timeout or lasted[Outlook.FAULT] > min(FAULT_SECONDS, start_timeout):
            self._end(JobFailed(f"the pod could not start: {obstacle.reason}", explained=True))
        elif obstacle.outlook is Outlook.FAULT or lasted[obstacle.outlook] > _USUAL_WAIT_SECONDS:
            self._say(f"The pod waits to start: {obstacle.reason}.", logging.WARNING)
        return None

    def _create(self) -> None:
        try:
            manifest = self._template.render(self._attempt)
        except InputError as error:
            raise JobFailed(str(error), final=True, explained=True) from None
        if self._attempt.interrupt.is_set():  # The lease may have ended while the server was slow to answer.
            raise Interrupted
        self._may_exist, self._pause = True, 0
        try:
            self._api.create_job(manifest)
        except ApiError as error:
            self._may_exist, self._pause = not error.is_refusal, 1
            if error.status in (400, 413, 422):
                raise JobFailed(str(error), final=True, explained=True) from None
            raise

    def _end(self, ending: JobFailed | Cancelled) -> None:
        self._ending, self._pause = ending, FIRST_POLL_SECONDS

    def _failure(self, job: Manifest) -> JobFailed | None:
        return diagnosis.failure(job, self._pod, has_log=self._has_log())

    def _shorten_its_stay(self, job: Manifest) -> None:
        """Its time counts from its end, which may be long past. This runner may yet die before it reports."""
        ended = diagnosis.condition(job, "Complete") or diagnosis.condition(job, "Failed") or {}
        now = datetime.now(UTC)
        since = now - datetime.fromisoformat(ended.get("lastTransitionTime") or now.isoformat())
        seconds = math.ceil(max(0, since.total_seconds()) + self._settings.keep_for / times.SECOND)
        with suppress(ApiError):  # Then it stays for as long as one that nobody has read.
            self._api.change_job(self._name, ttlSecondsAfterFinished=min(seconds, LONGEST_TTL))

    def _follow_logs(self, pod: Manifest) -> None:
        ended = dict(diagnosis.states(pod, "terminated"))
        for name in (*ended, *dict(diagnosis.states(pod, "running"))):
            is_new = name not in self._logs
            if is_new:
                self._logs[name] = ContainerLog(self._api, pod["metadata"]["name"], name, self._reader(), self._warn)
            if name in ended:
                self._logs[name].end()
            if is_new:
                self._logs[name].start()
            if name in ended:
                self._logs[name].join(1)  # So the next container's lines come after this one's.

    def _read_logs_to_their_end(self) -> None:
        for each in self._logs.values():
            each.end()
            while not each.join(CHECK_SECONDS):
                if self._attempt.interrupt.is_set():
                    raise Interrupted

    def _has_log(self) -> bool:
        return any(each.has_lines for each in self._logs.values())

    def _is_newly_cancelled(self) -> bool:
        return not isinstance(self._ending, Cancelled) and self._attempt.is_cancelled()

    def _wait(self) -> None:
        until = time.monotonic() + self._pause
        self._pause = min(max(self._pause * 1.15, FIRST_POLL_SECONDS), LONGEST_POLL_SECONDS)
        while time.monotonic() < until and not self._is_newly_cancelled():
            if self._attempt.interrupt.wait(CHECK_SECONDS):
                return

    def _lasted(self, trouble: object, holds: bool) -> float:
        """The seconds for which it has held at every look."""
        if not holds:
            self._began.pop(trouble, None)
            return 0
        return time.monotonic() - self._began.setdefault(trouble, time.monotonic())

    def _say_leaving(self, names: str) -> None:
        if self._lasted(names, True) > _USUAL_WAIT_SECONDS:
            self._warn(f"Waiting for Kubernetes to remove {names}.")

    def _warn(self, text: str) -> None:
        self._say(text, logging.WARNING)

    def _say(self, text: str, level: int = logging.INFO) -> None:
        if text != self._last_said:
            self._last_said, output = text, self._attempt.output
            output.add(f"{text}\n".encode())
            log.log(level, "%s: %s", subject_of(self._attempt.run), output.secrets.masked(text))
