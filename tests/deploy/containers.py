"""Running what a container would, as a local process. Only addresses and the paths of mounts are changed."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from streamer.local.ports import LOOPBACK, free_ports
from tests.deploy.tools import ROOT, run
from tests.support.deployment import PATIENCE_SECONDS

_IMAGE_FOLDER = "/opt/streamer"


def build_image(folder):
    """Follow the Dockerfile's build stage, so that only what it copies and installs is there. Returns its PATH."""
    stage = re.search(r"AS build\n(.*?)\nFROM ", (ROOT / "Dockerfile").read_text(), re.DOTALL)[1]
    source, installed = folder / "source", folder / "installed"
    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    for line in re.findall("^COPY (.*)", stage, re.MULTILINE):
        *names, target = line.split()
        assert set(names) <= let_in
        (source / target).mkdir(parents=True, exist_ok=True)
        for path in (ROOT / name for name in names):
            if path.is_dir():
                shutil.copytree(path, source / target, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
            else:
                shutil.copy(path, source / target)
    steps = re.search("^RUN (.*)", stage, re.MULTILINE)[1]
    for command in re.sub(r"\$\{\w+:\+.*?\}", "", steps).split(" && "):  # No build argument is given.
        program, *arguments = (word.replace(_IMAGE_FOLDER, str(installed)) for word in shlex.split(command))
        # Compiling the stores' libraries would take most of the time, and a test imports few of their modules.
        env = os.environ | {"PIP_COMPILE": "0"}
        run(sys.executable if program == "python" else program, *arguments, cwd=source, env=env)
    return installed / "bin"


class Containers(ExitStack):
    """Each host gets a free loopback port for each of its own."""

    def __init__(self, image, folder):
        super().__init__()
        self._image = image
        self._folder = folder
        spare = free_ports(20)
        self.ports = defaultdict(spare.pop)
        self.mounts = defaultdict(dict)

    def localise(self, host, text):
        """`text` as `host` sees it."""

        def address(found):
            owner = host if found[1] in ("0.0.0.0", LOOPBACK) else found[1]
            return f"{LOOPBACK}:{self.ports[owner, int(found[2])]}"

        if text in ("0.0.0.0", LOOPBACK) or text.endswith("host=0.0.0.0"):
            return text.replace("0.0.0.0", LOOPBACK)
        text = re.sub(r"(0\.0\.0\.0|127\.0\.0\.1|kafka|worker-\d|\brun):(\d+)", address, text)
        for target, source in self.mounts[host].items():
            text = re.sub(rf"(?<![\w/]){re.escape(target)}(?![\w.])", str(source), text)
        return text

    def start(self, host, command, env=None):
        words = []
        for previous, word in zip(["", *command], command, strict=False):
            option, equals, value = word.rpartition("=")
            if re.fullmatch("--.*port", option or previous) and value.isdecimal():
                words.append(f"{option}{equals}{self.ports[host, int(value)]}")
            else:
                words.append(self.localise(host, word))
        env = {name: self.localise(host, value) for name, value in (env or {}).items() if value is not None}
        log = self._folder / f"{host}-{Path(command[0]).name}.log"
        with log.open("a") as output:
            process = subprocess.Popen(
                words,
                env={
                    "PATH": f"{self._image}{os.pathsep}{os.defpath}",
                    "HOME": str(self._folder),
                    **env,
                },
                cwd=self._folder,
                stdout=output,
                stderr=output,
            )
        process.log = log
        self.callback(_end, process)
        return process

    def finish(self, host, command, env):
        process = self.start(host, command, env)
        assert process.wait(PATIENCE_SECONDS) == 0, process.log.read_text()
        return process.log.read_text()


def _end(process):
    process.kill()
    process.wait()
    print(f"--- {' '.join(process.args)}\n{process.log.read_text()[-3000:]}")
