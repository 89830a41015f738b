"""A job's results, and the events and skips that a successful run makes of them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from streamer import limits
from streamer.definitions.assets import Asset, AssetRef, normalize_uri
from streamer.definitions.suggestions import closest
from streamer.errors import InputError
from streamer.messages.event import record_from_fields
from streamer.messages.fields import check_extra, check_text, extra_text, parse_json
from streamer.messages.outputs import Run, outlet_ids
from streamer.messages.records import EventRecord
from streamer.wording import shortened

FIELDS = ("asset", "extra", "partition_keys", "skipped")


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """What a job says of its work. Return one, or a list of them.

    `extra` goes on the events. `partition_keys` replaces the run's own keys. `skipped` says that there is nothing new,
    as does an empty list of keys. `asset` is one of the trigger's `outlets` or `produces`; without it, the result is
    for each outlet that no other result names.
    """

    asset: str | Asset | AssetRef | None = None
    extra: Mapping[str, Any] | None = None
    partition_keys: Iterable[str | int | date] | None = None
    skipped: bool = False


class CheckedResult(NamedTuple):
    """Its fields are JSON data, and are those of a line of a result file."""

    asset: str | None = None
    extra: dict[str, Any] | None = None
    partition_keys: tuple[str, ...] | None = None
    skipped: bool = False

    @property
    def skips(self) -> bool:
        return self.skipped or self.partition_keys == ()


class Skip(NamedTuple):
    id: str
    asset: str
    partition_key: str | None


class Outcome(NamedTuple):
    """What a successful run publishes."""

    events: list[EventRecord]
    skips: list[Skip]


def result_from_fields(fields: Mapping[str, Any]) -> CheckedResult:
    """Checks a result as people write it. A field that is null counts as left out."""
    for name in fields:
        if name not in FIELDS:
            meant = closest(str(name), FIELDS)
            hint = f"did you mean {meant!r}?" if meant else f"the fields are {', '.join(FIELDS)}"
            raise InputError(f"a result has no field {name!r:.80}; {hint}")
    asset, extra, keys, skipped = map(fields.get, FIELDS)
    if asset is not None:
        asset = check_text(asset.name if isinstance(asset, Asset | AssetRef) else asset, "asset", limits.NAME_LENGTH)
    if extra is not None:
        check_extra(text := extra_text(extra))
        extra = parse_json(text, "extra")
    if skipped is not None and type(skipped).__name__ not in ("bool", "bool_"):  # NumPy's truth values count too.
        raise InputError(f"skipped must be true or false, not {skipped!r:.80}")
    return CheckedResult(asset, extra, None if keys is None else _checked_keys(keys), bool(skipped))


def returned_results(value: object) -> list[CheckedResult]:
    """The results in what a function returned. Anything that holds no `Result`, such as a table, has none."""
    if isinstance(value, dict) and any(isinstance(each, Result) for each in value.values()):
        raise InputError("the function returned a dict of results; return a list, and give each its asset")
    items = value if isinstance(value, list | tuple) else [value]
    if not any(isinstance(item, Result) for item in items):
        return []
    results = []
    for number, item in enumerate(items, 1):
        if not isinstance(item, Result):
            raise InputError(f"item {number} of the list is of type {type(item).__name__}, and not a Result")
        try:
            results.append(result_from_fields({name: getattr(item, name) for name in FIELDS}))
        except InputError as error:
            raise InputError(f"item {number}: {error}" if len(items) > 1 else str(error)) from None
    return results


def outcome_of(
    run: Run,
    results: Sequence[CheckedResult] = (),
    produces: Sequence[str] = (),
    listed_as: Callable[[str], str] = normalize_uri,
) -> Outcome:
    """Raises InputError if the results do not fit the run. `listed_as` gives one name for all spellings of an asset.

    An id depends only on the run and the key, so whatever another attempt publishes again is known as a repeat.
    """
    own_ids = {key: id for id, key in outlet_ids(run.run_id, run.partition_keys)}
    outcome = Outcome([], [])
    for asset, its_results in _by_asset(run, results, produces, listed_as):
        for key, result in _by_key(asset, its_results, list(own_ids)).items():
            id = own_ids.get(key) or f"{run.run_id}/{hashlib.sha256((key or '').encode()).hexdigest()[:12]}"
            if result.skips:
                outcome.skips.append(Skip(id, asset, key))
            else:
                fields = {"asset": asset, "id": id, "partition_key": key, "source": run.trigger, "extra": result.extra}
                outcome.events.append(record_from_fields(fields))
    return outcome


def _checked_keys(keys: object) -> tuple[str, ...]:
    if isinstance(keys, str | bytes | Mapping) or not isinstance(keys, Iterable):
        raise InputError(f"partition_keys must be a list of keys, not {keys!r:.80}")
    checked: dict[str, None] = {}
    for key in keys:
        checked[check_text(str(key) if type(key) in (int, date) else key, "a partition key", limits.KEY_LENGTH)] = None
        if len(checked) > limits.REMEMBERED_IDS:
            raise InputError(f"partition_keys has more than the limit of {limits.REMEMBERED_IDS:,} keys")
    return tuple(sorted(checked) if isinstance(keys, set | frozenset) else checked)


def _by_asset(
    run: Run, results: Sequence[CheckedResult], produces: Sequence[str], listed_as: Callable[[str], str]
) -> Iterator[tuple[str, Sequence[CheckedResult]]]:
    made = [*run.outlets, *(asset for asset in produces if asset not in run.outlets)]
    named: dict[str, list[CheckedResult]] = {listed_as(asset): [] for asset in made}
    for result in results:
        if result.asset is not None:
            if listed_as(result.asset) not in named:
                theirs = f"they are {shortened(', '.join(made), 300)}" if made else "it has none"
                name = normalize_uri(result.asset)
                raise InputError(f"{name!r:.200} is not among the outlets or produces of {run.trigger}; {theirs}")
            named[listed_as(result.asset)].append(result)
    general = [result for result in results if result.asset is None]
    # The job publishes what it `produces` itself, but if it has nothing new, then it has nothing new there either.
    for_produced = general if all(result.skips for result in general) else []
    for asset in made:
        yield asset, named[listed_as(asset)] or (general or [CheckedResult()] if asset in run.outlets else for_produced)


def _by_key(
    asset: str, results: Sequence[CheckedResult], own_keys: Sequence[str | None]
) -> dict[str | None, CheckedResult]:
    by_key: dict[str | None, CheckedResult] = {}
    for result in results:
        for key in result.partition_keys or own_keys:
            first = by_key.setdefault(key, result)
            if (first.extra or {}, first.skips) != (result.extra or {}, result.skips):
                subject = asset if key is None else f"the key {key!r} of {asset}"
                raise InputError(f"two results differ about {subject}; give each its own asset or partition_keys")
    if len(by_key) > limits.REMEMBERED_IDS:  # A reader could not tell that a longer batch was a repeat.
        raise InputError(f"the results have {len(by_key):,} keys for {asset}; the limit is {limits.REMEMBERED_IDS:,}")
    return by_key
