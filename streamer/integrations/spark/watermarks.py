"""How far a streaming query's output is complete once a micro-batch is written.

Spark tells a `foreachBatch` function nothing of the watermark, and its progress reports come after the commit and may
be lost. So this reads the plan of the batch that is running, in the driver's JVM.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from typing import Any

from streamer import times

Plan = Any

# The plan has a window only as arithmetic, in microseconds, for its start and end.
_ANY_WINDOW = re.compile(r"named_struct\(start, (knownnullable\()?precisetimestampconversion")
_FIXED_WINDOW = re.compile(r"- (?P<offset>-?\d+)\) % (?P<slide>\d+)\) END\) - 0\) \+ (?P<length>\d+)\), LongType")
_ALL_FIELDS = 2**31 - 1


class UnknownCompleteness(Exception):
    """The query has a watermark, but it does not say how far the output is complete. The text says why."""


def covered_through(session: Any, query_id: str) -> int | None:
    """Every row that the query may still write on time has this time or a later one. Ask after the write."""
    try:
        queries = session._jsparkSession.sharedState().activeStreamingQueries()
        execution = queries.get(session._jvm.java.util.UUID.fromString(query_id)).lastExecution()
        through = _covered(list(_bottom_up(execution.executedPlan())), execution.offsetSeqMetadata().batchWatermarkMs())
    except (importlib.import_module("py4j.protocol").Py4JError, AttributeError) as error:
        raise UnknownCompleteness(f"this Spark does not show the batch's plan ({error!s:.200})") from None
    if through > times.now():
        raise UnknownCompleteness("its watermark is in the future, so some row had a wrong time")
    return through if through > 0 else None


def _covered(steps: list[tuple[str, Plan]], watermark_ms: int) -> int:
    sources = [step for kind, step in steps if kind == "EventTimeWatermarkExec"]
    if not sources:
        return 0
    has_state = ["produceOutputWatermark" in dir(step) for _, step in steps]
    if not any(has_state):
        # Nothing is held back, so the batch covers the watermark that its own rows lead to. Spark would show that
        # only with the next rows, since it runs no empty batch for a query without state.
        next_ms = min(step.eventTimeStats().value().max() - step.delayMs() for step in sources)
        watermark_ms = max(watermark_ms, next_ms)
    through = watermark_ms * times.MILLISECOND
    for (kind, step), is_stateful in zip(steps, has_state, strict=True):
        if through > 0 and is_stateful:
            through = _after_state(kind, step, through)
        elif through > 0 and kind in ("ProjectExec", "ExpandExec"):
            through = _after_window(step.simpleString(_ALL_FIELDS), through)
    return through


def _after_state(kind: str, step: Plan, through: int) -> int:
    if kind == "StreamingSymmetricHashJoinExec":
        evictions = step.stateWatermarkPredicates()
        if evictions.left().isEmpty() or evictions.right().isEmpty():
            raise UnknownCompleteness("it joins two streams without a limit on how far apart their times may be")
    passed_on = step.produceOutputWatermark(through // times.MILLISECOND)
    if passed_on.isEmpty():
        raise UnknownCompleteness("it has a function with state, which may write rows of any time")
    return min(through, int(passed_on.get()) * times.MILLISECOND)


def _after_window(expressions: str, through: int) -> int:
    """A window that is still open will be written later, and most likely under the time at which it starts."""
    if not _ANY_WINDOW.search(expressions):
        return through
    if not (window := _FIXED_WINDOW.search(expressions)):
        raise UnknownCompleteness("it has a window of no fixed length, such as a session, which may stay open for ever")
    offset, slide, length = map(int, window.group("offset", "slide", "length"))
    last_closed = through - length - (through - length - offset) % slide
    return min(through, last_closed + slide)


def _bottom_up(plan: Plan) -> Iterator[tuple[str, Plan]]:
    """Each step with the name of its class, after the steps that feed it."""
    kind = plan.getClass().getSimpleName()
    if kind == "AdaptiveSparkPlanExec":
        inputs = [plan.executedPlan()]
    elif kind.endswith("QueryStageExec"):
        inputs = [plan.plan()]
    else:
        children = plan.children()
        inputs = [children.apply(number) for number in range(children.size())]
    for each in inputs:
        yield from _bottom_up(each)
    yield kind, plan
