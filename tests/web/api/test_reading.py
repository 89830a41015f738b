import jsonschema
import pytest

from tests.web.shop import MARKUP, ODD_ASSET


def test_the_overview_says_what_is_late_and_why(server):
    overview = server.api("/overview")
    assert overview["counts"] == {
        "triggers": 8,
        "overdue": 1,
        "waiting": 2,
        "paused": 1,
        "failing_partitions": 1,
        "failed_runs": 1,
        "dead_letters": 1,
        "lost_runners": 0,
        "undeclared_assets": 1,
    }
    [late] = overview["overdue"]
    assert (late["name"], late["partition_key"], late["summary"]) == ("late", "eu", "overdue, still waiting for report")
    assert [row["name"] for row in overview["waiting"]] == ["paused", "daily", "mailing"]
    assert [(run["trigger"], run["message"]) for run in overview["failed_runs"]] == [("odd", MARKUP)]


def test_triggers_are_ordered_searched_filtered_and_paged(server):
    assert server.column("/triggers", "name", limit=4) == ["late", "paused", "daily", "mailing"]
    assert server.column("/triggers", "name", q="INVENTORY") == ["late", "paused"]
    page = server.api("/triggers", state="waiting", offset=1, limit=1)
    assert (page["total"], [row["name"] for row in page["items"]]) == (2, ["mailing"])


@pytest.mark.parametrize(("name", "key"), [("daily", None), ("daily", "2026-04-23"), ("nightly", None)])
def test_a_trigger_is_explained_as_the_command_explains_it(server, shop, name, key):
    [printed] = shop.json("explain", name, *(["--partition", key] if key else []))
    answered = server.api(f"/triggers/{name}", **({"partition_key": key} if key else {}))
    moving = dict.fromkeys(["as_of", "lag_seconds", "notes"])
    assert answered | moving == printed | moving


def test_partitions_are_ordered_searched_filtered_and_paged(server):
    def keys(name, **parameters):
        return server.column(f"/triggers/{name}/partitions", "partition_key", **parameters)

    assert keys("mailing", offset=1, limit=2) == ["customer-128", "customer-127"]
    assert keys("mailing", state="settled") == ["customer-007"]
    assert keys("mailing", state="waiting", q="R-00") == [f"customer-00{digit}" for digit in "986543210"]
    assert server.api("/triggers/mailing/partitions", state="waiting")["total"] == 129
    assert (keys("late", state="overdue"), keys("late", state="waiting")) == (["eu"], [])
    assert (keys("paused", state="held"), keys("paused", state="waiting")) == (["eu"], [])
    assert server.column("/triggers/daily/partitions", "state") == ["waiting", "fired"]


def test_assets_are_found_by_any_name(server):
    sales = server.api("/asset", name="s3://lake/sales/")
    assert (sales["name"], sales["consumers"]) == ("sales", ["daily"])
    assert (sales["events"][-1]["partition_key"], sales["events"][-1]["extra"]) == ("2026-04-22", {"rows": 7})
    assert server.api("/asset", name=ODD_ASSET)["events"][0]["extra"] == {MARKUP: MARKUP}
    assert server.api("/asset", name="inventry")["did_you_mean"] == "inventory"
    assert server.column("/assets", "name", q="S3://lake") == ["sales"]
    assert server.column("/assets", "name", declared=False) == ["inventry"]


def test_a_run_has_its_status_and_the_events_behind_it(server, shop):
    [fired] = [run.to_dict() for run in shop.runs() if run.trigger == "daily"]
    assert server.column("/runs", "run_id", status="succeeded", q="2026-04") == [fired["run_id"]]
    run = server.api(f"/runs/{fired['run_id']}")
    assert (run["status"], run["group"], len(run["events"])) == ("succeeded", "jobs", 25)
    assert all(run[field] == value for field, value in fired.items() if field != "type")


def test_notices_and_dead_letters(server):
    assert sorted(server.column("/notices", "kind")) == ["overdue", "rejected"]
    assert server.column("/notices", "trigger", kind="overdue") == ["late"]
    assert server.column("/dead-letters", "preview", replayed=False) == [MARKUP]
    assert server.column("/dead-letters", "preview", replayed=True) == []


def test_the_graph_follows_conditions_and_outlets(server):
    graph = server.api("/graph", asset="report")
    names = [node["name"] for node in graph["nodes"]]
    edges = {(names[edge["source"]], names[edge["target"]]) for edge in graph["edges"]}
    assert edges >= {("sales", "daily"), ("daily", "report"), ("report", "late")}
    assert names[graph["focus"]] == "report"
    assert "mailing" not in names
    assert len(server.api("/graph")["nodes"]) == graph["total"] == 17


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/triggers/dayly", 404, "Did you mean daily?"),
        ("/asset?name=sale", 404, "Did you mean sales?"),
        ("/runs/nothing", 404, "Kafka holds no run"),
        ("/nothing", 404, "nothing at this address"),
        ("/asset", 400, "name: Field required"),
        ("/triggers?limit=1001", 400, "limit"),
        ("/triggers?offset=-1", 400, "offset"),
        ("/runs?status=great", 400, "'succeeded'"),
        ("/triggers/posted/partitions", 400, "not partitioned"),
        ("/triggers/posted?partition_key=x", 400, "not partitioned"),
        ("/graph?asset=sales&trigger=daily", 400, "not both"),
    ],
)
def test_a_bad_request_names_its_cause(server, path, status, cause):
    response = server.http.get(f"/api/v1{path}")
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_every_answer_fits_its_openapi_schema(server):
    description = server.api("/openapi.json")
    run_id = server.column("/runs", "run_id")[0]
    readable = {path: methods["get"] for path, methods in description["paths"].items() if "get" in methods}
    assert len(readable) == 25
    for path, operation in readable.items():
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        validator = jsonschema.Draft202012Validator(schema | {"components": description["components"]})
        validator.validate(
            server.http.get(path.format(name="daily", run_id=run_id, id=0), params={"name": "sales"}).json()
        )
        assert not validator.is_valid({}), path
