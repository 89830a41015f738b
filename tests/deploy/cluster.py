"""Kubernetes' own API server, controllers and scheduler on loopback. kwok can add a node, on which no program runs."""

import json
import os
import ssl
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from streamer.local.ports import LOOPBACK, free_ports
from tests.deploy.tools import TOOLS, missing, run, tool
from tests.support.deployment import wait_for

BIN = TOOLS / "kubernetes/bin"
KWOK = TOOLS / "kwok/bin/kwok"
KWOK_MODULE = "sigs.k8s.io/kwok/cmd/kwok@v0.7.0"
TOKEN = "a-token-that-only-this-test-knows"
CONTROLLERS = "deployment,replicaset,statefulset,job,serviceaccount,garbagecollector,resourcequota,ttl-after-finished"


def install():
    if not BIN.exists():
        packages = ["kubernetes-server=1.34", "kubernetes-client=1.34", "etcd"]
        options = ["--quiet", "--yes", "--override-channels", "--channel=conda-forge", f"--prefix={BIN.parent}"]
        if subprocess.run([tool("micromamba"), "create", *options, *packages]).returncode:
            missing("Kubernetes' API server")


def install_kwok():
    if not KWOK.exists():
        # Without optimisation it is built in a few minutes.
        command = [tool("go"), "install", "-gcflags=all=-N -l", "-ldflags=-s -w", KWOK_MODULE]
        if subprocess.run(command, env=os.environ | {"GOBIN": str(KWOK.parent), "CGO_ENABLED": "0"}).returncode:
            missing("kwok")


class Cluster(ExitStack):
    """Everything is done in the namespace `data`, unless another is named."""

    def __init__(self, folder):
        super().__init__()
        install()
        self.folder = folder
        self._store, self._peers, self._port, self._node_port = free_ports(4)
        self.config = self.write_config("admin", TOKEN)

    def start(self):
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (self.folder / "accounts.key").write_bytes(key)
        (self.folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
        self._start(
            BIN / "etcd",
            f"--listen-client-urls=http://{LOOPBACK}:{self._store}",
            f"--advertise-client-urls=http://{LOOPBACK}:{self._store}",
            f"--listen-peer-urls=http://{LOOPBACK}:{self._peers}",
        )
        self.start_api_server()
        self._http = self.enter_context(
            httpx.Client(
                base_url=f"https://{LOOPBACK}:{self._port}",
                verify=ssl.create_default_context(cafile=self.folder / "apiserver.crt"),
                headers={"Authorization": f"Bearer {TOKEN}"},
                timeout=60,
                trust_env=False,
            )
        )
        self._start_controller("kube-controller-manager", f"--controllers={CONTROLLERS}")
        self.kubectl("create", "namespace", "data")

    def start_api_server(self):
        self._api_server = self._start(
            BIN / "kube-apiserver",
            f"--etcd-servers=http://{LOOPBACK}:{self._store}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self._port}",
            f"--cert-dir={self.folder}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            # These need a newer etcd than conda-forge's.
            "--watch-cache=false",
            "--feature-gates=WatchList=false",
            "--kubelet-preferred-address-types=InternalIP",
            "--disable-admission-plugins=TaintNodesByCondition",  # No controller here would take the taint away.
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=test",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
        )
        wait_for(self._is_ready, "the API server", pause=0.5)

    def kill_api_server(self):
        self._api_server.kill()
        self._api_server.wait()

    def add_node(self, cpus):
        """`node.yaml` says what it does with a pod. The log of a pod's containers is the file that `Logs` names."""
        install_kwok()
        self._start_controller("kube-scheduler")
        self.kubectl("create", "--filename", Path(__file__).with_name("logs-definition.yaml"))
        self.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
        self._start(
            KWOK,
            f"--kubeconfig={self.config}",
            f"--config={Path(__file__).with_name('node.yaml')}",
            "--enable-crds=Logs",
            "--manage-all-nodes",
            f"--node-ip={LOOPBACK}",
            f"--node-port={self._node_port}",
            f"--server-address={LOOPBACK}:{self._node_port}",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
        )
        room = {"cpu": str(cpus), "memory": "64Gi", "pods": "110"}
        node = {"metadata": {"name": "simulated"}, "status": {"allocatable": room, "capacity": room}}
        self.request("POST", "/api/v1/nodes", node)
        wait_for(lambda: self.request("GET", "/api/v1/nodes/simulated")["status"].get("conditions"), "the node")

    def write_config(self, user, token):
        cluster = {"server": f"https://{LOOPBACK}:{self._port}", "certificate-authority": "apiserver.crt"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user, "namespace": "data"}}],
            "current-context": "test",
        }
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def request(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self._http.request(method, path, json=body, headers={"Content-Type": kind})
        assert response.is_success, response.text
        return response.json()

    def kubectl(self, *arguments, **options):
        return run(BIN / "kubectl", "--kubeconfig", self.config, f"--cache-dir={self.folder}", *arguments, **options)

    def helm(self, *arguments, **options):
        return run("helm", "--kubeconfig", self.config, "--namespace", "data", *arguments, **options)

    def _is_ready(self):
        with suppress(AssertionError):
            return self.kubectl("get", "--raw=/readyz")
        return False

    def _start_controller(self, program, *arguments):
        self._start(BIN / program, f"--kubeconfig={self.config}", "--secure-port=0", "--leader-elect=false", *arguments)

    def _start(self, program, *arguments):
        log = self.enter_context((self.folder / f"{program.name}.log").open("a"))
        # With nothing of this environment, it can find no other cluster.
        env = {"HOME": str(self.folder)}
        process = subprocess.Popen([program, *arguments], cwd=self.folder, env=env, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process
