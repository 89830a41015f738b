"""Airflow's REST API. No message quotes a credential, or what the login answered."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from streamer import limits
from streamer.errors import InputError
from streamer.http.client import Exchange, NoAnswer, read_body
from streamer.runner.jobs import JobFailed
from streamer.wording import shortened

TOKEN, USERNAME, PASSWORD = "STREAMER_AIRFLOW_TOKEN", "STREAMER_AIRFLOW_USERNAME", "STREAMER_AIRFLOW_PASSWORD"
TOKEN_FILE = f"{TOKEN}_FILE"
_HOW_TO_LOG_IN = f"set {USERNAME} and {PASSWORD}, or {TOKEN_FILE}, or {TOKEN}"
_ONE_WORD = re.compile(r"[\x21-\x7e]+")
_REQUEST_SECONDS = 30
_ANSWER_BYTES = 256 * limits.KIB * limits.KIB  # A page of DAG runs holds the `conf` of each.
_LONGEST_DETAIL = 400
_BUSY = (408, 425, 429)


class AirflowError(JobFailed):
    def __init__(self, message: str, status: int | None = None, *, final: bool = False) -> None:
        super().__init__(message, final=final, explained=True)
        self.status = status


class AirflowAway(AirflowError):
    """The request did not get through to Airflow, or past its login. That says nothing of the DAG run, and may pass."""


class AirflowRefusal(AirflowError):
    """Airflow's own answer to this request. `fields` are those of the request that it would not take."""

    def __init__(self, message: str, status: int, fields: Collection[str], *, final: bool) -> None:
        super().__init__(message, status, final=final)
        self.fields = fields


class AirflowApi:
    """Threads may share it: at worst, two of them log in at once. A relative token file is in `folder`."""

    def __init__(self, url: str, variables: Mapping[str, str], folder: Path | None = None) -> None:
        self.url = url.rstrip("/").removesuffix("/api/v2")
        self._token = variables.get(TOKEN, "").strip()
        self._token_file = (folder or Path()) / variables[TOKEN_FILE] if variables.get(TOKEN_FILE) else None
        self._credential = TOKEN_FILE if self._token_file else TOKEN if self._token else USERNAME
        username, password = variables.get(USERNAME), variables.get(PASSWORD)
        if self._token_file:
            try:
                _read_token(self._token_file)
            except AirflowAway as error:
                raise InputError(f"{error}.") from None
        elif self._token and not _ONE_WORD.fullmatch(self._token):
            raise InputError(f"{TOKEN} must be the token alone: one word of ASCII.")
        elif not self._token and bool(username) != bool(password):
            raise InputError(f"Only one of {USERNAME} and {PASSWORD} is set; Airflow needs both.")
        self._login = {"username": username, "password": password} if username else None

    def request(self, method: str, path: str, body: object = None, **query: object) -> dict[str, Any]:
        """Raises AirflowAway or AirflowRefusal."""
        path = f"/api/v2/{path}{'?' if query else ''}{urlencode(query, doseq=True)}"
        if self._token_file:
            return self._send(method, path, body, _read_token(self._token_file))
        if self._token:
            try:
                return self._send(method, path, body, self._token)
            except AirflowError as error:
                if error.status not in (401, 403) or self._credential != USERNAME:  # An expired token gets either.
                    raise
        self._token = self._log_in()
        return self._send(method, path, body, self._token)

    def _log_in(self) -> str:
        """With no credentials it asks all the same: an Airflow that is set up for development needs none."""
        try:
            answer = self._send("POST" if self._login else "GET", "/auth/token", self._login, None)
        except AirflowError as error:
            if (status := error.status) is None:
                raise
            advice = f"check {USERNAME} and {PASSWORD}" if self._login else _HOW_TO_LOG_IN
            if status == 404 or status < 400:
                advice = "check that the url is that of Airflow 3's API server"
            message = f"Airflow at {self.url} answered {status} to the login; {advice}"
            raise AirflowAway(message, final=error.final) from None
        if not isinstance(token := answer.get("access_token"), str):
            raise AirflowAway(f"Airflow at {self.url} gave no token; {_HOW_TO_LOG_IN}", final=True)
        return token

    def _send(self, method: str, path: str, body: object, token: str | None) -> dict[str, Any]:
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        data = None if body is None else json.dumps(body).encode()
        try:
            with Exchange().open(method, self.url + path, headers, data, _REQUEST_SECONDS) as response:
                status, answer = response.status_code, _json_object(read_body(response, _ANSWER_BYTES))
        except NoAnswer as error:
            raise AirflowAway(f"Airflow at {self.url} did not answer: {error}") from None
        if not response.is_success:
            raise self._failure(status, (answer or {}).get("detail"))
        if answer is None and status != 204:
            raise AirflowAway(f"{self.url} did not answer in JSON; is it Airflow 3's API server?")
        return answer or {}

    def _failure(self, status: int, detail: object) -> AirflowError:
        message = f"Airflow at {self.url} answered {status}"
        if status >= 500 or status in _BUSY:
            return AirflowAway(message)
        if status < 400:
            return AirflowAway(f"{message}; redirects are not followed", status, final=True)
        fields = []
        if isinstance(detail, list):  # It says what is wrong with each field, beside a copy of what was sent.
            problems = [each for each in detail if isinstance(each, dict)]
            fields = [str(place[-1]) for each in problems if isinstance(place := each.get("loc"), list) and place]
            detail = "; ".join(f"{each.get('msg')}: {each.get('loc')}" for each in problems)
        elif "not a partitioned" in str(detail):  # Airflow gives this refusal no code, and names no field.
            fields = ["partition_key"]
        if isinstance(detail, str):
            message += f": {shortened(detail, _LONGEST_DETAIL)}"
        if status in (401, 403):
            message += f"; check {self._credential}, and that user's permissions"
        # Airflow says "Forbidden" to a user whom it knows, and names what it did not find. A proxy's 404 does not.
        is_of_the_login = status == 401 or (status == 403 and detail != "Forbidden")
        is_of_a_proxy = status == 404 and detail in (None, "Not Found")
        final = status != 404  # A DAG that was just deployed may not have been parsed yet.
        if is_of_the_login or is_of_a_proxy:
            return AirflowAway(message, status, final=final)
        return AirflowRefusal(message, status, fields, final=final)


def _read_token(file: Path) -> str:
    try:
        token = file.read_text("utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise AirflowAway(f"The file that {TOKEN_FILE} names cannot be read: {error.strerror}") from None
    if not _ONE_WORD.fullmatch(token):
        raise AirflowAway(f"The file that {TOKEN_FILE} names must hold the token alone: one word of ASCII")
    return token


def _json_object(text: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
