"""The routes that steer and repair, and who may use them."""

import pytest

from streamer import times
from streamer.errors import InputError
from streamer.web.access import Access
from tests.support.deployment import wait_for
from tests.support.terminal import with_worker
from tests.web.server import BEARER, TOKEN, Server

OPERATOR_TOKEN = "the-operators-own-token"
OPERATOR = {"Authorization": f"Bearer {OPERATOR_TOKEN}"}
DAY = "2026-04-23"
DEFINITIONS = {
    "assets": ["a", "b"],
    "triggers": {
        "first": {"when": "a", "partition_by": "start_of_day", "outlets": ["b"]},
        "second": {"when": "b", "partition_by": "start_of_day"},
    },
}


@pytest.fixture(scope="module")
def place(kafka, tmp_path_factory):
    with with_worker(kafka, tmp_path_factory.mktemp("repairing"), DEFINITIONS) as terminal:
        yield terminal.deployment


@pytest.fixture(scope="module")
def server(place):
    (place.folder / "operator").write_text(f"{OPERATOR_TOKEN}\n")
    return Server(place, "--operator-token-file", place.folder / "operator", token=TOKEN).wait_until("live")


def post(server, path, status=200, **body):
    response = server.http.post(f"/api/v1{path}", json=body, headers=OPERATOR)
    assert response.status_code == status, response.text
    return response.json()


def test_only_the_operator_token_changes_anything(server, place):
    described = server.api("/openapi.json")["paths"]
    changes = [
        path for path, each in described.items() if each.get("post", {}).get("security") == [{"operator_token": []}]
    ]
    signed_in = server.client()
    signed_in.post("/sign-in", data={"token": TOKEN, "next": "/"})
    sent = len(place.messages(place.names.control))

    assert len(changes) == 15 and signed_in.get("/api/v1/triggers").status_code == 200
    for path in (each.format(name="first", backfill_id="x") for each in changes):
        assert server.client().post(path).status_code == 401
        assert signed_in.post(path).status_code == 401
        assert server.client(BEARER).post(path).status_code == 403
    assert len(place.messages(place.names.control)) == sent
    assert server.client(OPERATOR).get("/api/v1/triggers").status_code == 200
    assert server.client(OPERATOR).post("/api/v1/events", json={"asset": "a"}).status_code == 401


def test_without_an_operator_token_only_dev_on_loopback_steers(place):
    refused = Server(place).http.post("/api/v1/triggers/first/pause")

    assert refused.status_code == 403 and "--operator-token-file" in refused.json()["error"]
    assert Access("127.0.0.1", None, trusts_loopback=True).anyone_may_steer
    assert not Access("127.0.0.1", TOKEN, trusts_loopback=True).anyone_may_steer
    assert not Access("0.0.0.0", None, allow_anonymous=True, trusts_loopback=True).anyone_may_steer
    with pytest.raises(InputError, match="must differ"):
        Access("127.0.0.1", TOKEN, operator_token=TOKEN)


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("/triggers/first/pause", {"dryrun": True}, 400, "dryrun"),
        ("/triggers/first/pause", {"dry_run": "yes"}, 400, "dry_run"),
        ("/triggers/frist/pause", {}, 404, "Did you mean first?"),
        ("/triggers/first/fire", {"partition_keys": [""]}, 400, "partition key"),
        ("/runs/rerun", {}, 400, "run_ids"),
        ("/runs/rerun", {"run_ids": ["x"]}, 404, "no run"),
        ("/assets/mark", {"assets": []}, 400, "assets"),
        ("/assets/mark", {"assets": ["a"], "from_partition": DAY, "to_partition": "2026-05"}, 400, "one grain"),
        ("/asset/skip", {"asset": "nothing"}, 404, "No asset is called"),
        ("/asset/complete", {"asset": "a", "through": "2999-01-01"}, 400, "in the future"),
        ("/triggers/first/mark", {}, 400, "which partition"),
        ("/backfills/x/cancel", {}, 404, "no backfill"),
    ],
)
def test_a_mistake_is_named(server, path, body, status, said):
    assert said in post(server, path, status, **body)["error"]


def test_a_failure_is_traced_and_repaired_and_each_other_change_is_made(server, place):
    def done(path, **body):
        assert {each["status"] for each in post(server, path, dry_run=True, **body)["outcomes"]} == {"planned"}
        answer = post(server, path, by="ops", **body)
        assert {each["status"] for each in answer["outcomes"]} == {"done"}
        place.settle()
        return answer

    place.publish("a", partition_key=DAY)
    (failed,) = place.runs_of("first")
    place.report(failed, "failed")
    wait_for(lambda: server.api("/triggers/second/upstream", partition_key=DAY)["causes"][0]["kind"] == "failed")

    rerun = done("/runs/rerun-failed", since=times.iso(times.now() - times.HOUR))["outcomes"][0]
    assert rerun["rerun_of"] == failed.run_id and place.runs_of("first")[-1].requested_by == "ops"
    done("/runs/cancel", run_ids=[rerun["run_id"]])
    done("/runs/rerun", run_ids=[failed.run_id])
    assert len(done("/asset/retract", asset="a", partition_key=DAY)["affected"]) == 3
    done("/triggers/first/clear", partition_key=DAY)
    assert not post(server, "/triggers/first/clear", 409, partition_key=DAY)["ok"]
    done("/triggers/second/fire", partition_keys=[DAY])
    done("/triggers/second/pause")
    queued = post(server, "/triggers/second/backfill", 202, from_partition=DAY, to_partition=DAY, wait=0)
    place.settle()
    backfill = queued["outcomes"][0]["request_id"]
    assert server.column("/backfills", "id") == [backfill]
    done(f"/backfills/{backfill}/cancel")
    done("/triggers/second/resume")
    assert server.column("/backfills", "state", trigger="second") == ["cancelled"]
    assert [run.reason for run in place.runs_of("second")] == ["manual"]


def test_an_asset_is_said_to_be_complete(server):
    post(server, "/asset/complete", asset="a", through="2025-05-01T06:00", by="<ops>")

    assert wait_for(lambda: server.api("/asset", name="a")["complete_through"]) == "2025-05-01T06:00:00+00:00"
    assert "said by <ops>" in server.page("/asset?name=a").text.partition("Complete through")[2]


def test_keys_are_marked_skipped_listed_and_backfilled(server, place):
    may = [f"2025-05-0{day}" for day in range(1, 6)]
    within = {"from_partition": may[0], "to_partition": may[4]}

    post(server, "/assets/mark", assets=["a"], from_partition=may[0], to_partition=may[1])
    post(server, "/asset/skip", asset="a", partition_keys=[may[3]])
    post(server, "/triggers/first/mark", partition_keys=[may[0]])

    assert server.column("/asset/partitions", "standing", name="a", **within) == ["present", "skipped"]
    assert server.column("/asset/partitions", "from_partition", name="a", missing=True, **within) == [may[2], may[4]]
    planned = post(server, "/triggers/first/backfill", missing=True, dry_run=True, **within)
    assert [row["partition_key"] for row in planned["affected"]] == [may[1]]
    taken = post(server, "/asset/retract", asset="a", partition_key=may[0], downstream=True)
    assert [(each["asset"], each["trigger"]) for each in taken["outcomes"]] == [("a", "first"), ("b", "second")]
    assert not post(server, "/asset/retract", 409, asset="a", partition_key=may[2])["ok"]
