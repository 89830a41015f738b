"""Toxiproxy between the brokers and their clients.

A broker sends clients to the address that it advertises for the listener they came in by. So each link has a listener
on every broker, and a proxy in front of it. The brokers reach each other directly, and so does the harness's reader.
"""

import json
import os
import re
import shutil
from contextlib import contextmanager, suppress
from http.client import HTTPConnection

from streamer.local.ports import LOOPBACK, free_ports
from streamer.local.process import TetheredProcess
from tests.chaos.avro import REPOSITORY
from tests.support.cluster import NODE_IDS
from tests.support.deployment import wait_for

LINKS = ("worker-1", "worker-2", "worker-3", "producers", "runners")
REQUESTS, ANSWERS = "upstream", "downstream"


def find_toxiproxy():
    folders = [str(REPOSITORY / ".venv-tools/toxiproxy/bin"), os.environ["PATH"]]
    return shutil.which("toxiproxy-server", path=os.pathsep.join(folders))


class Network:
    def __init__(self, folder):
        self._folder = folder
        ports = iter(free_ports(1 + 2 * len(LINKS) * len(NODE_IDS)))
        self._api_port = next(ports)
        self.links = {name: Link(name, self._call, ports) for name in LINKS}

    def __enter__(self):
        program = find_toxiproxy()
        assert program, "Faults of the network need Toxiproxy. Run .ci/install-toxiproxy."
        command = ["env", "LOG_LEVEL=fatal", program, "-host", LOOPBACK, "-port", str(self._api_port), "-proxy-metrics"]
        self._process = TetheredProcess(command, cwd=self._folder, log_path=self._folder / "toxiproxy.log")
        try:
            wait_for(self._answers, "Toxiproxy to start")
            for link in self.links.values():
                link.connect()
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *exception):
        self._process.kill()

    def listeners(self, node_id):
        """For each link, the port that the broker listens on and the one that it advertises."""
        return {
            name.upper().replace("-", ""): (link.broker_ports[node_id], link.proxy_ports[node_id])
            for name, link in self.links.items()
        }

    def _answers(self):
        with suppress(ConnectionError):
            return self._call("GET", "/version")

    def _call(self, method, path, body=None):
        connection = HTTPConnection(LOOPBACK, self._api_port, timeout=60)
        try:
            connection.request(method, path, body and json.dumps(body))
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        assert response.status < 300, f"Toxiproxy refused {method} {path}: {text}"
        return text


class Link:
    """One client's way to all the brokers."""

    def __init__(self, name, call, ports):
        self._name, self._call = name, call
        self.proxy_ports = {node_id: next(ports) for node_id in NODE_IDS}
        self.broker_ports = {node_id: next(ports) for node_id in NODE_IDS}
        self.servers = ",".join(f"{LOOPBACK}:{port}" for port in self.proxy_ports.values())

    def connect(self, ports=None):
        """Lead to these ports, by default the brokers'. A change closes the link's connections."""
        proxies = [
            {
                "name": f"{self._name}.{id}",
                "listen": f"{LOOPBACK}:{self.proxy_ports[id]}",
                "upstream": f"{LOOPBACK}:{to}",
            }
            for id, to in (ports or self.broker_ports).items()
        ]
        self._call("POST", "/populate", proxies)

    def losing(self, directions, node_ids=NODE_IDS):
        """Bytes vanish, and nobody is told. The connections are closed afterwards, since their streams have gaps."""
        return self._toxic("timeout", {"timeout": 0}, directions, node_ids)

    def delaying(self, direction, seconds):
        milliseconds = round(seconds * 1000)
        jitter = milliseconds // 2  # On top, so that connections overtake each other.
        return self._toxic("latency", {"latency": milliseconds + jitter, "jitter": jitter}, [direction], NODE_IDS)

    def resetting(self, direction):
        """The next bytes in that direction are dropped, and their connection is closed."""
        return self._toxic("reset_peer", {"timeout": 0}, [direction], NODE_IDS)

    def bytes_dropped(self):
        """Toxiproxy counts a connection's bytes when it ends."""
        pattern = rf'^toxiproxy_proxy_(received|sent)_bytes_total{{.*proxy="{self._name}\..*}} (\S+)$'
        counts = re.findall(pattern, self._call("GET", "/metrics"), re.MULTILINE)
        return sum(float(count) if way == "received" else -float(count) for way, count in counts)

    @contextmanager
    def _toxic(self, kind, attributes, directions, node_ids):
        places = [(f"/proxies/{self._name}.{id}/toxics", direction) for id in node_ids for direction in directions]
        for path, direction in places:
            self._call("POST", path, {"name": direction, "type": kind, "stream": direction, "attributes": attributes})
        yield
        for path, direction in places:
            self._call("DELETE", f"{path}/{direction}")
