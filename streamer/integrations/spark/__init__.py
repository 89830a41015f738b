"""Events for what PySpark writes. Importing this does not import pyspark."""

from streamer.integrations.spark.helpers import publishing, publishing_batches

__all__ = ["publishing", "publishing_batches"]
