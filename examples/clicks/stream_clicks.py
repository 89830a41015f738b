"""Streams the files that land in inbox/ into the table lake/clicks, until it is stopped."""

from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from streamer.integrations.spark import publishing_batches

spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.sources.partitionOverwriteMode", "dynamic")
    .getOrCreate()
)


def write(output, batch_id):
    # Each batch has a folder of its own, so one that Spark repeats after a restart replaces itself.
    output.write.mode("overwrite").partitionBy("hour").parquet(f"lake/clicks/batch={batch_id}")


Path("inbox").mkdir(exist_ok=True)
(
    spark.readStream.csv("inbox", "clicked_at timestamp, page string", header=True)
    .withWatermark("clicked_at", "10 minutes")
    .withColumn("hour", F.date_format("clicked_at", "yyyy-MM-dd'T'HH"))
    .writeStream.foreachBatch(publishing_batches(write, "clicks", partition_by="hour"))
    .start(checkpointLocation="lake/checkpoint")
    .awaitTermination()
)
