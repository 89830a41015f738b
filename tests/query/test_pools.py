from streamer.query.pools import pool_report
from streamer.query.view import View
from tests.support.deployment import wait_for
from tests.support.terminal import with_worker


def definitions(name, **more):
    trigger = {"when": "a", "partition_by": "identity", "pool": "db", **more}
    return {"assets": ["a"], "pools": {"db": 1}, "triggers": {name: trigger}}


def test_a_renamed_triggers_slots_are_shown_under_its_present_name(kafka, tmp_path):
    with with_worker(kafka, tmp_path, definitions("load")) as terminal, View(terminal.deployment.connection) as view:
        for key in "xy":
            terminal.deployment.publish("a", partition_key=key)
        (run,) = terminal.deployment.runs(1)
        terminal.apply(definitions("ingest", formerly="load"))
        terminal.deployment.settle()

        def report_with_a_queue():
            view.refresh()
            report = pool_report(view, "db")
            return report["queued"] and report

        report = wait_for(report_with_a_queue)

    assert [(each["trigger"], each["run_id"]) for each in report["holders"]] == [("ingest", run.run_id)]
    assert report["queued"] == {"ingest": 1}
