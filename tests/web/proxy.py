"""A TLS proxy on loopback. Like nginx as it comes, it names the server in `Host` and says nothing of the TLS."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import httpx

from streamer.local.ports import LOOPBACK
from tests.deploy.secured import write_certificate
from tests.support.deployment import PATIENCE_SECONDS


class _Proxy(ThreadingHTTPServer):
    request_queue_size = 128  # The usual 5 are fewer than a browser opens at once, and the rest would wait for seconds.


@contextmanager
def tls_proxy(urls, folder):
    """Each request goes to the next of the servers."""
    turns = count()

    class Forwarding(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # A browser keeps its connections, and spares a handshake for each file.
        disable_nagle_algorithm = True

        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = [(name, value) for name, value in self.headers.items() if name.lower() != "host"]
            url = urls[next(turns) % len(urls)]
            answer = httpx.request(
                self.command,
                url + self.path,
                headers=headers,
                content=body,
                timeout=PATIENCE_SECONDS,
                trust_env=False,
                verify=context,
            )
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.multi_items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)

        def do_POST(self):
            self.do_GET()

    write_certificate(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "broker.pem")
    with _Proxy((LOOPBACK, 0), Forwarding) as proxy:
        proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"https://{LOOPBACK}:{proxy.server_port}"
        finally:
            proxy.shutdown()
