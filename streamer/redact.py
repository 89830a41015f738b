"""The rules for secrets."""

from __future__ import annotations

import re
from collections.abc import Mapping

_PASSWORD = re.compile(r"(?<=://)[^/?#:\[\s]*:[^/?#]*@")
# Either a password with an unescaped "/", "?" or "#", or a host with a colon and a path with an "@".
_MAYBE_PASSWORD = re.compile(r"(?<=://)[^/?#:\[\s]*:(?!\d*[/?#])[^@\s]*@")
_SECRET_NAME = re.compile(
    r"SECRET|PASSW|PASSPHRASE|TOKEN|CREDENTIAL|WEBHOOK|_PWD|(^|_)(PASS|(API|ACCESS)?KEY|AUTH|DSN|PAT|JAAS)($|_)",
    re.IGNORECASE,
)
_SHORTEST_SECRET = 4  # Masking `1` or `no` would garble the output, and hide nothing.
_MASK = "***"


def without_secrets(text: str) -> str:
    """The text, less any user info that may hold a password."""
    return _MAYBE_PASSWORD.sub("", _PASSWORD.sub("", text)) if "@" in text else text


def may_hold_password(text: str) -> bool:
    return "@" in text and _MAYBE_PASSWORD.search(_PASSWORD.sub("", text)) is not None


def without_user_info(uri: str) -> str:
    return _PASSWORD.sub("", uri, count=1)


class Secrets:
    """The values of the variables whose names suggest one."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        values = [value for name, value in variables.items() if _SECRET_NAME.search(name)]
        # By line, since a key's lines may be printed indented, or apart.
        lines = {line.strip() for value in values for line in value.splitlines()}
        kept = (line for line in lines if len(line) >= _SHORTEST_SECRET and line.lower() not in ("true", "false"))
        self._values = sorted(kept, key=len, reverse=True)
        self.longest = max((len(value.encode(errors="replace")) for value in self._values), default=0)

    def masked(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, _MASK)
        return "".join(map(without_secrets, text.splitlines(keepends=True)))
