"""Commands run in this process, where a test can patch what they use."""

import io
import json
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from streamer.cli.app import run
from tests.support.deployment import Deployment


class Printed(NamedTuple):
    out: str
    err: str


def streamer(*arguments, code=0):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err, pytest.raises(SystemExit) as end:
        run([str(argument) for argument in arguments])
    assert end.value.code == code, out.getvalue() + err.getvalue()
    return Printed(out.getvalue(), err.getvalue())


class Terminal:
    """Call it with a command's arguments."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.target = ("--bootstrap-servers", deployment.connection.bootstrap_servers, "--prefix", deployment.prefix)
        if deployment.schema_registry:
            self.target += ("--schema-registry", deployment.schema_registry)

    def __call__(self, *arguments, code=0):
        return streamer(*self.target, *arguments, code=code)

    def json(self, *arguments, code=0):
        return [json.loads(line) for line in self(*arguments, "--json", code=code).out.splitlines()]

    def file(self, definitions, name="definitions.yaml"):
        path = self.deployment.folder / name
        path.write_text(definitions if isinstance(definitions, str) else json.dumps(definitions), "utf-8")
        return path

    def apply(self, definitions, *arguments, code=0):
        return self("apply", self.file(definitions), "--shards", self.deployment.shards, *arguments, code=code)


@contextmanager
def with_worker(kafka, folder, definitions, schema_registry=None):
    with closing(Deployment(kafka.bootstrap_servers, folder, 1, schema_registry)) as deployment:
        terminal = Terminal(deployment)
        terminal.apply(definitions)
        terminal.worker = deployment.worker()
        deployment.settle()
        yield terminal
    deployment.delete_topics()
