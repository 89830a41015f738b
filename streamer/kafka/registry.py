"""A Confluent Schema Registry, through Confluent's own client."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from fastavro.types import Schema

from streamer.errors import InputError, StreamerError
from streamer.messages.formats import Format, parse
from streamer.messages.writers import check_writer

try:
    from confluent_kafka import schema_registry as confluent
    from confluent_kafka.schema_registry.error import SchemaRegistryError
except ImportError:
    raise StreamerError(
        "A Schema Registry is set, but its client is not installed. Install Streamer with its `registry` extra, "
        "or run: pip install 'confluent-kafka[avro,schemaregistry]'"
    ) from None

_DEFAULTS = {"timeout": 5, "max.retries": 1, "retries.wait.ms": 200}
_NUMBERS = (
    "timeout",
    "max.retries",
    "retries.wait.ms",
    "retries.max.wait.ms",
    "cache.capacity",
    "cache.latest.ttl.sec",
)
_SCHEMA_NOT_FOUND = 40403
_REFUSAL_SECONDS = 10
_MOST_REFUSALS = 1_000


class SchemaRegistry:
    """`properties` are those of Confluent's client, and its serializers' `auto.register.schemas`."""

    def __init__(self, url: str, properties: Mapping[str, Any]) -> None:
        settings = {**_DEFAULTS, **properties}
        self._registers = str(settings.pop("auto.register.schemas", True)).lower() != "false"
        # Credentials are taken out of the URL, which the HTTP client logs.
        if user := re.match(r"https?://([^,]*)@", url):
            settings.setdefault("basic.auth.user.info", unquote(user[1]))
        self._url = re.sub(r"(?<=://)[^,]*@", "", url)
        if not all(re.fullmatch(r"\s*https?://[^@]+", each) for each in self._url.split(",")):
            raise InputError("The Schema Registry's URL must start with http:// or https://, and escape any comma.")
        for name in settings.keys() & {*_NUMBERS}:
            with suppress(ValueError):
                settings[name] = float(settings[name])
        try:
            self._client = confluent.SchemaRegistryClient({**settings, "url": self._url})
        except (ValueError, TypeError, OSError) as error:
            raise InputError(f"The Schema Registry settings cannot be used: {error}.") from None
        self._schemas: dict[int, Schema] = {}
        self._refusals: dict[int, tuple[float, str]] = {}
        self._ids: dict[tuple[str, str], int] = {}

    def schema(self, schema_id: int) -> Schema:
        if schema_id not in self._schemas:
            # A flood of bad messages must not become a flood of requests.
            until, why = self._refusals.get(schema_id, (0.0, ""))
            if time.monotonic() < until:
                raise InputError(why)
            try:
                self._schemas[schema_id] = self._fetch(schema_id)
            except InputError as error:
                if len(self._refusals) >= _MOST_REFUSALS:
                    self._refusals.clear()
                self._refusals[schema_id] = (time.monotonic() + _REFUSAL_SECONDS, str(error))
                raise
        return self._schemas[schema_id]

    def register(self, topic: str, format: Format) -> int:
        if (topic, format.name) not in self._ids:
            subject, schema = f"{topic}-value", confluent.Schema(format.text, "AVRO")
            ask = self._client.register_schema_full_response if self._registers else self._client.lookup_schema
            try:
                schema_id = ask(subject, schema).schema_id
                if schema_id is None:
                    raise ValueError("its answer has no id")
            except Exception as error:
                verb = "register" if self._registers else "find"
                raise self._trouble(f"{verb} {format.name}.avsc under {subject}", error) from None
            self._ids[topic, format.name] = schema_id
        return self._ids[topic, format.name]

    def _fetch(self, schema_id: int) -> Schema:
        try:
            if not 0 < schema_id < 2**31:
                raise SchemaRegistryError(404, _SCHEMA_NOT_FOUND, "no id is so large or so small")
            found = self._client.get_schema(schema_id)
            if found.schema_str is None:
                raise ValueError("its answer has no schema")
        except Exception as error:  # The client passes on whatever its HTTP library raises.
            # Any other 404 comes from a wrong URL, which is no fault of the message.
            if isinstance(error, SchemaRegistryError) and error.error_code == _SCHEMA_NOT_FOUND:
                raise InputError(f"the Schema Registry has no schema with the id {schema_id}") from None
            raise self._trouble(f"fetch the schema {schema_id}", error) from None
        if found.schema_type not in (None, "AVRO"):
            raise InputError(f"the schema {schema_id} is {found.schema_type}, not Avro")
        try:
            schema = parse(found.schema_str)
            check_writer(schema)
            return schema
        except InputError as error:
            raise InputError(f"the schema {schema_id} is not safe to read: {error}") from None
        except Exception as error:  # fastavro raises whatever the text leads it into
            raise InputError(f"the schema {schema_id} is not a self-contained Avro schema ({error!s:.200})") from None

    def _trouble(self, action: str, error: Exception) -> StreamerError:
        if isinstance(error, SchemaRegistryError) and error.http_status_code in (401, 403):
            cause = f"it answered {error.http_status_code}. Check the STREAMER_REGISTRY_* credentials"
        elif isinstance(error, SchemaRegistryError | ValueError) or type(error).__name__ == "ConnectError":
            cause = f"{error!s:.300}"
        else:
            cause = type(error).__name__  # Its text may quote a header, and so a token.
        return StreamerError(f"The Schema Registry at {self._url} could not {action}: {cause}.")
