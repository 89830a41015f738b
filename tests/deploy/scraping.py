"""Reading a worker's HTTP endpoints."""

import re
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.deployment import wait_for

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(port, path, headers=None, data=None):
    """The status and the text. The status is None while nothing listens."""
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers or {})
    try:
        with _DIRECT.open(request, timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except (urllib.error.URLError, ConnectionError) as error:
        return None, str(error)


def wait_until_ready(port, path="/readyz"):
    wait_for(lambda: get(port, path)[0] == 200, f"{path} on port {port}")


def metrics_port(worker):
    found = wait_for(lambda: re.search(r":(\d+)/metrics", worker.log.read_text()), "the worker's address")
    return int(found[1])


def families(port):
    return list(text_string_to_metric_families(get(port, "/metrics")[1]))


def samples(port, name, **labels):
    found = (sample for family in families(port) for sample in family.samples)
    return [sample for sample in found if sample.name == name and labels.items() <= sample.labels.items()]


def total(port, name, **labels):
    return sum(sample.value for sample in samples(port, name, **labels))


def wait_for_total(port, value, name, **labels):
    wait_for(lambda: total(port, name, **labels) == value, f"{name} {labels} to be {value}")
