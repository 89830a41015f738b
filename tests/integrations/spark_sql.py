"""Runs each line of standard input in Spark, and says how it went. Arguments: settings, as NAME=VALUE."""

import sys

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

spark = SparkSession.builder.config(map=dict(each.split("=", 1) for each in sys.argv[1:])).getOrCreate()
for statement in sys.stdin:
    try:
        spark.sql(statement).collect()
        print("done", flush=True)
    except PySparkException as error:
        print("failed", repr(str(error)[:1000]), flush=True)
