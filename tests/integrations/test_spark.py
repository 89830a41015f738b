import os
import sys
import uuid
import warnings
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlparse

import pytest

from streamer.errors import InputError, StreamerError
from streamer.integrations.spark import output as spark_output
from streamer.integrations.spark import publishing, publishing_batches
from streamer.messages.formats import EVENT
from streamer.publish.publisher import Publisher
from tests.integrations.tools import SHORT_LIVED_JVM, code_blocks, maven_classpath, published, run

extended = pytest.mark.extended


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    """One session, which also has the manual's Java classes and the packages that they need."""
    import pyspark
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    packages = (
        f"org.apache.spark:{name}_2.13:{pyspark.__version__}" for name in ("spark-avro", "spark-sql-kafka-0-10")
    )
    jars = Path(pyspark.__file__).with_name("jars") / "*"
    classpath = os.pathsep.join([str(jars), maven_classpath(folder, *packages), str(folder)])
    sources = [folder / "StreamerEvents.java", folder / "StreamerWatermark.java"]
    for source, code in zip(sources, code_blocks("docs/spark.md", "java"), strict=True):
        source.write_text(code)
    run("javac", "-proc:none", "-cp", classpath, *sources)
    settings = {
        "spark.master": "local[2]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": classpath,
        "spark.driver.extraJavaOptions": SHORT_LIVED_JVM["JAVA_TOOL_OPTIONS"],
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    with SparkSession.builder.config(map=settings).getOrCreate() as session:
        yield session
    # The JVM outlives its session, and its cached Kafka producer would complain once the broker has gone.
    jvm = pyspark.SparkContext._gateway.proc
    jvm.stdin.close()
    jvm.wait()


@pytest.fixture
def orders(spark):
    return spark.sql(
        "select * from values (1, date '2026-04-23', 'PL'), (2, date '2026-04-24', null), (3, date '2026-04-23', 'PL'),"
        " (4, date '2026-04-24', '') as orders(id, day, country)"
    ).repartition(2)


@pytest.fixture
def events(deployment, monkeypatch):
    """Points the default publisher at a deployment, and gives a function that reads it."""
    deployment.create_topics()
    for name, value in deployment.env.items():
        monkeypatch.setenv(name, value)
    return lambda: published(deployment)


def counts(events):
    return sorted((event.partition_key, event.extra.get("rows")) for event in events)


def discard(output, batch_id=None):
    output.write.format("noop").mode("append").save()


def test_importing_the_helpers_does_not_import_pyspark():
    assert "pyspark" not in run(sys.executable, "-c", "import sys, streamer.integrations.spark; print(*sys.modules)")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"asset": ""}, "asset is empty"), ({"asset": "a", "partition_by": "day", "partition_key": "k"}, "not both")],
)
def test_a_mistake_shows_before_spark_is_touched(arguments, cause):
    with pytest.raises(InputError, match=cause), publishing(None, **arguments):
        pytest.fail("the write began")


@extended
@pytest.mark.filterwarnings("error:This .* deletes")
def test_the_manuals_write_publishes_each_partition_with_its_rows(orders, events, tmp_path):
    exec(code_blocks("docs/spark.md", "python")[0], {"orders": orders.where("id < 4"), "lake": tmp_path})
    assert counts(events()) == [("2026-04-23", 2), ("2026-04-24", 1)]
    assert sorted(path.name for path in tmp_path.glob("orders/day=*")) == ["day=2026-04-23", "day=2026-04-24"]

    next_day = orders.sparkSession.sql("select 5 as id, date '2026-04-25' as day, 'DE' as country")
    exec(code_blocks("docs/spark.md", "python")[0], {"orders": next_day, "lake": tmp_path})
    assert counts(events()) == [("2026-04-23", 2), ("2026-04-24", 1), ("2026-04-25", 1)]
    assert sorted(path.name[-2:] for path in tmp_path.glob("orders/day=*")) == ["23", "24", "25"]


def dynamic(writer):
    return writer.option("partitionOverwriteMode", "dynamic")


