import pytest

from streamer import times
from streamer.web.access import Access
from tests.web.server import BEARER, TOKEN, Server

EVENT = {"asset": "inbox"}


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Basic {TOKEN}"}])
@pytest.mark.parametrize("path", ["/", "/nothing", "/api/v1/status", "/api/v1/openapi.json"])
def test_with_a_token_nothing_is_shown_without_it(server, shop, path, headers):
    response = server.client(headers).get(path)
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert shop.prefix not in response.text


def test_probes_need_no_token_and_errors_beside_them_show_nothing(server, shop):
    stranger = server.client()
    assert [stranger.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ok\n"]
    refused = [
        stranger.get("/static/nothing"),
        stranger.post("/healthz"),
        stranger.post("/sign-in", content="x" * 10**5),
    ]
    assert [response.status_code for response in refused] == [404, 405, 413]
    assert not any(shop.prefix in response.text for response in refused)


def test_a_cookie_reads_and_cannot_publish(server):
    browser = server.client()
    assert "That is not the token" in browser.post("/sign-in", data={"token": "żle"}).text
    assert not browser.cookies

    response = browser.post("/sign-in", data={"token": TOKEN, "next": "/runs?status=failed"})
    assert response.headers["location"] == "/runs?status=failed"
    assert "HttpOnly" in response.headers["set-cookie"]
    assert TOKEN not in response.headers["set-cookie"]
    assert browser.get("/api/v1/triggers").status_code == 200
    assert browser.post("/api/v1/events", json=EVENT).status_code == 401

    browser.post("/sign-out")
    assert browser.get("/").status_code == 401
    assert TOKEN not in server.process.log.read_text()


@pytest.mark.parametrize("wanted", ["//example.test", "/\\example.test", "https://example.test", "/\t/x", "/\r\nX: y"])
def test_signing_in_leads_only_to_this_server(server, wanted):
    assert server.client().post("/sign-in", data={"token": TOKEN, "next": wanted}).headers["location"] == "/"


def test_a_session_ends_with_its_time_or_its_token():
    access, later = Access("127.0.0.1", TOKEN), times.now() + times.DAY
    assert access.is_session(access.session(later))
    assert not access.is_session(access.session(times.now() - 1))
    assert not access.is_session(access.session(later).replace(str(later), str(later + 1)))
    assert not Access("127.0.0.1", "another").is_session(access.session(later))


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8080", 200), ("[::1]:8080", 200), ("127.0.0.1", 200), ("example.test", 403), ("127.0.0.1.test", 403)],
)
def test_without_a_token_it_answers_only_as_localhost(tokenless, shop, host, status):
    response = tokenless.http.get("/", headers={"Host": host})
    assert (response.status_code, shop.prefix in response.text) == (status, status == 200)
    assert tokenless.http.get("/healthz", headers={"Host": host}).status_code == 200


@pytest.mark.parametrize(
    "headers", [{"Origin": "http://example.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_another_site_cannot_post(server, tokenless, headers):
    for each in (server, tokenless):
        response = each.client(headers).post("/sign-in", data={"token": TOKEN})
        assert (response.status_code, response.text) == (403, "Another site's page may not post here.")


@pytest.mark.parametrize("path", ["/api/v1/events", "/api/v1/lineage"])
def test_publishing_is_off_until_a_token_is_set(tokenless, path):
    response = tokenless.http.post(path, json=EVENT, headers=BEARER)
    assert response.status_code == 403
    assert "STREAMER_API_TOKEN" in response.json()["error"]


def test_anonymous_readers_still_need_the_token_to_publish(shop, tmp_path):
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    server = Server(shop, "--allow-anonymous", "--token-file", tmp_path / "token")
    assert server.http.get("/api/v1/status", headers={"Host": "example.test"}).status_code == 200
    assert server.http.post("/api/v1/events", json=EVENT).status_code == 401
    assert server.http.post("/api/v1/events", json=EVENT, headers=BEARER).status_code == 200
    server.process.terminate()
