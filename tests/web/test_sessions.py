"""A token's session at its end."""

from contextlib import closing

import pytest

from streamer.local.broker import LocalKafka
from streamer.local.ports import free_ports
from tests.support.deployment import PATIENCE_SECONDS, Deployment, wait_for
from tests.web.server import TOKEN, Page, Server
from tests.web.works import signed_in


@pytest.mark.parametrize(
    ("path", "wanted"), [("/do/retract", "/do/retract?asset=a%26b&partition_key=k"), ("/sign-out", "/")]
)
def test_signing_in_after_a_post_that_came_too_late_leads_to_its_preview(server, path, wanted):
    refused = server.client().post(path, data={"asset": "a&b", "partition_key": "k", "request_id": "1", "by": "ada"})
    assert refused.status_code == 401
    assert ("input", {"name": "next", "type": "hidden", "value": wanted}) in Page(refused.text).tags


def test_the_api_page_gives_each_fields_type_and_each_routes_token(server):
    sections = server.http.get("/api-reference").text.split("<section")
    for route, *expected in [
        ("/runs", "Needs Either token", "limit integer, by default 50"),
        ("/events", "Needs The API token", "asset string, required", "partition_key string or null"),
        ("/runs/rerun", "Needs The operator token", "run_ids list of string, required", "dry_run boolean"),
    ]:
        [text] = (Page(each).text for each in sections if f"<code>/api/v1{route}</code>" in each)
        assert all(each in text for each in expected), text
    routes = [Page(each).text for each in sections if "<code>/api/v1/" in each]
    assert len(routes) == sum(map(len, server.api("/openapi.json")["paths"].values()))
    for text in routes:
        assert ("Needs The" if "POST /api" in text else "Needs Either") in text, text


@pytest.mark.thorough
def test_a_sign_out_while_kafka_is_down_reaches_every_server_and_outlasts_a_restart(kafka_installed, tmp_path):
    [port] = free_ports(1)
    with closing(Deployment(f"127.0.0.1:{port}", tmp_path, shards=1)) as deployment:

        def start(disk):
            return Server(deployment, token=TOKEN, env={"STREAMER_INDEX_DIR": str(tmp_path / disk)})

        with LocalKafka(tmp_path / "kafka", port) as kafka:
            deployment.apply({"assets": ["a"], "triggers": {"t": {"when": "a"}}})
            lasting, killed = (start(disk).wait_until("stale") for disk in ("lasting", "killed"))
            browsers = [signed_in(server, TOKEN) for server in (lasting, killed, lasting)]
            copies = [{"Cookie": "=".join(*browser.cookies.items())} for browser in browsers]
            kafka.kill()
        for browser in browsers[:2]:
            browser.post("/sign-out")
        wait_for(lambda: "do not know of a sign-out yet" in lasting.process.log.read_text())
        killed.process.kill()
        killed.process.wait(PATIENCE_SECONDS)
        restarted, new = start("killed"), start("new")
        assert restarted.client(copies[1]).get("/").status_code == 401
        assert new.client(copies[0]).get("/").status_code == 503

        with LocalKafka(tmp_path / "kafka", port):
            wait_for(lambda: [new.client(copy).get("/").status_code for copy in copies] == [401, 401, 200])
            wait_for(lambda: not list(tmp_path.rglob("*.sign-out")))
            for server in (lasting, restarted, new):
                server.process.terminate()
                assert server.process.wait(PATIENCE_SECONDS) == 0
            assert start("another").wait_until("stale").client(copies[0]).get("/").status_code == 401
            deployment.close()
