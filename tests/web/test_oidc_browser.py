"""Signing in from Chromium, through a real provider."""

import re
import shlex
from pathlib import Path

import pytest

from streamer.local.ports import LOOPBACK, free_ports
from tests.support.deployment import wait_for
from tests.web.providers import oidc_server, real_provider
from tests.web.proxy import tls_proxy
from tests.web.server import TOKEN
from tests.web.test_oidc import FINANCE, SHOP

pytestmark = pytest.mark.extended

MANUAL = (Path(__file__).parents[2] / "docs" / "sign-in.md").read_text("utf-8")
ROLES = shlex.split(re.search(r"--viewers.*", MANUAL)[0])
ACCOUNTS = {"sam": ["shop-team", *(f"group-{number}" for number in range(1_000))], "eve": ["guests"], "vi": ["staff"]}


def sign_in(page, login, link="Sign in"):
    page.get_by_role("link", name=link).click()
    page.locator("[name=login]").fill(login)
    page.locator("[name=password]").fill("any")
    page.get_by_role("button", name="Sign-in").click()
    page.get_by_role("button", name="Continue").click()


def test_two_servers_behind_a_tls_proxy(page, deployment, tmp_path):
    deployment.apply(SHOP)
    deployment.apply(FINANCE)
    deployment.worker()
    [port], behind = free_ports(1), []
    with (
        tls_proxy(behind, tmp_path) as url,
        real_provider(port, [url], ACCOUNTS, tmp_path / "broker.pem") as issuer,
    ):
        variables = {"token": TOKEN, "SSL_CERT_FILE": str(tmp_path / "ca.crt")}
        servers = [
            oidc_server(deployment, issuer, url, *ROLES, STREAMER_INDEX_DIR=str(tmp_path / name), **variables)
            for name in ("one", "two")
        ]
        behind += [server.wait_until("live").url for server in servers]

        page.goto(f"{url}/do/pause?trigger=price")
        sign_in(page, "eve")
        assert "eve@example.com is in no group" in page.get_by_role("alert").inner_text()
        sign_in(page, "sam", "Sign in as somebody else")
        page.wait_for_url(f"{url}/do/pause?trigger=price")

        page.get_by_label("Reason").fill("The rates are wrong")
        page.context.clear_cookies(name=re.compile("person"))
        page.get_by_role("button", name="Pause").click()
        page.get_by_role("link", name="Sign in").click()
        page.get_by_label("Reason").fill("The rates are wrong")
        assert page.get_by_label("Your name").count() == 0
        page.get_by_role("button", name="Pause").click()
        page.get_by_text("What happened").wait_for()
        page.get_by_role("link", name="Activity").click()
        page.get_by_role("row", name=re.compile("Pause price sam@example.com verified .* rates are wrong")).wait_for()
        page.goto(f"{url}/do/pause?trigger=close")
        page.get_by_text("belongs to the project finance").wait_for()

        [cookie] = (each for each in page.context.cookies() if each["name"].startswith("__Host-"))
        copies = [server.client({"Cookie": f"{cookie['name']}={cookie['value']}"}) for server in servers]
        assert [copy.get("/").status_code for copy in copies] == [200, 200]
        page.get_by_role("button", name="Sign out").click()
        page.get_by_role("link", name="Sign in").wait_for()
        wait_for(lambda: [copy.get("/").status_code for copy in copies] == [401, 401])


def test_on_loopback_with_a_provider_that_is_down_and_then_has_a_new_key(page, deployment):
    deployment.apply(SHOP)
    port, own_port = free_ports(2)
    url = f"http://localhost:{own_port}"  # For the browser, it and the provider are then different sites.
    server = oidc_server(deployment, f"http://{LOOPBACK}:{port}", url, *ROLES, "--port", own_port, token=TOKEN)
    server.wait_until("stale")
    page.goto(f"{server.url}/triggers/price")
    page.get_by_role("link", name="Sign in").click()
    assert "Cannot reach the identity provider" in page.get_by_role("alert").inner_text()
    for _ in range(2):
        with real_provider(port, [url], ACCOUNTS):
            sign_in(page, "vi")
            page.get_by_text("vi@example.com").wait_for()
        assert page.get_by_role("link", name="Pause…").count() == 0
        page.get_by_role("button", name="Sign out").click()
