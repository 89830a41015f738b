"""Each attempt is a Kubernetes Job. A runner that stops leaves it running, and the next one finds it by its name."""

from __future__ import annotations

from contextlib import closing

from streamer.definitions.jobs import Job, KubernetesJob
from streamer.errors import InputError
from streamer.publish import trial
from streamer.redact import Secrets
from streamer.runner import log_forwarding
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Attempt, InvalidResult, Work
from streamer.runner.kubernetes.manifests import JobTemplate
from streamer.runner.processes import PipeReader
from streamer.runner.result_files import parse_results

try:
    from streamer.runner.kubernetes.api import Api, find_cluster
    from streamer.runner.kubernetes.attempts import JobAttempt
except ModuleNotFoundError as error:
    if error.name not in ("kubernetes", "urllib3"):
        raise
    raise InputError("It needs the kubernetes extra: pip install 'asset-streamer[kubernetes]'") from None


def build(job: Job, launcher: Launcher) -> Work:
    assert job.kubernetes
    return KubernetesWork(job.kubernetes, launcher)


class KubernetesWork:
    outlives_runner = True

    def __init__(self, settings: KubernetesJob, launcher: Launcher) -> None:
        prefix = launcher.environment.get("STREAMER_PREFIX") or "streamer"
        self._settings = settings
        self._forwarding = launcher.forwarding
        self._template = JobTemplate(settings, prefix, is_tried=trial.VARIABLE in launcher.variables)
        self._cluster = find_cluster(launcher.environment, settings.context, settings.namespace)
        self._secrets = Secrets(launcher.environment | self._template.literal_variables())

    def __call__(self, attempt: Attempt) -> None:
        attempt.output.secrets = self._secrets

        def reader() -> PipeReader:
            # A pod has one stream, and cannot inherit the runner's.
            return (self._forwarding(attempt) or log_forwarding.verbatim(attempt))[0]

        with closing(Api(self._cluster)) as api:
            result = JobAttempt(api, self._template, self._settings, attempt, reader).run()
        try:
            attempt.results.extend(parse_results(result))
        except InputError as error:
            raise InvalidResult(error) from None
