"""Requests to one namespace of a cluster, through the official client. Objects stay the JSON that they came as."""

# mypy: allow-untyped-calls

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import urllib3
from kubernetes import client, config, dynamic
from kubernetes.config.incluster_config import SERVICE_HOST_ENV_NAME, SERVICE_TOKEN_FILENAME

from streamer.errors import InputError
from streamer.runner.kubernetes.manifests import Manifest

_TIMEOUT = (5, 15)  # Seconds to connect, and to be answered.
_QUIET_LOG_TIMEOUT = (5, 120)  # A connection that has died looks like a log that is quiet, so it is opened again.
_POD_OF_JOB = "batch.kubernetes.io/job-name"


class ApiError(Exception):
    """`status` is 0 if there was no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_refusal(self) -> bool:
        return 400 <= self.status < 500 and self.status not in (408, 409, 429)


@dataclass(frozen=True)
class Cluster:
    """Where the credentials are. With no `kubeconfig`, they are those of the runner's own pod."""

    kubeconfig: str | None
    context: str | None
    namespace: str


def find_cluster(environment: Mapping[str, str], context: str | None, namespace: str | None) -> Cluster:
    """Contacts nothing. Raises InputError if there are no credentials."""
    if environment.get(SERVICE_HOST_ENV_NAME) and not (environment.get("KUBECONFIG") or context):
        try:
            own = Path(SERVICE_TOKEN_FILENAME).with_name("namespace").read_text().strip()
        except OSError:
            raise InputError(
                "The runner's pod has no service account token. In the chart, set run.kubernetesJobs.enabled."
            ) from None
        return Cluster(None, None, namespace or own)
    paths = environment.get("KUBECONFIG") or "~/.kube/config"
    if not any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        raise InputError(f"There is no kubeconfig at {paths}. Set KUBECONFIG, or start the runner in the cluster.")
    with _loading(paths):
        loader = config.kube_config.KubeConfigLoader(config.kube_config.KubeConfigMerger(paths).config, context)
    chosen = loader.current_context
    # The name is kept, so that `kubectl config use-context` does not move a runner that is at work.
    return Cluster(paths, chosen["name"], namespace or chosen["context"].get("namespace") or "default")


class Api:
    """Raises ApiError. Several threads may use it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client: Any = None
        self._jobs = f"/apis/batch/v1/namespaces/{cluster.namespace}/jobs"
        self._core = f"/api/v1/namespaces/{cluster.namespace}"

    def job(self, name: str) -> Manifest | None:
        with _unless_missing():
            return self._json("GET", f"{self._jobs}/{name}")
        return None

    def create_job(self, job: Manifest) -> None:
        # Unless it is strict, the server drops a misspelt field, such as that of a limit.
        self._json("POST", self._jobs, job, fieldValidation="Strict")

    def change_job(self, name: str, **spec: object) -> None:
        self._json("PATCH", f"{self._jobs}/{name}", {"spec": spec})

    def delete_job(self, name: str) -> None:
        """The Job stays until its pods are gone, so that the next runner sees that it is being deleted."""
        with _unless_missing():
            self._json("DELETE", f"{self._jobs}/{name}", {"propagationPolicy": "Foreground"})

    def pods(self, job_name: str) -> list[Manifest]:
        return list(self._json("GET", f"{self._core}/pods", labelSelector=f"{_POD_OF_JOB}={job_name}")["items"])

    def events(self, subject: Manifest) -> list[Manifest]:
        selector = f"involvedObject.uid={subject['metadata']['uid']}"
        return list(self._json("GET", f"{self._core}/events", fieldSelector=selector)["items"])

    def log(self, pod: str, container: str, since: str | None, *, follow: bool) -> urllib3.HTTPResponse:
        """Each line starts with its time."""
        query = {"container": container, "timestamps": "true", "follow": str(follow).lower()}
        query |= {"sinceTime": since} if since else {}
        return self._request(
            "GET", f"{self._core}/pods/{pod}/log", None, query, _QUIET_LOG_TIMEOUT if follow else _TIMEOUT
        )

    def close(self) -> None:
        if self._client:
            self._client.client.close()

    def _json(self, method: str, path: str, body: Manifest | None = None, **query: str) -> Manifest:
        response = self._request(method, path, body, query, _TIMEOUT)
        try:
            return dict(json.loads(response.data))
        except (urllib3.exceptions.HTTPError, ValueError, TypeError) as error:
            raise ApiError(f"Kubernetes' answer could not be read: {error}") from None

    def _request(
        self, method: str, path: str, body: Manifest | None, query: Mapping[str, str], timeout: tuple[int, int]
    ) -> urllib3.HTTPResponse:
        connected = self._client = self._client or self._connect()
        away = f"Kubernetes at {connected.configuration.host} does not answer"
        try:
            response: urllib3.HTTPResponse = connected.request(
                method,
                path,
                body,
                query_params=list(query.items()),
                content_type="application/merge-patch+json" if method == "PATCH" else None,
                serialize=False,
                _request_timeout=timeout,
            )
        except client.ApiException as error:
            if error.status == 401:  # The kubeconfig may have newer credentials by now.
                self._client = None
            raise ApiError(
                _message_of(error) if error.status else f"{away}: {error.reason}", error.status or 0
            ) from None
        except (urllib3.exceptions.HTTPError, OSError, config.ConfigException) as error:
            raise ApiError(f"{away}: {error.__cause__ or error}") from None
        return response

    def _connect(self) -> Any:
        settings, cluster = client.Configuration(), self._cluster
        try:
            with _loading(cluster.kubeconfig or SERVICE_TOKEN_FILENAME):
                if cluster.kubeconfig:
                    config.load_kube_config(cluster.kubeconfig, cluster.context, settings, persist_config=False)
                else:
                    config.load_incluster_config(settings)
        except InputError as error:
            raise ApiError(str(error).removesuffix("."), 401) from None
        settings.retries = False
        # The paths are known, so nothing is discovered. The typed clients would take a second and 25 MB to load.
        return dynamic.DynamicClient(client.ApiClient(settings), discoverer=lambda *_: None)


@contextmanager
def _loading(path: str) -> Iterator[None]:
    try:
        yield
    except (config.ConfigException, OSError) as error:
        raise InputError(f"The credentials in {path} cannot be used: {error}") from None
    except Exception as error:  # The client raises what its parser does, whose message may quote a token.
        raise InputError(f"{path} is not a valid kubeconfig ({type(error).__name__}).") from None


@contextmanager
def _unless_missing() -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise


def _message_of(error: client.ApiException) -> str:
    with suppress(ValueError, TypeError, KeyError):
        return f"Kubernetes answered {error.status}: {json.loads(error.body or '')['message']}"
    return f"Kubernetes answered {error.status} {error.reason}"
