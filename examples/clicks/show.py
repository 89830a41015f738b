"""Prints the table that dbt built."""

import duckdb

with duckdb.connect("lake/site.duckdb", read_only=True) as database:
    for row in database.sql("from daily_views order by day, page").fetchall():
        print(*row)
