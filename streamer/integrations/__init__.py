"""Turns what dbt, Spark and OpenLineage producers report into events."""
