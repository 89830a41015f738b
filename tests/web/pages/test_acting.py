"""The pages that change things, and who may use them."""

from contextlib import closing

import pytest

from tests.support.deployment import Deployment, wait_for
from tests.web.forms import preview
from tests.web.server import BEARER, TOKEN, Page, Server
from tests.web.works import OPERATOR_TOKEN, Works, signed_in

DAY = "2026-04-23"
DAILY = {"partition_by": "start_of_day"}
DEFINITIONS = {
    "assets": ["a", "b", "c", "never"],
    "triggers": {
        "guarded": {"when": "never"},
        "steered": {"when": "a", **DAILY},
        "filled": {"when": "never", "outlets": ["b"], **DAILY},
        "joined": {"when": "b & c", **DAILY},
        "ticking": {"schedule": "0 0 29 2 *"},
    },
}


@pytest.fixture(scope="module")
def works(kafka, tmp_path_factory):
    with closing(Deployment(kafka.bootstrap_servers, tmp_path_factory.mktemp("acting"))) as deployment:
        yield Works(deployment, DEFINITIONS, TOKEN)


@pytest.fixture
def act(works):
    """Previews an action and confirms it, as a browser would. It returns both pages' texts."""
    browser = signed_in(works.server, OPERATOR_TOKEN)

    def act(name, clicks=1, **fields):
        written = len(works.deployment.messages(works.deployment.names.control))
        shown = preview(browser, name, **fields)
        assert len(works.deployment.messages(works.deployment.names.control)) == written
        for _ in range(clicks):
            answer = shown.confirm(by="the night shift")
            assert answer.status == 200, answer.text
        return shown.text, answer.text

    return act


def test_only_an_operators_own_pages_change_anything(works):
    server, form = works.server, {"trigger": "guarded"}
    reader, operator = signed_in(server, TOKEN), signed_in(server, OPERATOR_TOKEN)
    forger = server.client()
    forger.cookies[f"{works.deployment.prefix}.operator"] = reader.cookies[f"{works.deployment.prefix}.session"]
    refused = [
        server.client().post("/do/pause", data=form),
        forger.post("/do/pause", data=form),
        reader.get("/do/pause", params=form),
        reader.post("/do/pause", data=form),
        server.client(BEARER).post("/do/pause", data=form),
        operator.post("/do/pause", data=form, headers={"Origin": "http://example.test"}),
        operator.post("/do/pause", data=form, headers={"Sec-Fetch-Site": "same-site"}),
        operator.post("/api/v1/triggers/guarded/pause"),
        operator.post("/api/v1/events", json={"asset": "never"}),
        reader.post("/sign-in", data={"token": TOKEN, "operator": "yes"}),
    ]
    assert [response.status_code for response in refused] == [401, 401, 403, 403, 403, 403, 403, 401, 401, 401]
    assert not works.steering.explain("guarded")["paused"]


def test_without_an_operator_token_no_action_is_offered(tokenless):
    assert not any(link.startswith("/do/") for link in tokenless.page("/triggers/daily").links)
    assert tokenless.http.post("/do/pause", data={"trigger": "daily"}).status_code == 403


def test_pause_resume_fire_cancel_and_rerun(works, act):
    assert "Would pause steered" in act("pause", trigger="steered")[0]
    works.publish("a", DAY)
    works.shows("/triggers/steered", "ready, but held back")
    assert "fire what is ready of its 1 waiting partition" in act("resume", trigger="steered")[0]
    [first] = works.runs("steered", 1)
    assert "It will not start" in act("cancel", run_id=first.run_id)[1]
    act("rerun", run_id=first.run_id, clicks=2)
    works.report(works.runs("steered", 2)[1], "failed")
    works.shows("/failing", "steered")
    act("rerun-failed", trigger="steered")
    act("fire", trigger="steered", partition_key="2026-04-24")
    runs = works.runs("steered", 4)
    assert [run.reason for run in runs] == ["assets", "rerun", "rerun", "manual"]
    assert (runs[-1].partition_key, runs[-1].requested_by) == ("2026-04-24", "the night shift")


def test_a_range_is_backfilled_and_cancelled(works, act):
    shown, _ = act("backfill", trigger="filled", from_partition="2026-04-01", to_partition="2026-04-03")
    assert "Would backfill 3 partitions of filled" in shown
    assert "Leads tojoined 2026-04-01" in shown
    [id] = {run.request_id for run in works.runs("filled", 3)}
    assert "Cancelled 3 pending runs" in act("cancel-backfill", id=id)[1]
    works.shows("/backfills", "3 cancelled")
    act("backfill-ticks", trigger="ticking", from_tick="2024-01-01", to_tick="2024-12-31")
    assert works.runs("ticking", 1)[0].ds == "2024-02-29"


def test_retract_and_replay(works, act):
    works.publish("c", DAY)
    works.shows("/triggers/joined", "waiting for b")
    assert f"Would retract c [{DAY}] from joined" in act("retract", asset="c", partition_key=DAY)[0]
    works.shows("/notices", "retracted joined")
    works.deployment.produce(works.deployment.names.events, b"junk")
    [id] = wait_for(lambda: works.server.column("/dead-letters", "id"))
    assert f"Sent the dead letter {id}" in act("replay", id=id)[1]
    works.shows("/dead-letters", "Failed again")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/do/backfill?trigger=filled&from_partition=soon&to_partition=2026-04-03", "soon"),
        ("/do/pause?trigger=steerd", "Did you mean steered?"),
        ("/do/rerun", "This needs `run_id`"),
        ("/do/replay?id=x", "id is a number"),
    ],
)
def test_a_mistake_is_named_and_nothing_can_be_confirmed(works, path, cause):
    response = signed_in(works.server, OPERATOR_TOKEN).get(path)
    assert response.status_code == 400
    assert cause in Page(response.text).text
    assert 'id="confirmation"' not in response.text


def test_a_sign_out_holds_on_every_server_and_a_new_token_ends_the_old(works, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    other = Server(works.deployment, "--token-file", tmp_path / "token")
    wait_for(lambda: other.http.get("/readyz").is_success)
    copies = []
    for token in (TOKEN, OPERATOR_TOKEN):
        browser = signed_in(works.server, token)
        copies.append({"Cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())})
        assert works.server.client(copies[-1]).get("/").status_code == 200
        browser.post("/sign-out")
        assert works.server.client(copies[-1]).get("/").status_code == 401
    wait_for(lambda: other.client(copies[0]).get("/").status_code == 401)

    holders = [
        other.client(BEARER),
        signed_in(other, TOKEN),
        other.client({"Authorization": "Bearer the-token-that-comes-next"}),
    ]
    for written, statuses in (
        (TOKEN, [200, 200, 401]),
        ("the-token-that-comes-next\n", [401, 401, 200]),
        ("", [401, 401, 401]),
    ):
        (tmp_path / "token").write_text(written)
        assert [each.get("/api/v1/status").status_code for each in holders] == statuses
    assert other.client().get("/").status_code == 401
