"""`streamer try` on a real dbt project."""

import json

import pytest

from tests.integrations.dbt.test_real_import import SOURCES, TABLES, project  # noqa: F401
from tests.support.terminal import streamer

pytestmark = [pytest.mark.thorough, pytest.mark.usefixtures("project")]


@pytest.mark.parametrize(("arguments", "assets"), [(["build"], TABLES), (["source", "freshness"], SOURCES)])
def test_dbts_events_are_shown_and_are_neither_sent_nor_remembered(tmp_path, dbt_env, nowhere, arguments, assets):
    trigger = {"manual": True, "job": {"dbt": arguments, "env": dbt_env}}
    (file := tmp_path / "defs.yaml").write_text(json.dumps({"triggers": {"t": trigger}}))
    for _ in range(2):
        printed = streamer("--bootstrap-servers", nowhere, "try", file, "t", "--json").out
        assert sorted(json.loads(line)["asset"] for line in printed.splitlines()) == assets