OVERWRITES = {
    "path": ("static", True, lambda write, path: write.mode("overwrite").partitionBy(["day"]).parquet(path)),
    "arguments": ("static", True, lambda write, path: write.save(path, "parquet", "Overwrite", "day")),
    "option": ("static", False, lambda write, path: dynamic(write).parquet(path, "overwrite", "day")),
    "session": ("dynamic", False, lambda write, path: write.parquet(path, mode="overwrite", partitionBy="day")),
    "own folder": ("static", False, lambda write, path: write.mode("overwrite").parquet(f"{path}/day=2")),
    "insert": ("static", True, lambda write, path: write.insertInto("days", overwrite=True)),
    "insert, option": ("static", True, lambda write, path: dynamic(write).insertInto("days", overwrite=True)),
    "insert, session": ("dynamic", False, lambda write, path: write.mode("overwrite").insertInto("days")),
    "table": ("dynamic", True, lambda write, path: write.saveAsTable("days", mode="overwrite", partitionBy="day")),
}


@extended
@pytest.mark.parametrize(("session_mode", "deletes", "overwrite"), OVERWRITES.values(), ids=OVERWRITES)
def test_an_overwrite_warns_just_when_spark_deletes_another_day(spark, session_mode, deletes, overwrite):
    session = spark.newSession()
    session.conf.set("spark.sql.sources.partitionOverwriteMode", session_mode)
    session.sql("select 1 as id, 1 as day").write.saveAsTable("days", mode="overwrite", partitionBy="day")
    folder = Path(urlparse(session.conf.get("spark.sql.warehouse.dir")).path, "days")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        overwrite(spark_output.SparkOutput(session.sql("select 2 as id, 2 as day"), ["day"]).write, str(folder))
    assert sorted(path.name for path in folder.glob("day=*")) == (["day=2"] if deletes else ["day=1", "day=2"])
    assert [warning.filename for warning in caught if "deletes every" in str(warning.message)] == [__file__] * deletes


@extended
@pytest.mark.filterwarnings("error:This .* deletes")
def test_the_warning_comes_before_the_write_and_not_for_one_that_is_meant(orders, events, tmp_path):
    def overwrite(path, keys, **options):
        with publishing(orders, "orders", **keys) as output:
            output.write.options(**options).parquet(str(tmp_path / path), "overwrite", "country")

    with pytest.raises(UserWarning, match=r"parquet\(\) deletes every partition.*dynamic"):
        overwrite("orders", {"partition_key": "2026-04-23"})
    with (
        pytest.raises(UserWarning, match="use overwritePartitions"),
        publishing(orders, "orders", partition_by="day") as output,
    ):
        output.writeTo("replaced").createOrReplace()
    with (
        pytest.raises(UserWarning, match="append"),
        publishing(orders, "orders", partition_by="day") as output,
    ):
        output.write.jdbc("jdbc:derby:memory:shop", "orders", "overwrite")
    assert (list(tmp_path.iterdir()), events()) == ([], [])

    overwrite("orders/2026-04-23", {"partition_key": "2026-04-23"})
    overwrite("orders", {"partition_key": "2026-04-24"}, partitionOverwriteMode="static")
    overwrite("orders", {})
    assert len(events()) == 3


@extended
def test_tables_several_columns_and_nulls(orders, events):
    with publishing(orders, "orders", partition_by=["day", "country"], extra={"by": "me"}, id="job") as output:
        output.write.partitionBy("day", "country").saveAsTable("first")
    with publishing(orders, "orders", partition_by=["day", "country"], extra={"by": "me"}, id="job") as output:
        output.writeTo("second").using("parquet").create()
    assert counts(events()) == [("2026-04-23|PL", 2)] * 2 + [("2026-04-24|__HIVE_DEFAULT_PARTITION__", 2)] * 2
    assert len({event.id for event in events()}) == 2
    assert {event.extra["by"] for event in events()} == {"me"}


@extended
def test_counts_are_exact_for_many_partitions(spark, events):
    frame = spark.range(0, 20_000, numPartitions=4).selectExpr("id % 3000 as part")
    with publishing(frame, "parts", partition_by="part") as output:
        discard(output)
    assert counts(events()) == sorted((str(part), 7 if part < 2000 else 6) for part in range(3000))


@extended
def test_a_spark_that_cannot_count_by_key_still_gives_the_partitions(orders, events, monkeypatch):
    monkeypatch.setattr(spark_output, "_counts_by_key", lambda frame: False)
    with publishing(orders, "orders", partition_by="day") as output:
        discard(output)
    assert counts(events()) == [("2026-04-23", None), ("2026-04-24", None)]


