from pathlib import Path

import duckdb

from streamer import Run


def count_views(run: Run) -> None:
    """Counts the whole hour, so that a rerun for late clicks replaces the first result."""
    Path("lake/hourly").mkdir(exist_ok=True)
    clicks = duckdb.read_parquet(f"lake/clicks/batch=*/hour={run.partition_key}/*.parquet")
    views = clicks.aggregate("page, count(*) as views")
    views.write_parquet(f"lake/hourly/{run.partition_key}.parquet", use_tmp_file=True)
