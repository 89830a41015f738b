from streamer.definitions.jobs import Job
from streamer.runner.commands import Launcher
from streamer.runner.jobs import Work
from streamer.runner.webhooks import TOKEN_VARIABLE, Webhook


def build(job: Job, launcher: Launcher) -> Work:
    assert job.webhook
    headers = [f"{name}: {value}" for name, value in job.webhook.headers.items()]
    return Webhook(job.webhook.url, headers, launcher.environment.get(TOKEN_VARIABLE))
