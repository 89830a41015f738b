"""A deployment's time never goes back, so one clock that ran ahead leaves it ahead."""

from __future__ import annotations

from streamer import times

_WORTH_NAMING = 20 * times.SECOND


def clock_ahead(clock: int) -> str | None:
    """A warning if the deployment's time is well ahead of this machine's."""
    ahead = clock - times.now()
    if ahead <= _WORTH_NAMING:
        return None
    return (
        f"The deployment's time is {times.format_duration(ahead - ahead % times.SECOND)} ahead of this machine's "
        "clock. Unless that is slow, a worker's or a broker's was fast: ticks and timers wait until "
        f"{times.iso(clock - clock % times.SECOND)}."
    )
