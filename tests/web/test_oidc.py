"""Signing in through a provider, roles, and the record of who did what, over HTTP."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from fastapi import Response
from joserfc.jwk import ECKey

from streamer import times
from streamer.errors import InputError
from streamer.web.oidc.claims import identity_in
from streamer.web.oidc.cookies import Cookies
from streamer.web.oidc.roles import Grant, read_grants
from streamer.web.oidc.settings import read_settings
from tests.support.deployment import Deployment, wait_for
from tests.web.providers import SECRET, MockProvider, oidc_server
from tests.web.server import BEARER, TOKEN, Page
from tests.web.shop import MARKUP
from tests.web.works import OPERATOR_TOKEN

URL = "http://127.0.0.1:8080"
ROLES = ("--viewers", "staff", "--operators", "org:admins:*", "--operators", "sellers:shop")
OPERATOR = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
BY_KEY = {"partition_by": "identity"}
SHOP = {
    "project": "shop",
    "assets": ["raw", "rates", "orders"],
    "triggers": {"load": {"when": "raw", "outlets": ["orders"], **BY_KEY}, "price": {"when": "rates"}},
}
FINANCE = {
    "project": "finance",
    "assets": ["orders", "rates", "books"],
    "triggers": {"close": {"when": "orders", "outlets": ["books"], **BY_KEY}, "convert": {"when": "rates"}},
}


@pytest.fixture(scope="module")
def provider():
    with MockProvider() as provider:
        yield provider
        provider.shutdown()


@pytest.fixture(scope="module")
def firm(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("firm"), shards=1)) as deployment:
        deployment.apply(SHOP)
        deployment.apply(FINANCE)
        deployment.worker()
        yield deployment


@pytest.fixture(scope="module")
def console(firm, provider):
    server = oidc_server(firm, provider.issuer, URL, *ROLES, token=TOKEN, STREAMER_OPERATOR_TOKEN=OPERATOR_TOKEN)
    return server.wait_until("live")


@pytest.fixture(scope="module")
def member(console, provider):
    def browser_of(name, *groups):
        browser = console.client()
        assert provider.sign_in(browser, {"email": name, "groups": groups}).status_code == 303
        return browser

    return browser_of


def confirmation(browser, action, **values):
    preview = browser.get(f"/do/{action}", params=values)
    assert preview.status_code == 200, preview.text
    inputs = (each for tag, each in Page(preview.text.partition('id="confirmation"')[2]).tags if tag == "input")
    return {each["name"]: each["value"] for each in inputs if each.get("type") == "hidden"}


def latest(console, **expected):
    """The newest row of the activity, once it has these values."""
    return wait_for(
        lambda: next((row for row in console.api("/activity")["items"][:1] if expected.items() <= row.items()), None),
        f"the activity to end with {expected}",
    )


def test_a_stranger_is_led_through_the_provider_to_the_page_that_was_asked_for(console, provider, firm):
    browser = console.client()
    refused = browser.get("/runs?status=failed")
    assert (refused.status_code, firm.prefix in refused.text) == (401, False)
    [link] = (each for each in Page(refused.text).links if each.startswith(URL))
    at_provider = browser.get(link.removeprefix(URL)).headers["location"]
    in_another_tab = browser.get("/sign-in/start?next=//example.test").headers["location"]
    groups = ["staff", *(f"cn=group {number},dc=example,dc=com" for number in range(2_000))]
    back = provider.authorize(at_provider, {"email": "vi@example.com"}, userinfo={"groups": groups})
    assert console.client().get(back).status_code == 400
    assert browser.get(back).headers["location"] == "/runs?status=failed"
    assert sum(map(len, browser.cookies.values())) < 1_000
    assert "vi@example.com" in Page(browser.get("/runs").text).text
    assert browser.get(provider.authorize(in_another_tab, {"groups": "staff"})).headers["location"] == "/"
    assert browser.get("/api/v1/triggers").status_code == 200
    assert SECRET not in console.process.log.read_text()


@pytest.mark.parametrize(
    ("claims", "more", "status", "why"),
    [
        ({"groups": ["Staff", "org", "org:admins:*"]}, {}, 403, "id-1 is in no group that may use this server"),
        ({"groups": ["sellers:shop"]}, {}, 403, "--operators needs :PROJECT or :* after that name"),
        ({"roles": ["staff"]}, {}, 403, "--oidc-groups-claim"),
        ({"_claim_names": {"groups": "src1"}}, {}, 403, "too many groups"),
        ({}, {"userinfo": {"sub": "another", "groups": ["staff"]}}, 503, "did not say who you are"),
        ({"groups": ["staff"], "nonce": "another"}, {}, 503, "nonce"),
        ({"groups": ["staff"], "aud": "another"}, {}, 503, "aud"),
        ({"groups": ["staff"], "iss": "http://127.0.0.1/another"}, {}, 503, "iss"),
        ({"groups": ["staff"], "exp": 1}, {}, 503, "this server's clock"),
        ({"groups": ["staff"]}, {"key": ECKey.generate_key()}, 503, "cannot be trusted"),
    ],
)
def test_nobody_else_gets_in(console, provider, claims, more, status, why):
    browser = console.client()
    answer = provider.sign_in(browser, claims, **more)
    assert (answer.status_code, why in Page(answer.text).text) == (status, True), answer.text
    assert not browser.cookies
    assert browser.get("/api/v1/status").status_code == 401


def test_the_providers_troubles_are_explained_and_end_no_session(console, provider, member, monkeypatch):
    viewer, browser = member("vi", "staff"), console.client()
    back = provider.authorize(browser.get("/sign-in/start").headers["location"], {})
    denied = browser.get(f"{back}&error=access_denied&error_description={MARKUP}")
    assert f"access_denied: {MARKUP}" in Page(denied.text).text
    monkeypatch.setattr(provider, "secret", "another")
    assert "STREAMER_OIDC_CLIENT_SECRET" in provider.sign_in(browser, {"groups": ["staff"]}).text
    monkeypatch.setattr(provider, "is_down", True)
    assert "Cannot reach the identity provider" in browser.get("/sign-in/start").text
    assert viewer.get("/").status_code == 200
    monkeypatch.undo()
    provider.rotate_key()
    assert member("vi", "staff").get("/").status_code == 200


def test_a_malformed_answer_is_explained(console, provider):
    browser = console.client()
    back = provider.authorize(browser.get("/sign-in/start").headers["location"], {})
    code, (challenge, _, userinfo) = provider.grants.popitem()
    provider.grants[code] = challenge, None, userinfo
    answer = browser.get(back)
    assert (answer.status_code, "answer is malformed" in answer.text) == (503, True)


def test_a_wrong_issuer_ends_the_command(firm, provider):
    env = {"STREAMER_OIDC_CLIENT_SECRET": SECRET, "STREAMER_WEB_URL": URL}
    options = ("--oidc-issuer", f"{provider.issuer}/alias", "--oidc-client-id", "streamer", *ROLES)
    assert f"calls itself '{provider.issuer}'" in " ".join(firm.cli("serve", *options, code=2, env=env).stderr.split())


@pytest.mark.parametrize(("is_down", "cause"), [(False, "(status 404). Unless the"), (True, "the status 502")])
def test_a_provider_that_may_only_be_restarting_does_not_end_it(firm, provider, monkeypatch, is_down, cause):
    monkeypatch.setattr(provider, "is_down", is_down)
    server = oidc_server(firm, f"{provider.issuer}/gone", URL, *ROLES, token=TOKEN)
    assert cause in server.process.log.read_text()
    assert cause in server.client().get("/sign-in/start").text
    assert server.api("/status")["prefix"] == firm.prefix
    server.process.kill()


def test_tokens_serve_only_programs_and_their_names_are_not_verified(console, member):
    assert console.client().post("/sign-in", data={"token": OPERATOR_TOKEN}).status_code == 401
    assert member("ada", "org:admins").post("/api/v1/events", json={"asset": "raw"}).status_code == 401
    assert console.client(BEARER).post("/api/v1/triggers/convert/clear").status_code == 403
    assert console.client(OPERATOR).post("/api/v1/triggers/convert/clear", json={"by": "ada"}).status_code == 200
    latest(console, action="clear", trigger="convert", by="ada (token)", verified=False)


def test_a_change_records_the_verified_name_and_a_late_confirmation_returns_to_its_preview(console, member):
    seller, viewer = member("sam@example.com", "sellers", "staff"), member("vi", "staff")
    form = confirmation(seller, "pause", trigger="price") | {"by": "somebody else", "reason": MARKUP}
    assert viewer.post("/do/pause", data=form).status_code == 403
    assert viewer.post("/api/v1/triggers/price/pause").status_code == 403
    assert "/do/" not in viewer.get("/triggers/price").text
    [link] = (each for each in Page(console.client().post("/do/pause", data=form).text).links if each.startswith(URL))
    assert "next=%2Fdo%2Fpause%3Ftrigger%3Dprice" in link

    assert seller.post("/do/pause", data=form).status_code == 200
    latest(console, action="pause", trigger="price", by="sam@example.com", verified=True, reason=MARKUP)
    shown = console.page("/activity").text
    assert ("Pause price sam@example.com verified" in shown, MARKUP in shown) == (True, True)
    assert seller.post("/api/v1/triggers/price/resume", json={"by": "somebody else"}).status_code == 200
    latest(console, action="resume", by="sam@example.com", verified=True)


def test_an_operator_of_one_project_changes_no_other(console, member, firm):
    seller, admin = member("sam", "sellers"), member("ada", "org:admins")
    for asset in ("orders", "books"):
        assert admin.post("/api/v1/assets/mark", json={"assets": [asset], "partition_keys": ["k"]}).is_success
    theirs = admin.post("/api/v1/triggers/close/fire", json={"partition_keys": ["k"]}).json()["outcomes"][0]["run_id"]
    firm.report(wait_for(lambda: firm.runs_of("close"))[0], "failed")
    firm.produce(firm.names.events, b"junk")
    firm.settle()
    wait_for(lambda: console.api("/dead-letters")["total"])
    backfill = admin.post("/api/v1/triggers/close/backfill", json={"partition_keys": ["b"]}).json()["outcomes"][0]
    before = latest(console, action="backfill", by="ada")

    for path, body in [
        ("/triggers/close/pause", {}),
        ("/runs/rerun", {"run_ids": [theirs]}),
        ("/runs/cancel", {"run_ids": [theirs]}),
        ("/runs/rerun-failed", {}),
        (f"/backfills/{backfill['request_id']}/cancel", {}),
        ("/assets/mark", {"assets": ["raw", "books"]}),
        ("/asset/skip", {"asset": "rates"}),
        ("/asset/retract", {"asset": "orders", "partition_key": "k", "downstream": True}),
    ]:
        refused = seller.post(f"/api/v1{path}", json=body)
        assert (refused.status_code, "project finance" in refused.text) == (403, True), (path, refused.text)
    for action, values in [("pause", {"trigger": "close"}), ("replay", {"id": "0"})]:
        assert seller.get(f"/do/{action}", params=values).status_code == 403
        assert seller.post(f"/do/{action}", data=confirmation(admin, action, **values)).status_code == 403
    assert console.api("/activity")["items"][0] == before

    wait_for(lambda: console.api("/failing")["total"])
    for path in (
        *("/triggers/close", f"/runs/{theirs}", "/backfills", "/failing", "/dead-letters/0"),
        *("/asset?name=books", "/asset?name=rates", "/asset/clear?name=books"),
    ):
        assert ("/do/" in admin.get(path).text, "/do/" in seller.get(path).text) == (True, False), path
    for path in ("/triggers/price", "/asset?name=orders&partition_key=k", "/asset/clear?name=rates"):
        offered = [link for link in Page(seller.get(path).text).links if link.startswith("/do/")]
        assert {seller.get(link).status_code for link in offered} == {200}, path

    assert seller.post("/api/v1/asset/retract", json={"asset": "orders", "partition_key": "k"}).status_code == 200
    latest(console, action="retract", asset="orders", by="sam", items=["k"], count=1)
    assert admin.post("/do/replay", data=confirmation(admin, "replay", id="0")).status_code == 200
    latest(console, action="replay", by="ada", verified=True, items=["0"])


def test_the_activity_has_a_row_for_each_request_and_follows_a_rename(console, member, firm):
    admin, keys = member("ada: the first", "org:admins"), [f"key-{number}" for number in range(7)]
    body = {"partition_keys": keys, "reason": "Seven at once", "request_id": "sent twice"}
    runs = [each["run_id"] for each in admin.post("/api/v1/triggers/load/fire", json=body).json()["outcomes"]]
    admin.post("/api/v1/triggers/load/fire", json=body)
    assert admin.post("/api/v1/runs/cancel", json={"run_ids": runs, "reason": "Too many"}).status_code == 200
    latest(console, action="cancel", by="ada: the first", verified=True, reason="Too many", count=7)
    firm.apply(SHOP | {"triggers": {"fetch": SHOP["triggers"]["load"] | {"formerly": "load"}}})
    assert "@" in latest(console, action="apply", items=["rename trigger fetch"], verified=False)["by"]

    found = console.api("/activity", q="ADA: THE", limit=1, offset=1)
    [fired] = found["items"]
    assert (found["total"], fired["trigger"], fired["items"], fired["count"]) == (2, "fetch", keys[:5], 7)
    admin.post("/api/v1/triggers/fetch/clear", json={"request_id": "used again"})
    admin.post("/api/v1/triggers/convert/clear")
    admin.post("/api/v1/triggers/fetch/clear", json={"request_id": "used again"})
    wait_for(lambda: console.column("/activity", "trigger", limit=3) == ["fetch", "convert", "fetch"])
    assert "key-4 and 2 more" in console.page("/activity?q=seven").text
    firm.settle()
    assert firm.names.control not in [letter["topic"] for letter in firm.json("dead-letters", "list")]


def test_signing_out_ends_a_copy_of_the_cookie_and_no_other_session(console, member):
    browser, elsewhere = member("vi", "staff"), member("vi", "staff")
    [(name, value)] = browser.cookies.items()
    browser.post("/sign-out")
    for copy in (value, f"{value}=", f"!!!!{value}", "żle"):
        assert console.client({"Cookie": f"{name}={copy}".encode()}).get("/").status_code == 401
    assert elsewhere.get("/").status_code == 200


@pytest.mark.parametrize(("groups", "status"), [(["staff"], 200), ([], 401)])
def test_signing_in_again_ends_the_earlier_session(console, provider, member, groups, status):
    browser = member("ada", "org:admins")
    copy = console.client({"Cookie": "=".join(*browser.cookies.items())})
    provider.sign_in(browser, {"email": "ada", "groups": groups})
    assert [each.get("/api/v1/status").status_code for each in (browser, copy)] == [status, 401]


@pytest.fixture
def settings(monkeypatch):
    def read(issuer="https://id.example.com", operators=("ops",), url="https://streamer.example.com/", secret=SECRET):
        monkeypatch.setenv("STREAMER_WEB_URL", url)
        monkeypatch.setenv("STREAMER_OIDC_CLIENT_SECRET", secret)
        return read_settings(issuer, "streamer", ["staff"] if operators else [], operators, None, None)

    return read


def test_a_session_serves_another_server_until_its_time_its_secret_or_its_role_ends(settings, monkeypatch):
    response, cookies = Response(), Cookies(settings(), "streamer")
    cookies.start_session(response, "ada", {"ops", "staff"})
    cookie, *attributes = response.headers["set-cookie"].split("; ")
    assert {"Secure", "HttpOnly", "SameSite=lax", "Path=/"} <= {*attributes}
    request = SimpleNamespace(cookies=dict([cookie.split("=")]))
    assert Cookies(settings(), "streamer").person(request).role == "operator"
    assert Cookies(settings(operators=["others"]), "streamer").person(request).role == "viewer"
    assert Cookies(settings(secret="another"), "streamer").person(request) is None
    later = times.now() + 12 * times.HOUR
    monkeypatch.setattr(times, "now", lambda: later)
    assert cookies.person(request) is None


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"issuer": None}, "need --oidc-issuer"),
        ({"issuer": "id.example.com"}, "--oidc-issuer must be an address"),
        ({"issuer": "http://id.example.com"}, "must start with https://"),
        ({"secret": ""}, "STREAMER_OIDC_CLIENT_SECRET"),
        ({"url": ""}, "STREAMER_WEB_URL must be an address"),
        ({"url": "https://example.com:port"}, "STREAMER_WEB_URL must be an address"),
        ({"url": "https://example.com/streamer"}, "must have no path"),
        ({"operators": ()}, "Nobody could sign in"),
        ({"operators": ["ops:"]}, "not a project's name"),
        ({"operators": [":shop"]}, "the name of a group"),
    ],
)
def test_mistaken_settings_are_refused(settings, given, cause):
    with pytest.raises(InputError, match=cause):
        settings(**given)


def test_the_project_follows_the_last_colon():
    expected = Grant("a:b"), Grant("a", None), Grant("a:b", frozenset(["shop"])), Grant("a:b", None)
    assert read_grants(["a:b"], ["a", "a:b:shop", "a:b:*"]) == expected


@pytest.mark.parametrize(
    ("claims", "claim", "name"),
    [
        ({"email": "a@b.c", "preferred_username": "a", "groups": "ops"}, "groups", "a@b.c"),
        ({"email": "a@b.c", "email_verified": "false", "cognito:groups": ["ops"]}, "cognito:groups", "id"),
        ({"preferred_username": "a", "realm_access": {"roles": ["ops", 1]}}, "realm_access.roles", "a"),
        ({"email_verified": False, "preferred_username": "a@b.c", "groups": "ops"}, "groups", "id"),
        ({"email_verified": False, "preferred_username": "a", "groups": "ops"}, "groups", "a"),
        ({"preferred_username": "a@b.c", "roles": {"ops": True, "admins": False}}, "roles", "a@b.c"),
        ({"email": "a\nb", "https://example.com/roles": {"ops": {}}}, "https://example.com/roles", "id"),
    ],
)
def test_names_and_groups_as_providers_give_them(claims, claim, name):
    assert identity_in({"sub": "id", **claims}, claim)[:2] == (name, {"ops"})
