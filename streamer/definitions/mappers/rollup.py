"""The mapper that makes one key wait for many."""

from __future__ import annotations

from typing import Any

from streamer.definitions.kinds import read_argument
from streamer.definitions.mappers.base import Period, Target
from streamer.definitions.mappers.declared import PartitionMapper
from streamer.definitions.mappers.segment_periods import SegmentPeriods
from streamer.definitions.mappers.temporal import TemporalMapper
from streamer.definitions.mappers.time_periods import TimePeriods
from streamer.definitions.mappers.wait_policies import MinimumCount, WaitForAll, read_min_count
from streamer.definitions.mappers.windows import SegmentWindow, Window, build_window
from streamer.definitions.problems import Invalid, inside
from streamer.definitions.values import shown


class RollupMapper(PartitionMapper):
    """Maps keys as `upstream_mapper` does. The operand is met once the members of `window` have arrived."""

    kind = "rollup"
    keys = ("upstream_mapper", "window", "min_count", *PartitionMapper.keys)
    required_keys = ("upstream_mapper", "window")
    is_rollup = True

    def __init__(
        self,
        *,
        upstream_mapper: PartitionMapper | str,
        window: Window | str,
        wait_policy: WaitForAll | MinimumCount | None = None,
        min_count: int | None = None,
        max_downstream_keys: int | None = None,
    ) -> None:
        super().__init__(max_downstream_keys=max_downstream_keys)
        self.upstream_mapper = self._read_part(upstream_mapper, "upstream_mapper")
        with inside("window"):
            self.window = build_window(window)
        self.min_count = _read_count(wait_policy, min_count)
        self._periods = self._choose_periods()
        self.member_limit = self._periods.member_limit
        self.recurs = self.upstream_mapper.is_constant
        if self.min_count and self.min_count > self.member_limit:
            raise Invalid(
                f"this rollup can never complete: `min_count` is {self.min_count:,}, but its window has at most "
                f"{self.member_limit:,} members",
                "min_count",
            )

    def _choose_periods(self) -> TimePeriods | SegmentPeriods:
        mapper, window = self.upstream_mapper, self.window
        if mapper.key_limit > 1:
            raise Invalid("a rollup's `upstream_mapper` must give one key, so it cannot fan out", "upstream_mapper")
        if isinstance(window, SegmentWindow) and not isinstance(mapper, TemporalMapper):
            return SegmentPeriods(mapper, window, self.min_count)
        if isinstance(window, SegmentWindow) or not isinstance(mapper, TemporalMapper) or mapper.grain != window.grain:
            fix = "fixed" if isinstance(window, SegmentWindow) else f"start_of_{window.kind}"
            other_fix = f", or `window: {mapper.grain.name}`" if isinstance(mapper, TemporalMapper) else ""
            raise Invalid(
                f"this rollup can never complete: a `{window.kind}` window does not have the grain of its "
                f"`{mapper.kind}` mapper; use the `{fix}` mapper{other_fix}",
                "window",
            )
        if window.direction is Window.Direction.BACKWARD:
            raise Invalid(
                "this rollup can never complete: the members of a backward window are mapped to the period before; "
                "remove `direction`, which is for a fan-out",
                "window",
                "direction",
            )
        return TimePeriods(mapper, window, self.min_count)

    def _targets(self, key: str) -> tuple[Target, ...]:
        return self._periods.targets(key)

    def mapped_keys(self, key: str) -> tuple[str, ...]:
        return tuple(target.key for target in self._targets(key))

    def period_at(self, anchor: int) -> Period:
        return self._periods.period_at(anchor)

    def period_for(self, mapped_key: str) -> Period | None:
        return self._periods.period_for(mapped_key)

    def _arguments(self) -> dict[str, Any]:
        return {
            "upstream_mapper": self.upstream_mapper.document,
            "window": self.window.document,
            "min_count": self.min_count,
        }

    @property
    def summary(self) -> str:
        members = "segments" if isinstance(self.window, SegmentWindow) else f"{self.window.member_grain.name}s"
        count = self.min_count or 0
        how_many = f"at least {count} " if count > 0 else f"all but {-count} " if count else ""
        return f"rollup of {how_many}{members} to {self.upstream_mapper.summary}"


def _read_count(wait_policy: object, min_count: object) -> int | None:
    if wait_policy is None:
        return None if min_count is None else read_argument("min_count", read_min_count, min_count)
    if min_count is not None:
        raise Invalid("give `wait_policy` or `min_count`, not both")
    if not isinstance(wait_policy, WaitForAll | MinimumCount):
        raise Invalid(f"`wait_policy` must be WaitForAll() or MinimumCount(n), not {shown(wait_policy)}")
    return wait_policy.n if isinstance(wait_policy, MinimumCount) else None
