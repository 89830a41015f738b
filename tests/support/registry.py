"""A Schema Registry on loopback that holds to the rules of Confluent's: subjects, BACKWARD compatibility and ACLs."""

import base64
import json
import threading
import uuid
from contextlib import contextmanager
from urllib.parse import unquote, urlsplit

from fastavro import parse_schema

from tests.support.http_server import serving

_PROMOTIONS = {"int": ("long", "float", "double"), "long": ("float", "double"), "float": ("double",)}
_PROMOTIONS |= {"string": ("bytes",), "bytes": ("string",)}


class Refusal(Exception):
    """An error code and a message. The code starts with the HTTP status."""


class FakeRegistry:
    def __init__(self):
        self.url, self.requests = None, []
        self.schemas = []
        self.subjects = {}
        """The ids of each subject's versions."""
        self.denied = set()
        """Subjects that are refused: to everyone, or as `(user, subject)` to one user."""
        self.outage = None
        """A status and a body to answer everything with."""
        self.has_guids = True
        self._lock = threading.Lock()

    def add(self, subject, schema, kind="AVRO", references=()):
        """Store a version without any check, and return its id. `references` are subjects, named as their types."""
        entry = _entry(schema if isinstance(schema, str) else json.dumps(schema), kind)
        if references:
            entry["references"] = [{"name": each, "subject": each, "version": 1} for each in references]
        if entry not in self.schemas:
            self.schemas.append(entry)
        schema_id = self.schemas.index(entry) + 1
        if schema_id not in self.subjects.setdefault(subject, []):
            self.subjects[subject].append(schema_id)
        return schema_id

    def record_names(self, prefix=""):
        """What each subject's latest version is called."""
        latest = {subject: json.loads(self.schemas[ids[-1] - 1]["schema"]) for subject, ids in self.subjects.items()}
        return {name.removeprefix(prefix): each["name"] for name, each in latest.items() if name.startswith(prefix)}

    def answer(self, request):
        user = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode().split(":")[0]
        path = [unquote(part) for part in urlsplit(request.path).path.strip("/").split("/")]
        try:
            with self._lock:
                status, body = self.outage or (200, self._route(request.method, path, request.body, user))
        except Refusal as refusal:
            code, message = refusal.args
            status, body = int(str(code)[:3]), {"error_code": code, "message": message}
        return status, json.dumps(body)

    def _route(self, method, path, body, user):
        match method, path:
            case "GET", ["schemas", "ids", number]:
                return self._fetch(int(number), user)
            case "GET", ["schemas", "guids", guid] if self.has_guids:
                return self._fetch(uuid.UUID(guid).int, user)
            case "GET", ["subjects", subject, "versions", *version]:
                self._authorize([subject], user)
                if subject not in self.subjects:
                    raise Refusal(40401, "Subject not found")
                if not version:
                    return list(range(1, len(self.subjects[subject]) + 1))
                number = int(version[0])
                return {"subject": subject, "version": number, **self._described(self.subjects[subject][number - 1])}
            case "POST", ["subjects", subject, *rest] if rest in ([], ["versions"]):
                self._authorize([subject], user)
                sent = json.loads(body)
                schema_id = (self._register if rest else self._look_up)(subject, sent["schema"])
                version = self.subjects[subject].index(schema_id) + 1
                return {"subject": subject, "version": version, **self._described(schema_id)}
        raise Refusal(404, "HTTP 404 Not Found")

    def _described(self, schema_id):
        guid = {"guid": str(uuid.UUID(int=schema_id))} if self.has_guids else {}
        return {"id": schema_id, **guid, **self.schemas[schema_id - 1]}

    def _authorize(self, subjects, user):
        if all({subject, (user, subject)} & self.denied for subject in subjects):
            raise Refusal(40301, f"User is denied operation on Subject: {subjects[0]}")

    def _fetch(self, schema_id, user):
        """Whoever may read one of its subjects may read a schema."""
        if not (subjects := [subject for subject, ids in self.subjects.items() if schema_id in ids]):
            raise Refusal(40403, "Schema not found")
        self._authorize(subjects, user)
        return self._described(schema_id)

    def _look_up(self, subject, text):
        if subject not in self.subjects:
            raise Refusal(40401, "Subject not found")
        for schema_id in self.subjects[subject]:
            if self.schemas[schema_id - 1] == _entry(text):
                return schema_id
        raise Refusal(40403, "Schema not found")

    def _register(self, subject, text):
        try:
            schema = parse_schema(json.loads(text), expand=True)
        except Exception as error:
            raise Refusal(42201, f"Invalid schema: {error}") from None
        versions = [self.schemas[schema_id - 1] for schema_id in self.subjects.get(subject, ())]
        is_new = versions and _entry(text) not in versions
        if is_new and not _can_read(schema, parse_schema(json.loads(versions[-1]["schema"]), expand=True)):
            raise Refusal(409, f"Schema being registered is incompatible with an earlier schema for {subject}")
        return self.add(subject, text)


def _entry(text, kind="AVRO"):
    return {"schema": json.dumps(json.loads(text))} if kind == "AVRO" else {"schema": text, "schemaType": kind}


def _can_read(reader, writer):
    """Avro's rules of resolution."""
    if isinstance(writer, list):
        return all(_can_read(reader, branch) for branch in writer)
    if isinstance(reader, list):
        return any(_can_read(branch, writer) for branch in reader)
    reader, writer = ({"type": each} if isinstance(each, str) else each for each in (reader, writer))
    if reader["type"] != writer["type"]:
        return reader["type"] in _PROMOTIONS.get(writer["type"], ())
    if len({each.get("name", "").rpartition(".")[2] for each in (reader, writer)}) > 1:
        return False
    written = {field["name"]: field["type"] for field in writer.get("fields", ())}
    return all(_can_read(reader[key], writer[key]) for key in ("items", "values") if key in reader) and all(
        _can_read(field["type"], written[field["name"]]) if field["name"] in written else "default" in field
        for field in reader.get("fields", ())
    )


@contextmanager
def fake_registry():
    registry = FakeRegistry()
    with serving(registry.answer) as server:
        registry.url, registry.requests = server.url, server.requests
        yield registry
