"""A DAG for each thing that the import must carry over, or account for."""

from datetime import timedelta

import pendulum
from airflow import sdk
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.latest_only import LatestOnlyOperator
from airflow.sdk import DAG, Asset, AssetAlias
from airflow.timetables.base import Timetable
from airflow.timetables.trigger import CronTriggerTimetable
from dateutil.relativedelta import relativedelta

PAST = pendulum.datetime(2025, 3, 3, 7, 20, tz="Europe/Paris")
sales = Asset("sales", "s3://lake/sales", group="erp", extra={"owner": "finance"})
clicks, odd = Asset("s3://lake/clicks/"), Asset("R&D 'spend'")


class Workdays(Timetable):
    pass


class Newest(LatestOnlyOperator):
    pass


def dag(name, schedule, *outlets, **settings):
    with DAG(name, schedule=schedule, **settings):
        EmptyOperator(task_id="work", outlets=list(outlets))


dag("by_hand", None, sales, odd, tags=["b", "a"], description="Tills: #1", max_active_runs=1)
dag("cron", "0 6 * * *", start_date=PAST)
dag("catching_up", "@daily", start_date=PAST, end_date=PAST.add(years=1), catchup=True)
dag("future", CronTriggerTimetable("0 6 * * *", timezone="UTC"), start_date=pendulum.datetime(2200, 1, 1))
dag("crons", sdk.MultipleCronTriggerTimetable("0 1 * * *", "0 2 * * *", timezone="UTC", interval=timedelta(hours=1)))
dag("intervals", sdk.CronDataIntervalTimetable("0 0 * * *", pendulum.FixedTimezone(-12_600)), start_date=PAST)
dag("lengths", sdk.DeltaDataIntervalTimetable(timedelta(minutes=90)), start_date=PAST)
dag("six_hourly", timedelta(hours=6), start_date=PAST.add(hours=1))
dag("weekly", timedelta(weeks=1), start_date=PAST)
dag("every_third_day", timedelta(days=3), start_date=PAST)
dag("dates", sdk.EventsTimetable([pendulum.datetime(2090, 5, 1, 12, 30)]))
dag("keyed", sdk.CronPartitionTimetable("0 0 * * *", timezone="UTC", run_offset=-1, key_format="%Y-%m-%d"), clicks)
dag("own_keys", sdk.PartitionedAtRuntime(), Asset("regions"))
dag("to_alias", None, AssetAlias("files"))

dag("all_of", [sales, odd])
dag("references", Asset.ref(uri="s3://lake/sales") & (Asset.ref(name="elsewhere") | clicks))
dag("or_time", sdk.AssetOrTimeSchedule(timetable=CronTriggerTimetable("@hourly", timezone="UTC"), assets=[sales, odd]))
dag("from_alias", [AssetAlias("files")])
hours = sdk.RollupMapper(
    upstream_mapper=sdk.StartOfDayMapper(timezone="Asia/Tokyo", input_format="%Y%m%d%H"),
    window=sdk.DayWindow(),
    wait_policy=sdk.MinimumCount(-1),
)
dag(
    "rollup",
    sdk.PartitionedAssetTimetable(
        assets=sales & clicks,
        default_partition_mapper=sdk.ChainMapper(sdk.StartOfDayMapper(), sdk.IdentityMapper()),
        partition_mapper_config={Asset.ref(uri="s3://lake/clicks"): hours},
    ),
)

for name, schedule in {"latest_only": "@daily", "latest_by_hand": None}.items():
    with DAG(name, schedule=schedule):
        LatestOnlyOperator(task_id="latest") >> Newest(task_id="newest") >> EmptyOperator(task_id="work")

dag("once", "@once", Asset("seed"), start_date=PAST)
dag("monthly", relativedelta(months=1), start_date=PAST)
dag("plugin", Workdays())
dag("loop", [Asset("looped")], Asset("looped"))
dag("other_uri", [Asset("sales", "s3://other/sales")])
dag("no_manual_runs", "@daily", allowed_run_types=["scheduled"])
mismatched = sdk.RollupMapper(upstream_mapper=sdk.StartOfDayMapper(), window=sdk.WeekWindow())
dag("never_complete", sdk.PartitionedAssetTimetable(assets=sales, default_partition_mapper=mismatched))

if hasattr(sdk, "AssetAndTimeSchedule"):
    at_six = CronTriggerTimetable("0 6 * * *", timezone="UTC")
    dag("and_time", sdk.AssetAndTimeSchedule(timetable=at_six, assets=sales | odd), start_date=PAST, catchup=True)
    dag("unbatched", sdk.AssetTriggeredTimetable(sales | odd, batch_asset_events=False))
