"""A table's watch with no Kafka, and tables for it that the real libraries write."""

import json
import uuid
from itertools import islice

from streamer.definitions.loading import load_definitions
from streamer.watches.tables.source import TableSource


class Watched:
    def __init__(self, **watch):
        self.memory, self._watch = {}, {}
        self.restart(**watch)

    def restart(self, **changes):
        self._watch |= changes
        self.source = TableSource(load_definitions({"assets": {"a": {"watch": self._watch}}}).watches["a"])

    def look(self, cut_after=None):
        """Each event's key and extra. With `cut_after`, the runner dies once so many observations are committed."""
        observations = list(islice(self.source.look(self.memory), cut_after))
        changed = self.memory | {each.name: each.value for each in observations}
        self.memory = {name: value for name, value in changed.items() if value}
        self.marks = [each.mark for each in observations if each.mark is not None]
        self.complete = [each.complete_through for each in observations if each.complete_through]
        if cut_after is not None:
            self.restart()
        events = [each.event for each in observations if each.event]
        return [{"key": each["partition_key"], **json.loads(each["extra"])} for each in events]

    def keys(self, cut_after=None):
        return [each["key"] for each in self.look(cut_after)]

    def changes(self):
        return [(each["key"], each["operation"], each["rows"]) for each in self.look()]

    def agrees_with_a_first_look(self):
        """Whether the checksums that it has added up, commit by commit, are those of the table as it is."""
        fresh = Watched(**self._watch)
        fresh.look()
        return fresh._checksums() == self._checksums()

    def _checksums(self):
        sums = {name: value.split()[0] for name, value in self.memory.items() if "/key/" in name}
        return {name: value for name, value in sums.items() if value != "0"}


def rows(*days, value=1):
    import pyarrow

    return pyarrow.table(
        {"day": pyarrow.array(days, pyarrow.string()), "value": pyarrow.array([value] * len(days), pyarrow.int64())}
    )


class Delta:
    """It is partitioned by `day`. `options` are for a table on S3."""

    def __init__(self, location, options=None):
        self.location, self._options = str(location), options
        self.watch = {"delta": self.location, "key": "day"} | ({"options": options} if options else {})

    @property
    def table(self):
        from deltalake import DeltaTable

        return DeltaTable(self.location, storage_options=self._options)

    def append(self, *days):
        self.write(rows(*days), mode="append", partition_by=["day"])

    def write(self, data, **arguments):
        from deltalake import write_deltalake

        write_deltalake(self.location, data, storage_options=self._options, **arguments)

    def delete(self, day):
        self.table.delete(f"day = '{day}'")


class Iceberg:
    """It is partitioned by `day`, in a catalog in SQLite. `properties` are for a warehouse on S3."""

    def __init__(self, folder, **properties):
        from pyiceberg.catalog import load_catalog

        catalog = {
            "name": "lake",
            "uri": f"sqlite:///{folder}/catalog.db",
            "warehouse": f"file://{folder}",
        } | properties
        self.catalog = load_catalog(**catalog)
        self.catalog.create_namespace("shop")
        self.watch = {"iceberg": "shop.sales", "catalog": catalog, "key": "day"}

    @property
    def table(self):
        return self.catalog.load_table("shop.sales")

    def create(self, schema=None, *fields, **properties):
        """Each field is a column, a transform and a name."""
        table = self.catalog.create_table("shop.sales", schema or rows("1").schema, properties=properties)
        with table.update_spec() as spec:
            for field in fields or [("day", "identity", "day")]:
                spec.add_field(*field)
        return table

    def append(self, *days, **arguments):
        (self.table if self.catalog.table_exists("shop.sales") else self.create()).append(rows(*days), **arguments)

    def delete(self, day):
        self.table.delete(f"day = '{day}'")

    def describe(self, *partitions):
        """Appends a file to each partition. PyIceberg needs a further library to split rows by a transform."""
        table = self.table
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            for partition in partitions:
                append.append_data_file(described_file(table, *partition))


def described_file(table, *partition, content=0, count=5):
    """A watch never opens a data file, so it need not exist."""
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.typedef import Record

    file = DataFile.from_args(
        content=DataFileContent(content),
        file_path=f"{table.location()}/data/{uuid.uuid4()}.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(*partition),
        record_count=count,
        file_size_in_bytes=1,
    )
    file.spec_id = table.spec().spec_id
    return file
