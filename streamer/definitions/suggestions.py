"""Finding what a mistyped name probably meant."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

_COMPARED_LENGTH = 200  # difflib is quadratic in the length


def closest(word: str, candidates: Iterable[str], cutoff: float = 0.75) -> str | None:
    by_tail = {candidate.casefold()[-_COMPARED_LENGTH:]: candidate for candidate in candidates}
    matches = get_close_matches(word.casefold()[-_COMPARED_LENGTH:], by_tail, n=1, cutoff=cutoff)
    return by_tail[matches[0]] if matches else None
