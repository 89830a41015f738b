"""Runs `python -m MODULE` as a fork of a server that has imported Streamer, which spares it the imports.

A fork is a real process, with its own variables, folder, signals and Kafka clients. It differs from a new interpreter
in three ways: the forks of one server share a hash seed, modules are already imported, and they are not torn down at
exit. A test of any of these asks for another `server`, or for a `fresh` process.
"""

import atexit
import multiprocessing
import multiprocessing.connection
import multiprocessing.forkserver
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

# These are read when a process starts, so a fork cannot take them up.
_START_UP_VARIABLES = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "DYLD_")

_context = multiprocessing.get_context("forkserver")
# Starting a process polls all the others, and only one thread may read an exit code.
_lock = threading.Lock()
_server_variables = None
_servers = []


def start_servers():
    """Until there are servers every process is fresh, as the benchmarks need."""
    global _server_variables
    if not _servers:
        _servers[:] = (multiprocessing.forkserver.ForkServer() for _ in range(3))
        _server_variables = _start_up_variables(os.environ)
        for server in _servers:
            server.set_forkserver_preload(["tests.support.preloaded"])
            server.ensure_running()


def describe_servers():
    """What another process needs for `borrow_servers`. They have a key from Python 3.14 on."""
    places = [(server._forkserver_address, getattr(server, "_forkserver_authkey", None)) for server in _servers]
    return places, _server_variables


def borrow_servers(description):
    global _server_variables
    places, _server_variables = description
    _servers[:] = (_BorrowedServer(*place) for place in places)


class _BorrowedServer(multiprocessing.forkserver.ForkServer):
    """Another process has started it, and keeps it running."""

    def __init__(self, address, key):
        super().__init__()
        self._forkserver_address, self._forkserver_authkey = address, key
        self._forkserver_alive_fd = os.open(os.devnull, os.O_WRONLY)  # Each request must come with some such file.

    def ensure_running(self):
        pass


def start(module, arguments, env, stdout, stderr=None, stdin=os.devnull, fresh=False, server=0):
    """Returns a `Popen` or its like. The streams are paths, and errors go to `stdout` unless `stderr` is given.

    Processes with different `server` numbers have different hash seeds.
    """
    command = [sys.executable, "-m", module, *map(str, arguments)]
    stdin, stdout, stderr = Path(stdin), Path(stdout), Path(stderr or stdout)
    for path in (stdout, stderr):
        path.write_bytes(b"")
    if not fresh and server < len(_servers) and _start_up_variables(env) == _server_variables:
        variables = {name: os.fspath(value) for name, value in env.items()}
        return _Fork(_servers[server], command, variables, (stdin, stdout, stderr))
    with stdin.open("rb") as source, stdout.open("ab") as output, stderr.open("ab") as errors:
        return subprocess.Popen(command, env=env, stdin=source, stdout=output, stderr=errors)


def run(module, arguments, env, timeout, input=None, fresh=False):
    """Like `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input or "")
        process = start(module, arguments, env, stdout, stderr, stdin, fresh)
        try:
            process.wait(timeout)
        finally:
            process.kill()
            process.wait()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout.read_text(), stderr.read_text())


def _start_up_variables(env):
    return {name: value for name, value in env.items() if name.startswith(_START_UP_VARIABLES)}


class _Fork:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, server, command, env, streams):
        self.args = command
        self._process = _context.Process(target=_become, args=(command[2], command[3:], env, streams), daemon=True)
        # multiprocessing has no other way to choose among servers.
        with _lock, patch.object(multiprocessing.forkserver, "connect_to_new_process", server.connect_to_new_process):
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _lock:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        if self.poll() is None and not multiprocessing.connection.wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _become(module, arguments, env, streams):
    """Runs in the fork, which multiprocessing has already moved to the caller's folder."""
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for number, path in enumerate(streams):
        with path.open("ab" if number else "rb") as stream:
            os.dup2(stream.fileno(), number)
    sys.stdin = os.fdopen(0, encoding=sys.__stdin__.encoding, errors=sys.__stdin__.errors, newline="\n", closefd=False)
    sys.argv[1:] = arguments
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()  # multiprocessing would leave without them.
