"""Writes reports/DAY.csv whenever dbt has built that day."""

from pathlib import Path

import duckdb

from streamer import Run, Runner

runner = Runner()


@runner.on("daily_report")
def write_report(run: Run) -> None:
    Path("reports").mkdir(exist_ok=True)
    with duckdb.connect("shop.duckdb", read_only=True) as database:
        database.sql(run.render("report.sql")).write_csv(f"reports/{run.partition_key}.csv")


runner.run()
