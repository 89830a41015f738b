"""A job that is an HTTP request."""

from dataclasses import replace
from functools import partial

from streamer.definitions.jobs import Job
from streamer.http.webhooks import TOKEN_VARIABLE, Webhook, WebhookFailed
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Attempt, JobFailed, Work

_DEFAULT_TIMEOUT = 60.0
_WORTH_RETRYING = (408, 409, 425, 429)


def build(job: Job, launcher: Launcher) -> Work:
    assert job.webhook
    headers = [f"{name}: {value}" for name, value in job.webhook.headers.items()]
    return partial(post_run, Webhook(job.webhook.url, headers, launcher.environment.get(TOKEN_VARIABLE)))


def post_run(webhook: Webhook, attempt: Attempt) -> None:
    timeout = attempt.timeout or _DEFAULT_TIMEOUT
    try:
        webhook.post(attempt.run.to_dict(), attempt.run.run_id, timeout, replace(attempt, timeout=timeout).wait_for)
    except WebhookFailed as error:
        final = error.answer is not None and error.answer.status < 500 and error.answer.status not in _WORTH_RETRYING
        raise JobFailed(str(error), final=final) from None
