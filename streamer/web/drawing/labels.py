"""Names cut to fit the graph's boxes, in a font of fixed width, so that no two look the same."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable

from rich.cells import cell_len

COLUMNS = 24
_CONTEXT = 6  # So many characters are kept before the first that differs.


def labels(names: Iterable[str]) -> dict[str, str]:
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[_without_middle(name)].append(name)
    found = {}
    for label, group in alike.items():
        for name in group:
            shared = max((_shared_length(name, other) for other in group if other != name), default=None)
            found[name] = label if shared is None else _from(name, max(0, shared - _CONTEXT))
    counts, seen = Counter(found.values()), Counter[str]()
    for name, label in found.items():
        if counts[label] > 1:
            seen[label] += 1
            found[name] = f"{_head(label, COLUMNS - 5)} ({seen[label]})"
    return found


def _shared_length(name: str, other: str) -> int:
    differences = (place for place, pair in enumerate(zip(name, other, strict=False)) if pair[0] != pair[1])
    return next(differences, min(len(name), len(other)))


def _without_middle(name: str) -> str:
    """URIs differ at the end."""
    if cell_len(name) <= COLUMNS:
        return name
    head = _head(name, COLUMNS // 3)
    return f"{head}…{_head(name[::-1], COLUMNS - 1 - cell_len(head))[::-1]}"


def _from(name: str, start: int) -> str:
    rest = f"…{name[start:]}" if start else name
    return rest if cell_len(rest) <= COLUMNS else f"{_head(rest, COLUMNS - 1)}…"


def _head(text: str, columns: int) -> str:
    text = text[:columns]
    while cell_len(text) > columns:
        text = text[:-1]
    return text
