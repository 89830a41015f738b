import logging
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streamer.http.client import Exchange, NoAnswer
from streamer.http.webhooks import Webhook, WebhookFailed
from streamer.runner.jobs import Patience, TimedOut
from tests.deploy.secured import write_certificate
from tests.support.deployment import wait_for
from tests.support.http_server import serving


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


def post(url, *headers, timeout=30, refusal_bytes=0):
    patience = Patience(timeout=timeout, interrupt=threading.Event())
    Webhook(url, headers).post({"a": 1}, "key/1", timeout, patience.wait_for, refusal_bytes)


@contextmanager
def raw_server(respond, certificates=None):
    """`respond` writes the whole answer. With a folder of `certificates`, the server speaks TLS."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            respond(self.wfile.write)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificates:
            write_certificate(certificates)
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certificates / "broker.pem")
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if certificates else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_the_request_has_the_users_headers_once_and_no_log_has_its_url(caplog):
    caplog.set_level(logging.DEBUG)
    with serving(lambda request: (204, "")) as server:
        post(f"{server.url}/hunter2?é", "content-TYPE: text/plain", "user-agent: mine", "X-Key: hunter3 ")

    (request,) = server.requests
    assert (request.path, request.body) == ("/hunter2?%C3%A9", b'{"a": 1}')
    names = ("Content-Type", "User-Agent", "X-Key", "Idempotency-Key")
    assert list(map(request.headers.get_all, names)) == [["text/plain"], ["mine"], ["hunter3"], ["key%2F1"]]
    assert "hunter" not in caplog.text


def test_a_redirect_is_not_followed():
    with serving(lambda request: (307, "")) as server, pytest.raises(WebhookFailed, match="307; redirects are not"):
        post(server.url)
    assert len(server.requests) == 1


def test_a_proxy_is_used_unless_the_host_is_exempt(monkeypatch):
    with serving(lambda request: (200, "")) as proxy, serving(lambda request: (200, "")) as server:
        monkeypatch.setenv("http_proxy", proxy.url.replace("http://", "ann:secret@"))
        monkeypatch.setenv("all_proxy", "socks5://127.0.0.1:1")
        post(f"{server.url}/first")
        monkeypatch.setenv("no_proxy", "fd00::/8,127.0.0.1")
        post(f"{server.url}/second")

    assert [(each.path, each.headers["Proxy-Authorization"]) for each in proxy.requests] == [
        (f"{server.url}/first", "Basic YW5uOnNlY3JldA==")
    ]
    assert [each.path for each in server.requests] == ["/second"]


def test_a_proxy_that_refuses_or_is_not_http_is_named(monkeypatch, nowhere):
    with serving(lambda request: (200, "")) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url)
        with pytest.raises(WebhookFailed, match=r"the proxy answered 501$"):
            post(f"https://{nowhere}")
    monkeypatch.setenv("https_proxy", f"socks5://ann:secret@{nowhere}")
    with pytest.raises(WebhookFailed, match=r"did not answer: https_proxy must name an HTTP proxy$"):
        post(f"https://{nowhere}")


def test_a_certificate_must_be_one_that_the_system_trusts(tmp_path, monkeypatch):
    with raw_server(lambda write: write(b"HTTP/1.0 200 OK\r\n\r\n"), tmp_path) as url:
        with pytest.raises(WebhookFailed, match="certificate verify failed"):
            post(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
        post(url)


def test_a_time_out_closes_a_tls_connection_although_bytes_keep_coming(tmp_path, monkeypatch):
    has_begun, hung_up = threading.Event(), threading.Event()

    def drip(write):
        with suppress(OSError):
            write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            has_begun.set()
            while not hung_up.wait(0.02):
                write(b"x")
        hung_up.set()

    def give_up(has_ended):
        assert has_begun.wait(30)
        raise TimedOut("too slow")

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    with raw_server(drip, tmp_path) as url:
        with pytest.raises(TimedOut):
            Webhook(url).post({}, "key", 600, give_up)
        wait_for(hung_up.is_set, "the connection to close")


def test_nothing_is_sent_after_an_abort_that_came_before_the_connection():
    exchange = Exchange()
    exchange.abort()
    with socket.create_server(("127.0.0.1", 0)) as server:
        with (
            pytest.raises(NoAnswer),
            exchange.open("POST", f"http://127.0.0.1:{server.getsockname()[1]}", {}, b"x", 30),
        ):
            pass
        with server.accept()[0] as connection:
            assert connection.recv(100) == b""


def test_only_the_start_of_an_endless_refusal_is_read():
    def refuse(write):
        with suppress(OSError):
            write(b"HTTP/1.0 500 No\r\n\r\n")
            for _ in range(100_000):
                write(b"x" * 1000)

    with raw_server(refuse) as url, pytest.raises(WebhookFailed) as failure:
        post(url, refusal_bytes=10)
    assert failure.value.answer.body == b"x" * 10


def test_an_answer_that_is_not_http_is_not_quoted():
    with raw_server(lambda write: write(b"hunter2\r\n\r\n")) as url, pytest.raises(WebhookFailed) as failure:
        post(url)
    assert str(failure.value).endswith("did not answer: it closed the connection early, or does not speak HTTP")