@extended
@pytest.mark.parametrize(
    ("options", "expected"),
    [({"partition_by": "day"}, []), ({"partition_key": "2026-04-25"}, [("2026-04-25", 0)]), ({}, [(None, 0)])],
)
def test_a_write_of_no_rows(orders, events, tmp_path, options, expected):
    with publishing(orders.where("id > 9"), "orders", **options) as output:
        output.write.parquet(str(tmp_path / "orders"))
    assert counts(events()) == expected


@extended
def test_a_failed_write_publishes_nothing(orders, events):
    failing = orders.selectExpr("day", "if(id = 4, raise_error('a bad row'), id) as id")
    with pytest.raises(Exception, match="a bad row"), publishing(failing, "orders", partition_by="day") as output:
        discard(output)
    with (
        pytest.raises(InputError, match="no write succeeded"),
        publishing(failing, "orders") as output,
        suppress(Exception),
    ):
        discard(output)
    assert events() == []


@extended
@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda output: None, "no write succeeded"),
        (lambda output: output.write.mode("overwrite"), "no write succeeded"),
        (lambda output: output.write.mode("ignore").saveAsTable("existing"), "Spark reported no write"),
        (lambda output: (output.write, output.write), "only once"),
    ],
)
def test_a_block_without_exactly_one_write_is_an_error(orders, events, monkeypatch, misuse, cause):
    orders.sparkSession.sql("create table if not exists existing (id int) using parquet")
    monkeypatch.setattr(spark_output, "METRICS_SECONDS", 0.1)
    with pytest.raises(InputError, match=cause), publishing(orders, "orders") as output:
        misuse(output)
    assert events() == []


@extended
def test_a_write_that_cannot_be_published_raises(orders, deployment):
    with (
        Publisher.over(deployment.connection) as publisher,
        pytest.raises(StreamerError, match="has no topic"),
        publishing(orders, "orders", publisher=publisher) as output,
    ):
        discard(output)


@extended
def test_the_manuals_stream_replays_a_batch_with_the_same_ids(spark, events, tmp_path):
    (tmp_path / "in").mkdir()
    clicks = spark.readStream.schema("hour string, page int").csv(str(tmp_path / "in"))

    def stream():
        names = {"clicks": clicks, "lake": tmp_path}
        exec(code_blocks("docs/spark.md", "python")[1], names)
        names["query"].processAllAvailable()
        names["query"].stop()
        return len(events()), len({event.id for event in events()})

    (tmp_path / "in/1.csv").write_text("2026-04-23T05,1\n2026-04-23T05,2\n2026-04-23T06,3\n")
    assert stream() == (2, 2)
    assert counts(events()) == [("2026-04-23T05", 2), ("2026-04-23T06", 1)]

    for commit in (tmp_path / "checkpoints/clicks/commits").iterdir():
        commit.unlink()  # as if the driver had died just after publishing
    assert stream() == (4, 2)

    (tmp_path / "in/2.csv").write_text("2026-04-23T06,4\n")
    assert stream() == (5, 3)
    assert sorted(row.page for row in spark.read.parquet(str(tmp_path / "clicks")).collect()) == [1, 2, 3, 4]


