"""Identity providers on loopback, and servers that sign people in through them."""

import base64
import hashlib
import json
import secrets
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode

from joserfc import jwt
from joserfc.jwk import ECKey

from streamer.local.ports import LOOPBACK
from tests.deploy.tools import TOOLS, missing, tool
from tests.web.server import Server

CLIENT_ID = "streamer"
SECRET = "a secret+with/odd%characters:in-it"


def oidc_server(deployment, issuer, web_url, *arguments, token=None, **variables):
    env = {"STREAMER_OIDC_CLIENT_SECRET": SECRET, "STREAMER_WEB_URL": web_url, **variables}
    return Server(deployment, "--oidc-issuer", issuer, "--oidc-client-id", CLIENT_ID, *arguments, token=token, env=env)


@contextmanager
def real_provider(port, web_urls, accounts, certificate=""):
    """npm's oidc-provider. Its form takes any password."""
    package = TOOLS / "node/node_modules/oidc-provider"
    if not package.is_dir():
        missing("oidc-provider")
    client = {
        "client_id": CLIENT_ID,
        "client_secret": SECRET,
        "redirect_uris": [f"{url}/sign-in/callback" for url in web_urls],
    }
    settings = {"port": port, "client": client, "accounts": accounts, "certificate": str(certificate)}
    command = [tool("node"), Path(__file__).with_name("provider.mjs"), package, json.dumps(settings)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            issuer = next((line.strip() for line in process.stdout if line.startswith("http")), None)
            assert issuer, "oidc-provider did not start."
            yield issuer
        finally:
            process.kill()  # One that hangs would not notice that its input has closed.


class MockProvider(ThreadingHTTPServer):
    """It needs no Node, and can answer as no sound provider would."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Answering)
        self.issuer = f"http://{LOOPBACK}:{self.server_port}"
        self.is_down, self.secret, self.grants = False, SECRET, {}
        self.rotate_key()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def rotate_key(self):
        self.key = ECKey.generate_key(auto_kid=True)

    def authorize(self, address, claims, userinfo=None, key=None):
        """What a person does at the address. Returns where the browser is sent back to."""
        asked = dict(parse_qsl(address.partition("?")[2]))
        now, code = int(time.time()), secrets.token_hex()
        usual = {"iss": self.issuer, "aud": CLIENT_ID, "sub": "id-1", "iat": now, "exp": now + 60}
        claims = usual | {"nonce": asked["nonce"]} | claims
        id_token = jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, key or self.key)
        self.grants[code] = asked["code_challenge"], id_token, {"sub": "id-1", **(userinfo or {})}
        return f"/sign-in/callback?{urlencode({'code': code, 'state': asked['state']})}"

    def sign_in(self, browser, claims, **more):
        return browser.get(self.authorize(browser.get("/sign-in/start").headers["location"], claims, **more))


class _Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        if provider.is_down:
            self._answer(502, {})
        elif self.path == "/keys":
            self._answer(200, {"keys": [provider.key.as_dict(private=False)]})
        elif self.path == "/me":
            self._answer(200, provider.grants[self.headers["authorization"].split()[1]][2])
        elif self.path.removeprefix("/alias") == "/.well-known/openid-configuration":
            paths = {"authorization_endpoint": "/auth", "token_endpoint": "/token", "userinfo_endpoint": "/me"}
            addresses = {name: provider.issuer + path for name, path in (paths | {"jwks_uri": "/keys"}).items()}
            self._answer(
                200, addresses | {"issuer": provider.issuer, "id_token_signing_alg_values_supported": ["ES256"]}
            )
        else:
            self._answer(404, {})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        challenge, id_token, _ = self.server.grants[form["code"]]
        credentials = unquote(base64.b64decode(self.headers["authorization"].split()[1]).decode())
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if credentials != f"{CLIENT_ID}:{self.server.secret}":
            self._answer(401, {"error": "invalid_client"})
        elif proof.decode() != challenge:
            self._answer(400, {"error": "invalid_grant"})
        else:
            self._answer(200, {"access_token": form["code"], "token_type": "Bearer", "id_token": id_token})

    def _answer(self, status, body):
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())
