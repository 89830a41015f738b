"""What a writer's settings mean for the data that is already there. Spark's writer does not give them back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

_FILE_WRITES = ("save", "csv", "json", "orc", "parquet", "text", "xml")
_MODE_SETTING = "spark.sql.sources.partitionOverwriteMode"


class WriteSettings:
    def __init__(self, session: Any, partition_by: Sequence[str], partition_key: str | None) -> None:
        self._session = session
        self._key_columns = {name.lower() for name in partition_by}
        self._key = partition_key
        self._given: dict[str, Any] = {}  # Names are in lower case, since Spark ignores an option's case.

    def note(self, method: str, arguments: Mapping[str, Any]) -> None:
        """Takes in a call on the writer. Most settings have a method, and are also arguments of the write."""
        if method in ("mode", "format", "partitionBy"):
            given = {method: next(iter(arguments.values()), None)}
        elif method == "option":
            given = {arguments["key"]: arguments["value"]}
        elif method == "insertInto" and arguments.get("overwrite") is not None:
            given = {"mode": "overwrite" if arguments["overwrite"] else "append"}
        else:
            given = {**arguments, **arguments.get("options", {})}
        self._given |= {name.lower(): value for name, value in given.items() if value is not None}

    @property
    def may_skip(self) -> bool:
        """Whether the write does nothing if its data is there already. `txnVersion` asks that of Delta Lake."""
        return self._text("mode") == "ignore" or "txnversion" in self._given

    def overwrite_warning(self, method: str) -> str | None:
        """Why calling `method` would delete partitions that get no event, if it would."""
        is_partitioned = self._key_columns or self._key is not None
        # Whoever spells out `static`, or says which rows to replace, means it.
        is_deliberate = self._text("partitionoverwritemode") == "static" or "replacewhere" in self._given
        if not is_partitioned or is_deliberate or not (remedy := self._remedy(method)):
            return None
        return (
            f"This {method}() deletes every partition that is already there, but only those written now get events. "
            f'To keep the others, {remedy}. If it is meant, add .option("partitionOverwriteMode", "static").'
        )

    def _remedy(self, method: str) -> str | None:
        if method in ("replace", "createOrReplace"):
            return "use overwritePartitions()"
        if self._text("mode") != "overwrite":
            return None
        if method in _FILE_WRITES and self._holds_other_partitions() and not self._is_dynamic():
            return 'add .option("partitionOverwriteMode", "dynamic")'
        # `insertInto` ignores the writer's option.
        if method == "insertInto" and self._session_mode() != "dynamic":
            return f"set {_MODE_SETTING} to dynamic"
        # Spark drops the table first, whatever the mode. Delta Lake does not.
        if method == "saveAsTable" and not (self._is_dynamic() and self._format() == "delta"):
            return f"set {_MODE_SETTING} to dynamic and use insertInto()"
        if method == "jdbc":
            return 'use mode("append")'
        return None

    def _holds_other_partitions(self) -> bool:
        """A job may instead write straight into one partition's folder, which is safe to overwrite."""
        folders = _names(self._given.get("partitionby", ()))
        if self._key is None:
            return bool(folders & self._key_columns)
        return bool(folders) and self._key not in str(self._given.get("path"))

    def _is_dynamic(self) -> bool:
        return (self._text("partitionoverwritemode") or self._session_mode()) == "dynamic"

    def _session_mode(self) -> str:
        return str(self._session.conf.get(_MODE_SETTING)).lower()

    def _format(self) -> str:
        return self._text("format") or str(self._session.conf.get("spark.sql.sources.default")).lower()

    def _text(self, name: str) -> str:
        return str(self._given.get(name, "")).lower()


def _names(columns: Any) -> set[str]:
    """`partitionBy` takes names, or lists of them."""
    return {columns.lower()} if isinstance(columns, str) else {name for part in columns for name in _names(part)}
