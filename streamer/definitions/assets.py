"""Assets, their combinations and their URIs. A job that only publishes imports this, so it stays light."""

from __future__ import annotations

import re
from collections.abc import Mapping

from streamer.definitions.problems import Invalid
from streamer.redact import may_hold_password, without_secrets

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")


def normalize_uri(text: str) -> str:
    """The spelling by which URIs are compared. Text without a scheme only loses its secrets."""
    text = without_secrets(text)
    scheme = _SCHEME.match(text)
    if not scheme:
        return text
    location, _, query = text[scheme.end() :].partition("#")[0].partition("?")
    location = location.rstrip("/") or location[:2]
    query = query and _sorted_query(query)
    return f"{scheme[0].lower()}{location}{'?' if query else ''}{query}"


def _sorted_query(query: str) -> str:
    from urllib.parse import parse_qsl, urlencode  # slow to import, and few URIs have a query

    # Latin-1 passes every byte through, so escapes that are not UTF-8 stay distinct.
    octets = query.encode(errors="surrogatepass").decode("latin-1")
    return urlencode(sorted(parse_qsl(octets, encoding="latin-1")), encoding="latin-1")


def is_uri(text: str) -> bool:
    """Whether a name is itself a URI. `db:table` is only a name."""
    return "://" in text and _SCHEME.match(text) is not None


class AssetExpression:
    """What `&` and `|` can join."""

    __slots__ = ()

    def __and__(self, other: AssetExpression | str) -> AssetAll:
        return AssetAll(self, other) if isinstance(other, AssetExpression | str) else NotImplemented

    def __or__(self, other: AssetExpression | str) -> AssetAny:
        return AssetAny(self, other) if isinstance(other, AssetExpression | str) else NotImplemented

    def __rand__(self, other: str) -> AssetAll:
        return AssetAll(other, self) if isinstance(other, str) else NotImplemented

    def __ror__(self, other: str) -> AssetAny:
        return AssetAny(other, self) if isinstance(other, str) else NotImplemented


class AssetRef(AssetExpression):
    """What `Asset.ref` gives. `name` is a name or a URI."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"Asset.ref(name={self.name!r})"


class Asset(AssetExpression):
    """A named piece of data. Give a name, a URI or both; a URI alone is also the name."""

    __slots__ = ("description", "extra", "formerly", "group", "match", "name", "remember", "uri", "watch")

    def __init__(
        self,
        name: str | None = None,
        uri: str | None = None,
        *,
        group: str | None = None,
        description: str | None = None,
        extra: Mapping[str, object] | None = None,
        match: str | None = None,
        formerly: str | None = None,
        watch: Mapping[str, object] | None = None,
        remember: bool = True,
    ) -> None:
        texts = {"name": name, "uri": uri, "group": group, "description": description}
        for what, value in (texts | {"match": match, "formerly": formerly}).items():
            if value is not None and not isinstance(value, str):
                raise Invalid(f"an asset's {what} must be text, not {type(value).__name__}")
        if name is None:
            name = uri
        if name is None:
            raise Invalid('an asset needs a name or a uri, as in Asset("sales")')
        if uri is None and match is None and is_uri(name):
            uri = name
        if may_hold_password(name) or (uri and may_hold_password(uri)):
            raise Invalid("an asset's URI seems to hold a password with /, ? or # in it; leave the password out")
        self.name: str = without_secrets(name)
        self.uri: str | None = None if uri is None else normalize_uri(uri)
        self.group = group
        self.description = description
        self.extra = dict(extra) if isinstance(extra, Mapping) else {} if extra is None else extra
        # An event's URI is compared with its scheme in lower case, and with no secret.
        scheme = _SCHEME.match(match) if match and is_uri(match) else None
        self.match = without_secrets(scheme[0].lower() + match[scheme.end() :]) if match and scheme else match
        self.formerly = formerly and without_secrets(formerly)
        self.watch = watch
        if not isinstance(remember, bool):
            raise Invalid(f"an asset's remember must be True or False, not {type(remember).__name__}")
        self.remember = remember

    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> AssetRef:
        """Stands for an asset that is declared elsewhere, and declares none."""
        if bool(name) == bool(uri):
            raise Invalid('Asset.ref takes either a name or a uri, as in Asset.ref(name="sales")')
        return AssetRef(name or uri or "")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Asset) and (self.name, self.uri) == (other.name, other.uri)

    def __hash__(self) -> int:
        return hash((self.name, self.uri))

    def __repr__(self) -> str:
        return f"Asset({self.name!r})" if self.uri in (None, self.name) else f"Asset({self.name!r}, {self.uri!r})"


class AssetCombination(AssetExpression):
    __slots__ = ("objects",)

    def __init__(self, *objects: AssetExpression | str) -> None:
        # Flattened, so that a long `a & b & c ...` is one level deep.
        self.objects: tuple[AssetExpression | str, ...] = tuple(
            part for item in objects for part in (item.objects if isinstance(item, type(self)) else (item,))
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.objects))})"


class AssetAll(AssetCombination):
    """Holds when all of its parts do: `a & b`."""

    __slots__ = ()


class AssetAny(AssetCombination):
    """Holds when any of its parts does: `a | b`."""

    __slots__ = ()


class AssetQuorum(AssetCombination):
    """What `at_least` gives."""

    __slots__ = ("needed",)

    def __init__(self, needed: int, *objects: AssetExpression | str) -> None:
        self.needed, self.objects = needed, objects

    def __repr__(self) -> str:
        return f"at_least({', '.join(map(repr, (self.needed, *self.objects)))})"


def at_least(needed: int, *branches: AssetExpression | str) -> AssetExpression:
    """Holds when so many of the branches do: `2 of (a, b, c & d)`."""
    if type(needed) is not int or not all(isinstance(each, AssetExpression | str) for each in branches):
        raise Invalid("at_least takes a number and then each branch: at_least(2, a, b, c) or at_least(2, *assets)")
    return AssetQuorum(needed, *branches)
