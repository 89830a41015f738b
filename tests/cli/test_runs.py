from tests.support.runs import Stage


def test_runs_are_listed_newest_first_and_filtered(deployment):
    stage = Stage(deployment)
    assert deployment.cli("runs", "list").stdout == "No run has fired yet.\n"
    failed, other, latest = stage.fire("t", "k1"), stage.fire("u"), stage.fire("t", "k2")
    stage.report(failed, "failed", message="no\x1b[2J disk")

    listed = deployment.json("runs", "list")
    table = deployment.cli("runs", "list", "t", "--status", "failed", "--limit", 1).stdout.splitlines()

    assert [(row["run_id"], row["status"]) for row in listed] == [
        (latest, "pending"),
        (other, "pending"),
        (failed, "failed"),
    ]
    assert len(table) == 2
    assert table[1].split()[2:6] == ["t", "k1", "assets", "failed"]
    assert table[1].endswith("no\\x1b[2J disk")
    assert "pending, started" in deployment.cli("runs", "list", "--status", "ok", code=2).stderr
