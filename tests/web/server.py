"""`streamer serve` as a process, and what its pages hold."""

import re
import ssl
from html.parser import HTMLParser

import httpx

from tests.support.deployment import PATIENCE_SECONDS, wait_for

TOKEN = "a-token-for-these-tests-only"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
_NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Or each client would load all the public certificates.


def announced_url(process):
    def announced():
        assert process.poll() is None, process.log.read_text()
        return re.search(r"The web UI is at (http://[\d.:]+)", process.log.read_text())

    return wait_for(announced, "the server to listen")[1]


class Server:
    def __init__(self, deployment, *arguments, token=None, env=None):
        self.process = deployment.spawn(
            "serve", *arguments, env={"STREAMER_API_TOKEN": token or "", "STREAMER_WEB_PORT": "0", **(env or {})}
        )
        self.url = announced_url(self.process)
        self.http = self.client(BEARER if token else {})

    def client(self, headers=None):
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=PATIENCE_SECONDS, trust_env=False, verify=_NO_TRUST
        )

    def api(self, path, /, **parameters):
        response = self.http.get(f"/api/v1{path}", params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def column(self, path, field, /, **parameters):
        return [item[field] for item in self.api(path, **parameters)["items"]]

    def page(self, path, status=200):
        response = self.http.get(path)
        assert status in (None, response.status_code), response.text
        return Page(response.text)

    def wait_until(self, state):
        wait_for(lambda: self.api("/status")["state"] == state, f"the server to be {state}")
        return self


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self._texts = [], [], []
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, text):
        self._texts.append(text)
