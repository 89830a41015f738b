from streamer.definitions.jobs import Job
from streamer.runner.commands import Command, Launcher
from streamer.runner.jobs import Work


def build(job: Job, launcher: Launcher) -> Work:
    assert job.command
    return Command(job.command, launcher)
