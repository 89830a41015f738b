"""Reading a name and groups from what a provider says about a person. Providers differ in both."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from streamer import limits


class Identity(NamedTuple):
    name: str
    groups: frozenset[str] | None
    """None if the provider did not list them."""
    has_too_many_groups: bool
    """Entra ID then points to another service in place of the list."""


def is_enough(claims: Mapping[str, Any], groups_claim: str) -> bool:
    """Whether the provider's userinfo need not be asked."""
    return _groups(claims, groups_claim) is not None and _name(claims) is not None


def identity_in(claims: Mapping[str, Any], groups_claim: str) -> Identity:
    name = _name(claims) or str(claims["sub"])[: limits.KEY_LENGTH]
    return Identity(name, _groups(claims, groups_claim), groups_claim in (claims.get("_claim_names") or ()))


def _name(claims: Mapping[str, Any]) -> str | None:
    """Anybody could have typed in an address that is not verified, and some providers make it the username too.

    Cognito says `false` as text, and Entra ID does not say whether an address is verified.
    """
    given = (claims.get("email"), claims.get("preferred_username"))
    names = [each for each in given if isinstance(each, str) and each.strip()]
    if claims.get("email_verified") in (False, "false"):
        names = [each for each in names if each != claims.get("email") and "@" not in each]
    return next((each for each in names if each.isprintable() and len(each) <= limits.KEY_LENGTH), None)


def _groups(claims: Mapping[str, Any], claim: str) -> frozenset[str] | None:
    """A claim's own name may have dots, as a URL does. Otherwise they lead into an object."""
    found: Any = claims
    for step in [claim] if claim in claims else claim.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    if isinstance(found, Mapping):
        return frozenset(group for group, value in found.items() if value is not False and value is not None)
    if isinstance(found, list):
        return frozenset(each for each in found if isinstance(each, str))
    return frozenset([found]) if isinstance(found, str) else None
