"""Watches of Delta and Iceberg tables that Spark writes. Spark 4.1 is the newest that both have a build for."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.integrations.downloads import installed
from tests.integrations.tools import maven_classpath

pytestmark = pytest.mark.thorough

PACKAGES = (
    "io.delta:delta-spark_4.1_2.13:4.4.1",
    "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
    "org.xerial:sqlite-jdbc:3.50.3.0",
)


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return tmp_path_factory.mktemp("lake")


@pytest.fixture(scope="module")
def spark_sql(lake):
    programs = installed("spark-4.1")
    (jars,) = programs.parent.glob("lib/*/site-packages/pyspark/jars")
    settings = {
        "spark.master": "local[1]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": os.pathsep.join([f"{jars}/*", maven_classpath(lake, *PACKAGES)]),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.sources.partitionOverwriteMode": "dynamic",
        "spark.sql.warehouse.dir": lake / "delta",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension,"
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.databricks.delta.retentionDurationCheck.enabled": "false",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "jdbc",
        "spark.sql.catalog.lake.uri": f"jdbc:sqlite:{lake}/catalog.db",
        "spark.sql.catalog.lake.warehouse": f"file://{lake}/iceberg",
    }
    script = Path(__file__).with_name("spark_sql.py")
    command = [programs / "python", script, *(f"{name}={value}" for name, value in settings.items())]
    # Another Spark may have run in this process, and left the variables that lead to it.
    env = {name: value for name, value in os.environ.items() if "SPARK" not in name}
    with subprocess.Popen(
        command, cwd=lake, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as spark:

        def execute(statement):
            print(statement, file=spark.stdin, flush=True)
            answer = next((line for line in spark.stdout if line.startswith(("done", "failed"))), "Spark has ended")
            assert answer.startswith("done"), answer

        yield execute


@pytest.fixture(params=["delta", "iceberg"])
def format(request):
    return request.param


class Table:
    def __init__(self, spark_sql, lake, format, name, definition, key="day"):
        from tests.support.watched_tables import Watched

        self._execute, self._name = spark_sql, name if format == "delta" else f"lake.shop.{name}"
        spark_sql(f"create table {self._name} {definition}")
        catalog = {"name": "lake", "uri": f"sqlite:///{lake}/catalog.db"}
        place = (
            {"delta": f"{lake}/delta/{name}"} if format == "delta" else {"iceberg": f"shop.{name}", "catalog": catalog}
        )
        self.watched = Watched(**place, key=key)
        assert self.watched.look() == []

    def after(self, statement):
        """The keys of the events that it gives. TABLE stands for the table's name."""
        self._execute(statement.replace("TABLE", self._name))
        self.events = self.watched.look()
        print(statement, self.events, self.watched.source.complaint)
        assert self.watched.agrees_with_a_first_look(), statement
        return sorted(event["key"] for event in self.events)


MERGE = (
    "merge into TABLE t using (select * from values (5, 'c'), (9, 'd') as v(id, day)) new on t.id = new.id "
    "when matched then update set id = 50 when not matched then insert *"
)
# With these, a delete leaves the data file, and writes a vector or a file that says which rows are gone.
MERGE_ON_READ = {
    "delta": "'delta.enableDeletionVectors' = 'true'",
    "iceberg": ", ".join(f"'write.{what}.mode' = 'merge-on-read'" for what in ("delete", "update", "merge")),
}
UPKEEP = {
    "delta": ["optimize TABLE", "reorg table TABLE apply (purge)", "vacuum TABLE retain 0 hours"],
    "iceberg": [
        "call lake.system.rewrite_position_delete_files('TABLE', map('rewrite-all', 'true'))",
        "call lake.system.rewrite_data_files(table => 'TABLE', options => map('rewrite-all', 'true'))",
        "call lake.system.rewrite_manifests('TABLE')",
        "call lake.system.expire_snapshots('TABLE', timestamp '2999-01-01 00:00:00')",
    ],
}


@pytest.mark.parametrize("style", ["copy_on_write", "merge_on_read"])
def test_each_change_names_its_partitions_and_upkeep_names_none(spark_sql, lake, format, style):
    properties = f"tblproperties ({MERGE_ON_READ[format]})" if style == "merge_on_read" else ""
    table = Table(
        spark_sql, lake, format, style, f"(id int, day string) using {format} partitioned by (day) {properties}"
    )
    assert table.after("insert into TABLE values (1, 'a'), (2, 'a'), (3, 'a'), (4, 'b')") == ["a", "b"]
    assert [event["rows"] for event in table.events] == [3, 1]
    assert table.after("insert into TABLE values (5, 'c'), (6, 'c'), (7, 'a')") == ["a", "c"]
    assert table.after("insert overwrite TABLE values (8, 'b')") == ["b"]
    assert table.after("delete from TABLE where id = 1") == ["a"]
    assert table.after("delete from TABLE where id = 2") == ["a"]
    assert table.after("delete from TABLE where id = 99") == []
    assert table.after(MERGE) == ["c", "d"]
    assert table.after("update TABLE set day = 'e' where id = 6") == ["c", "e"]
    for statement in [*UPKEEP[format], "alter table TABLE add column note string"]:
        assert table.after(statement) == [], statement
    assert table.after("delete from TABLE where day = 'b'") == ["b"]
    assert table.watched.source.complaint is None

    replace = f"create or replace table TABLE using {format} partitioned by (day) as select 1 as id, 'f' as day"
    assert table.after(replace) == ["a", "c", "d", "e", "f"]


def test_delta_with_a_partition_of_times_a_renamed_column_and_a_restore(spark_sql, lake):
    definition = (
        "(id int, at timestamp) using delta partitioned by (at) tblproperties ('delta.columnMapping.mode' = 'name')"
    )
    table = Table(spark_sql, lake, "delta", "times", definition, key="at")
    assert table.after("insert into TABLE values (1, timestamp '2026-04-23 14:00:00')") == ["2026-04-23T05:00:00+00:00"]
    assert table.after("alter table TABLE rename column id to number") == []
    assert table.after("insert into TABLE values (2, timestamp '2026-04-23 15:00:00')") == ["2026-04-23T06:00:00+00:00"]
    assert table.after("restore table TABLE to version as of 2") == ["2026-04-23T06:00:00+00:00"]


@pytest.mark.parametrize("version", [2, 3])
def test_iceberg_with_hours_a_changed_spec_and_deletes(spark_sql, lake, version):
    properties = f"'format-version' = '{version}', {MERGE_ON_READ['iceberg']}"
    definition = f"(id int, at timestamp) using iceberg partitioned by (hours(at)) tblproperties ({properties})"
    table = Table(spark_sql, lake, "iceberg", f"hours_{version}", definition, key="at")
    rows = ", ".join(f"({number}, timestamp '2026-04-23 14:30:00')" for number in (1, 2, 3))
    assert table.after(f"insert into TABLE values {rows}") == ["2026-04-23T05Z"]
    assert table.after("delete from TABLE where id = 1") == ["2026-04-23T05Z"]
    assert table.after("alter table TABLE replace partition field hours(at) with days(at)") == []
    assert "partition spec changed" in table.watched.source.complaint
    assert table.after("insert into TABLE values (4, timestamp '2026-04-25 14:30:00')") == ["2026-04-25"]
    assert table.after("delete from TABLE where id = 2") == ["2026-04-23T05Z"]
    assert table.after(UPKEEP["iceberg"][1]) == []
