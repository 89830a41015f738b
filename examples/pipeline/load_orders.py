"""Copies one day of orders into the lake: python load_orders.py 2025-04-23"""

import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from streamer.integrations.spark import publishing

spark = (
    SparkSession.builder.master("local[1]")
    .config("spark.driver.host", "127.0.0.1")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.sources.partitionOverwriteMode", "dynamic")
    .getOrCreate()
)
orders = (
    spark.read.csv("data/orders.csv", "order_id int, ordered_at timestamp_ntz, country string, amount int", header=True)
    .withColumn("day", F.to_date("ordered_at"))
    .where(F.col("day") == sys.argv[1])
)
# A run may be delivered twice. With its id, the second event is ignored.
with publishing(orders, "raw_orders", partition_by="day", id=os.environ.get("STREAMER_RUN_ID")) as output:
    output.write.mode("overwrite").partitionBy("day").parquet("lake/orders")