@extended
@pytest.mark.parametrize("skips_itself", [True, False], ids=["by its id", "by mode ignore"])
def test_a_batch_that_was_written_but_not_published_is_published_when_skipped(
    spark, deployment, tmp_path, monkeypatch, caplog, skips_itself
):
    monkeypatch.setattr(spark_output, "METRICS_SECONDS", 5)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.csv").write_text("05,1\n05,1\n05,2\n06,3\n")
    # With state, Spark fails a batch that is not read to its end.
    clicks = spark.readStream.schema("hour string, page int").csv(str(tmp_path / "in")).dropDuplicates()

    def write(output, batch_id):
        folder = tmp_path / f"batch={batch_id}"
        if not (skips_itself and folder.exists()):
            output.write.mode("ignore").parquet(str(folder))

    def stream(publisher):
        batches = clicks.writeStream.foreachBatch(
            publishing_batches(write, "clicks", partition_by="hour", publisher=publisher)
        )
        batches.trigger(availableNow=True).start(checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination()

    with Publisher.over(deployment.connection) as publisher, pytest.raises(Exception, match="has no topic"):
        stream(publisher)
    assert "written before" not in caplog.text
    deployment.create_topics()
    with Publisher.over(deployment.connection) as publisher:
        stream(publisher)
    assert counts(published(deployment)) == [("05", 2), ("06", 1)]
    assert "written before" in caplog.text


class Stream:
    """A query over times of one day, with a watermark of ten minutes. Each `feed` restarts it from its checkpoint.

    It also stands for the publisher. `told` has the keys of each batch, and each new time of completeness.
    """

    def __init__(self, spark, folder, shape, mode="append", **options):
        self.session, self.folder, self.told = spark.newSession(), folder, []
        self.session.conf.set("spark.sql.shuffle.partitions", "1")
        self.session.conf.set("spark.sql.session.timeZone", "UTC")
        (folder / "in").mkdir()
        rows = self.session.readStream.schema("at timestamp").csv(str(folder / "in"))
        rows.withWatermark("at", "10 minutes").createTempView("clicks")
        keyed = shape(self.session).selectExpr("date_format(at, 'HH:mm') as key")
        batches = publishing_batches(discard, "clicks", partition_by="key", publisher=self, **options)
        self.writer = keyed.writeStream.outputMode(mode).foreachBatch(batches).trigger(availableNow=True)

    def feed(self, *clocks, day="2026-04-23"):
        before = len(self.told)
        if clocks:
            (self.folder / f"in/{uuid.uuid4()}.csv").write_text("".join(f"{day} {each}:00\n" for each in clocks))
        self.writer.start(checkpointLocation=str(self.folder / "checkpoint")).awaitTermination()
        return ", ".join(self.told[before:])

    def publish_many(self, events):
        self.told += [event["partition_key"] for event in events]

    def complete(self, asset, through):
        if (text := f"through {through:%H:%M}") not in self.told:
            self.told.append(text)


def sql(query):
    return lambda session: session.sql(query)


def windows(window):
    return sql(f"select window.start as at, count(*) from clicks group by window(at, {window})")


PLAIN = sql("select at from clicks")
JOIN = "select a.at from clicks a join (select at as later from clicks) b on day(a.at) = day(later)"
thorough = pytest.mark.thorough


@extended
def test_without_state_a_batch_covers_the_watermark_of_its_own_rows_even_when_replayed(spark, tmp_path):
    stream = Stream(spark, tmp_path, PLAIN)
    assert stream.feed("10:10", "10:58") == "10:10, 10:58, through 10:48"
    assert stream.feed("11:12") == "11:12, through 11:02"
    assert stream.session.streams.active == []

    stream.told.clear()
    for commit in (tmp_path / "checkpoint/commits").glob("*1*"):
        commit.unlink()
    assert stream.feed() == "11:12, through 11:02"
    stream.told.clear()
    assert stream.feed("10:20") == "10:20, through 11:02"


@extended
def test_an_aggregation_is_complete_only_up_to_its_first_open_window(spark, tmp_path):
    stream = Stream(spark, tmp_path, windows("'20 minutes', '10 minutes', '5 minutes'"))
    # The watermark is 11:02, yet Spark still holds two windows of the hour before.
    assert stream.feed("10:10", "10:58", "11:12") == "09:55, 10:05, through 10:45"
    assert stream.feed("13:30") == "10:45, 10:55, 11:05, through 13:05"


@thorough
@pytest.mark.parametrize(
    ("shape", "mode", "first", "second"),
    [
        (windows("'1 hour'"), "append", "10:00, through 11:00", "11:00, through 13:00"),
        (windows("'1 hour'"), "update", "10:00, 11:00, through 11:00", "13:00, through 13:00"),
        (windows("'1 day'"), "append", "through 00:00", ""),
        (
            lambda session: session.table("clicks").dropDuplicates(),
            "append",
            "10:58, 11:12, through 11:02",
            "13:30, through 13:20",
        ),
        (
            sql("select /*+ repartition(2) */ at from clicks"),
            "append",
            "10:58, 11:12, through 11:02",
            "13:30, through 13:20",
        ),
        (
            sql(
                "select window.start as at, count(*) from (select window as inner, count(*) from clicks "
                "group by window(at, '10 minutes')) group by window(inner, '1 hour')"
            ),
            "append",
            "10:00, through 11:00",
            "11:00, through 13:00",
        ),
        (
            sql(
                JOIN.replace(" join", " left join")
                + " and later between a.at + interval 20 minutes and a.at + interval 1 hour"
            ),
            "append",
            "through 10:01",
            "10:58, 11:12, through 12:19",
        ),
    ],
    ids=["hours", "update mode", "days", "no duplicates", "a shuffle", "two windows", "an outer join"],
)
def test_completeness_follows_the_rows_that_it_covers(spark, tmp_path, shape, mode, first, second):
    stream = Stream(spark, tmp_path, shape, mode)
    assert (stream.feed("10:58", "11:12"), stream.feed("13:30")) == (first, second)


@thorough
def test_without_empty_batches_completeness_waits_for_the_next_rows(spark, tmp_path):
    stream = Stream(spark, tmp_path, windows("'1 hour'"))
    stream.session.conf.set("spark.sql.streaming.noDataMicroBatches.enabled", "false")
    assert (stream.feed("10:58", "11:12"), stream.feed("13:30")) == ("", "10:00, through 11:00")


@pytest.mark.parametrize(
    ("shape", "day", "cause"),
    [
        pytest.param(PLAIN, "2999-01-01", "in the future", marks=extended),
        pytest.param(sql(JOIN), "2026-04-23", "joins two streams without a limit", marks=thorough),
        pytest.param(
            sql(
                "select session_window.start as at, count(*) from clicks group by day(at), session_window(at, '1 hour')"
            ),
            "2026-04-23",
            "such as a session",
            marks=thorough,
        ),
    ],
    ids=["future", "join", "session"],
)
def test_a_watermark_that_promises_nothing_gives_one_warning(spark, tmp_path, caplog, shape, day, cause):
    stream = Stream(spark, tmp_path, shape)
    assert "through" not in stream.feed("10:58", day=day) + stream.feed("13:30", day=day)
    assert caplog.text.count(cause) == 1


@extended
def test_a_query_that_shares_its_asset_can_keep_its_watermark_to_itself(spark, tmp_path):
    assert Stream(spark, tmp_path, PLAIN, complete=False).feed("10:58") == "10:58"


@extended
def test_a_batch_whose_write_was_begun_and_not_finished_is_an_error(spark, orders, events):
    spark.sparkContext.setLocalProperty("sql.streaming.queryId", "a-query")
    try:
        with pytest.raises(InputError, match="no write succeeded"):
            publishing_batches(lambda output, _: output.write.mode("ignore"), "orders")(orders, 0)
    finally:
        spark.sparkContext.setLocalProperty("sql.streaming.queryId", None)
    assert events() == []


@extended
def test_each_helper_refuses_the_others_job(spark, orders, events):
    with pytest.raises(InputError, match="outside a stream"):
        publishing_batches(discard, "orders")(orders, 0)
    with pytest.raises(InputError, match="use publishing_batches"):
        publishing(spark.readStream.format("rate").load(), "ticks").__enter__()


@extended
def test_the_manuals_java_fires_a_trigger_through_sparks_kafka_sink(spark, orders, deployment):
    deployment.apply({"assets": ["orders"], "triggers": {"report": {"when": "orders", "partition_by": "start_of_day"}}})
    deployment.worker()
    servers = deployment.connection.bootstrap_servers
    spark._jvm.StreamerEvents.publish(orders._jdf, "orders", EVENT.text, servers, deployment.names.events)
    assert counts(fired.events[0] for fired in deployment.runs(2)) == [("2026-04-23", 2), ("2026-04-24", 2)]


@extended
def test_the_manuals_java_listener_ends_an_hour(spark, deployment, tmp_path):
    trigger = {"when": "clicks", "partition_by": "start_of_hour", "inputs": {"clicks": {"complete": True}}}
    deployment.apply({"assets": ["clicks"], "triggers": {"count": trigger}})
    deployment.worker()
    for hour in ("09", "10"):
        deployment.publish("clicks", partition_key=f"2026-04-23T{hour}")
    stream = Stream(spark, tmp_path, PLAIN, complete=False)
    stream.writer.queryName("clicks")
    servers, held = deployment.connection.bootstrap_servers, spark._jvm.java.time.Duration.ofMinutes(5)
    listener = spark._jvm.StreamerWatermark("clicks", held, servers, deployment.names.events)
    stream.session.streams._jsqm.addListener(listener)
    assert (stream.feed("11:12"), stream.feed("13:30")) == ("11:12", "13:30")
    deployment.runs(1)
    assert [fired.partition_key for fired in deployment.runs_of("count")] == ["2026-04-23T09"]
