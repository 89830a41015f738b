"""A Confluent Schema Registry, through Confluent's own client."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

from streamer.errors import InputError, StreamerError
from streamer.kafka.names import Names
from streamer.messages.formats import COMMAND, EVENT, MARKER, RUN_STATUS, Format
from streamer.messages.wire import SchemaId
from streamer.messages.writers import Writer, top_record
from streamer.redact import without_secrets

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
_SUBJECT_NOT_FOUND = 40401
_SCHEMA_NOT_FOUND = 40403
_INCOMPATIBLE = 409
# An answer that may concern one id only. A registry from before GUIDs answers 404 for them.
_REFUSED = (400, 403, 404, 422)
_REFUSAL_SECONDS = 10
_MOST_REFUSALS = 1_000
_MOST_REFERENCES = 200


class Registered(NamedTuple):
    kind: str
    text: str
    references: list[str]
    """The Avro schemas that it needs, each after those that it needs itself."""


class SchemaRegistry:
    """`properties` are those of Confluent's client, and its serializers' `auto.register.schemas`."""

    def __init__(self, url: str, properties: Mapping[str, Any], names: Names) -> None:
        self._input_topics = {EVENT: names.events, RUN_STATUS: names.control}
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
        self._writers: dict[SchemaId, Writer] = {}
        self._refusals: dict[tuple[SchemaId, Format[Any]], tuple[float, str]] = {}
        self._ids: dict[tuple[str, str], int] = {}

    def writer(self, schema_id: SchemaId, format: Format[Any]) -> Writer:
        if schema_id not in self._writers:
            # A flood of bad messages must not become a flood of requests.
            until, why = self._refusals.get((schema_id, format), (0.0, ""))
            if time.monotonic() < until:
                raise InputError(why)
            try:
                self._writers[schema_id] = self._fetch(schema_id, format)
            except InputError as error:
                if len(self._refusals) >= _MOST_REFUSALS:
                    self._refusals.clear()
                self._refusals[schema_id, format] = (time.monotonic() + _REFUSAL_SECONDS, str(error))
                raise
        return self._writers[schema_id]

    def foreign_schema(self, schema_id: SchemaId, topic: str) -> Registered:
        """Another's record gets no dead letter, so this raises InputError only with proof that it is at fault."""
        try:
            return self._registered(schema_id)
        except Exception as error:
            if _is_absent(error) and self._serves(topic):
                raise InputError(f"the Schema Registry has no schema with the id {schema_id}") from None
            raise self._trouble(f"fetch the schema {schema_id}", error) from None

    def register(self, topic: str, format: Format[Any]) -> int:
        if (topic, format.name) not in self._ids:
            self._ids[topic, format.name] = self._id_under(self._subjects(topic, format), format)
        return self._ids[topic, format.name]

    def _subjects(self, topic: str, format: Format[Any]) -> list[str]:
        """The best comes first. Commands share a topic with statuses, and markers with events, but not a subject."""
        by_topic, by_record = f"{topic}-value", f"{topic}-{top_record(format.schema)['name']}"
        if format is MARKER:
            return [by_record]
        # Release 0.1.0 gave the topic's subject to whichever of the two came first.
        if format is COMMAND:
            return [by_record] if self._registers else [by_record, by_topic]
        return [by_topic, by_record] if format is RUN_STATUS else [by_topic]

    def _id_under(self, subjects: list[str], format: Format[Any]) -> int:
        ask = self._client.register_schema_full_response if self._registers else self._client.lookup_schema
        verb = "register" if self._registers else "find"
        failures = []
        for subject in subjects:
            try:
                schema_id = ask(subject, confluent.Schema(format.text, "AVRO")).schema_id
                if schema_id is None:
                    raise ValueError("its answer has no id")
                return schema_id
            except Exception as error:  # The client passes on whatever its HTTP library raises.
                failures.append(self._trouble(f"{verb} {format.name}.avsc under {subject}", error))
                if not (_is_absent(error) or _status(error) == _INCOMPATIBLE):
                    break
        raise StreamerError(" ".join(map(str, failures)))

    def _registered(self, schema_id: SchemaId) -> Registered:
        if not isinstance(schema_id, int):
            found = self._client.get_schema_by_guid(str(schema_id))
        elif 0 < schema_id < 2**31:
            found = self._client.get_schema(schema_id)
        else:
            raise SchemaRegistryError(404, _SCHEMA_NOT_FOUND, "no id is so large or so small")
        kind = found.schema_type or "AVRO"
        seen: set[object] = set()

        def texts(schema: confluent.Schema) -> Iterator[str]:
            if schema.schema_str is None:
                raise ValueError("its answer has no schema")
            for each in (schema.references or ()) if kind == "AVRO" else ():
                if (each.subject, each.version) not in seen and len(seen) < _MOST_REFERENCES:
                    seen.add((each.subject, each.version))
                    # A version that was deleted since is still what the record was written with.
                    referred = self._client.get_version(each.subject or "", each.version or "latest", deleted=True)
                    yield from texts(referred.schema)
            yield schema.schema_str

        *references, text = texts(found)
        return Registered(kind, text, references)

    def _serves(self, topic: str) -> bool:
        """A registry that is not the topic's own lacks the ids of good records too."""
        try:
            return bool(self._client.get_versions(f"{topic}-value"))
        except Exception:
            return False

    def _fetch(self, schema_id: SchemaId, format: Format[Any]) -> Writer:
        try:
            found = self._registered(schema_id)
        except Exception as error:
            if _is_absent(error):
                raise InputError(f"the Schema Registry has no schema with the id {schema_id}") from None
            # A run that is passed over is lost, whereas an input is dead-lettered and can be replayed.
            if _status(error) in _REFUSED and format in self._input_topics:
                self._check_access(format)
                raise InputError(f"the Schema Registry answered {_status(error)} for the schema {schema_id}") from None
            raise self._trouble(f"fetch the schema {schema_id}", error) from None
        if found.kind != "AVRO":
            raise InputError(f"the schema {schema_id} is {found.kind}, not Avro")
        try:
            return Writer(found.text, found.references)
        except InputError as error:
            raise InputError(f"the schema {schema_id} is not safe to read: {error}") from None
        except Exception as error:  # fastavro raises whatever the text leads it into.
            raise InputError(f"the schema {schema_id} is not a self-contained Avro schema ({error!s:.200})") from None

    def _check_access(self, format: Format[Any]) -> None:
        """Raise if Streamer's own schema is refused too: then the credentials or the URL are at fault."""
        subject = self._subjects(self._input_topics[format], format)[0]
        try:
            own = self._uncached().lookup_schema(subject, confluent.Schema(format.text, "AVRO")).schema_id
            self._uncached().get_schema(own or 0)
        except Exception as error:
            if not _is_absent(error):
                raise self._trouble(f"read the subject {subject}", error) from None

    def _uncached(self) -> confluent.SchemaRegistryClient:
        self._client.clear_caches()  # type: ignore[no-untyped-call]
        return self._client

    def _trouble(self, action: str, error: Exception) -> StreamerError:
        if _status(error) in (401, 403):
            cause = f"it answered {_status(error)}. Check the STREAMER_REGISTRY_* credentials, and what they may do"
        elif isinstance(error, SchemaRegistryError | ValueError) or type(error).__name__ == "ConnectError":
            cause = f"{error!s:.300}"
        else:
            cause = type(error).__name__  # Its text may quote a header, and so a token.
        return StreamerError(without_secrets(f"The Schema Registry at {self._url} could not {action}: {cause}."))


def _status(error: Exception) -> int | None:
    return error.http_status_code if isinstance(error, SchemaRegistryError) else None


def _is_absent(error: Exception) -> bool:
    """Any other 404 may come from a wrong URL."""
    return isinstance(error, SchemaRegistryError) and error.error_code in (_SUBJECT_NOT_FOUND, _SCHEMA_NOT_FOUND)
