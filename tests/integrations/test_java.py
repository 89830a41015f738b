import json
from pathlib import Path

import pytest

from streamer import times
from streamer.messages.formats import SCHEMAS
from tests.integrations.downloads import AVRO_AND_KAFKA
from tests.integrations.tools import maven_classpath, run

pytestmark = pytest.mark.extended


def test_an_event_from_java_fires_a_run_that_java_reads(deployment, tmp_path):
    trigger = {"when": "sales", "partition_by": "start_of_day", "params": {"to": "finance"}}
    deployment.apply({"assets": ["sales"], "triggers": {"report": trigger}})
    deployment.worker()
    classpath = maven_classpath(tmp_path, *AVRO_AND_KAFKA)
    relay = Path(__file__).parent / "java/Relay.java"
    arguments = [SCHEMAS, deployment.connection.bootstrap_servers, deployment.prefix]

    read = json.loads(
        run("java", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-cp", classpath, relay, *arguments)
    )

    (fired,) = deployment.runs(1)
    assert (read["run_id"], read["fired_at"]) == (fired.run_id, times.to_instant(fired.fired_at))
    assert (read["trigger"], read["partition_key"], read["revision"]) == ("report", "2026-04-23", 1)
    assert json.loads(read["params"]) == {"to": "finance"}
    (event,) = read["events"]
    assert (event["id"], json.loads(event["extra"])) == ("from-java", {"city": "Kraków"})
    assert fired.events[0].time.isoformat() == "2026-04-23T00:00:00.000001+00:00"
