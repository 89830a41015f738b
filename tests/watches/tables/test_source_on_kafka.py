"""Watches of tables, with real Kafka, and with a real S3-compatible server."""

import pytest

from streamer import times
from tests.integrations.tools import code_blocks, published
from tests.support.deployment import wait_for
from tests.support.runs import wait_until_it_says
from tests.support.terminal import Terminal
from tests.support.watched_tables import Delta, Iceberg, described_file
from tests.watches.test_stores_s3 import KEY, SECRET, s3  # noqa: F401
from tests.watches.test_watcher import definitions, keys_once, wait_for_note, watching


def local_lakes(folder):
    return {"a": Delta(folder / "sales"), "b": Iceberg(folder)}


def document_for(lakes):
    assets = {name: {"watch": lake.watch | {"every": "50ms"}} for name, lake in lakes.items()}
    return {"assets": assets, "triggers": {"t": {"when": " | ".join(assets)}}}


def append(deployment, lakes, *days):
    """It gives the keys of each asset's events, once the last day has come for all."""
    for lake in lakes.values():
        lake.append(*days)
    return lambda: keys_when(deployment, lakes, days[-1])


def keys_when(deployment, lakes, last):
    def keys():
        events = published(deployment)
        return [[each.partition_key for each in events if each.asset == name] for name in lakes]

    wait_for(lambda: all(last in each for each in keys()), f"the events for {last}")
    return keys()


@pytest.mark.extended
def test_the_manuals_tables_run_a_day_and_each_hour_once_it_is_complete(deployment):
    import pyarrow

    Delta(deployment.folder / "lake/sales").append("2026-04-23")
    catalog = Iceberg(deployment.folder).catalog
    catalog.create_namespace("web")
    clicks = catalog.create_table("web.clicks", pyarrow.schema({"at": pyarrow.timestamp("us", "UTC")}))
    clicks.update_spec().add_field("at", "hour").commit()

    def sink(*hours, valid_through):
        stated = {"kafka.connect.valid-through-ts": f"2026-04-23T{valid_through}Z"}
        with clicks.transaction() as transaction, transaction.update_snapshot(stated).fast_append() as update:
            for hour in hours:
                update.append_data_file(
                    described_file(clicks, times.parse_instant("2026-04-23", "") // times.HOUR + hour)
                )

    deployment.apply(next(each for each in code_blocks("docs/watching.md", "yaml") if "iceberg:" in each))
    deployment.worker()
    sink(5, valid_through="05:30")
    runner = deployment.spawn("run", deployment.folder / "definitions.yaml")
    wait_until_it_says(runner, "daily_sales [2026-04-23] | sales as of version 0")
    wait_until_it_says(runner, "Published clicks")
    sink(5, 7, valid_through="07:10")
    wait_until_it_says(runner, "all clicks of 2026-04-23T05")
    sink(7, 8, valid_through="08:00")
    wait_until_it_says(runner, "all clicks of 2026-04-23T07")
    hourly = [(run.partition_key, len(run.events)) for run in deployment.runs(3) if run.trigger == "hourly_clicks"]
    assert hourly == [("2026-04-23T05", 2), ("2026-04-23T07", 2)]


@pytest.mark.extended
def test_two_runners_and_a_restart_repeat_nothing_and_miss_nothing(deployment):
    terminal, lakes = Terminal(deployment), local_lakes(deployment.folder)
    terminal.apply(document := document_for(lakes))
    with watching(deployment, document):
        wait_for_note(terminal, "There is no Delta table at")
        wait_for_note(terminal, "The catalog lake has no table shop.sales")
        append(deployment, lakes, "1", "2")()
        with watching(deployment, document):
            append(deployment, lakes, "1", "3")()
        append(deployment, lakes, "4")()
    for lake in lakes.values():
        lake.delete("2")
    keys = append(deployment, lakes, "5")
    with watching(deployment, document):
        assert keys() == [["1", "2", "1", "3", "4", "2", "5"]] * 2
        table = lakes["b"].table
        table.manage_snapshots().rollback_to_snapshot(table.current_snapshot().parent_snapshot_id).commit()
        wait_for_note(terminal, "rolled back from snapshot")


@pytest.mark.extended
def test_tables_on_s3_and_wrong_credentials_that_are_not_shown(deployment, s3):  # noqa: F811
    terminal = Terminal(deployment)
    with s3.serving() as client:
        client.create_bucket(Bucket="lake")
        url = client.meta.endpoint_url
        options = {"aws_endpoint_url": url, "aws_region": "us-east-1", "aws_allow_http": "true"}
        options |= {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        store = {"s3.endpoint": url, "s3.region": "us-east-1", "s3.access-key-id": KEY, "s3.secret-access-key": SECRET}
        lakes = {
            "a": Delta("s3://lake/sales", options),
            "b": Iceberg(deployment.folder, warehouse="s3://lake/warehouse", **store),
        }
        terminal.apply(document := document_for(lakes))
        first = append(deployment, lakes, "1", "a b/c")
        with watching(deployment, document):
            first()
            for lake in lakes.values():
                lake.delete("a b/c")
            assert append(deployment, lakes, "2")() == [["1", "a b/c", "a b/c", "2"]] * 2

        options["aws_secret_access_key"] = lakes["b"].watch["catalog"]["s3.secret-access-key"] = "mistyped-secret"
        with watching(deployment, document_for(lakes)):
            wait_for_note(terminal, "Cannot read s3://lake/sales")
            wait_for_note(terminal, "Cannot read shop.sales")
    topics = (deployment.names.events, deployment.names.watches, deployment.names.definitions)
    stored = b" ".join(each.value() or b"" for topic in topics for each in deployment.messages(topic))
    assert [secret in stored for secret in (b"Cannot read", SECRET.encode(), b"mistyped-secret")] == [
        True,
        False,
        False,
    ]


@pytest.mark.thorough
def test_runners_that_are_killed_within_a_commit_of_100000_partitions_repeat_nothing_and_miss_nothing(deployment):
    from deltalake.transaction import AddAction

    (lake := Delta(deployment.folder / "sales")).append("first")
    deployment.apply(definitions(watch=lake.watch | {"every": "100ms"}))
    runners = [deployment.spawn("run", deployment.folder / "definitions.yaml") for _ in range(2)]
    keys_once(deployment, "first")
    days, table = [str(number) for number in range(100_000)], lake.table
    files = [AddAction(f"{day}.parquet", 1, {"day": day}, 1, True, '{"numRecords": 1}') for day in days]
    table.create_write_transaction(files, "append", table.schema(), partition_by=["day"])

    def count():
        return len(deployment.messages(deployment.names.events))

    wait_for(lambda: count() > 1, "the commit's first events")
    for runner in runners:
        runner.kill()
    assert count() < len(days)
    lake.append("last")
    deployment.spawn("run", deployment.folder / "definitions.yaml")
    wait_for(lambda: count() > len(days) + 1, "the rest", pause=2)
    assert sorted(keys_once(deployment, "last")) == sorted(["first", *days, "last"])
