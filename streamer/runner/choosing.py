"""Which runs a runner asks for next."""

from __future__ import annotations

import heapq
import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streamer import times
from streamer.messages.groups import share_of
from streamer.messages.leases import Bounds, Claim, Held, lock
from streamer.query.applied_topics import AppliedTopics
from streamer.runner.backlog import Backlog, Delivery, Order
from streamer.runner.execution import MOST_LOST_ATTEMPTS
from streamer.runner.leaseholder import Lease, Leaseholder
from streamer.runner.reports import Reports
from streamer.runner.subscription import Subscription


@dataclass(order=True)
class _Choice:
    """A trigger's next run. The least goes first."""

    starts_a_job: bool
    minus_priority: int
    rank: int
    turn: int
    order: Order
    delivery: Delivery = field(compare=False)
    lease: Lease = field(compare=False)


class Chooser:
    """Not thread-safe. `backlog_lock` guards the backlogs that it is given.

    A job that another runner has left running goes first, since no lease counts it against its bounds. Then comes the
    highest priority, and then live runs before reruns and backfills. Equal triggers take turns.
    """

    def __init__(
        self, applied: AppliedTopics, leases: Leaseholder, reports: Reports | None, backlog_lock: threading.Condition
    ) -> None:
        self._applied, self._leases, self._reports, self._lock = applied, leases, reports, backlog_lock
        self._turns: dict[str, int] = {}
        self._numbers = itertools.count()
        self._last_attempts: set[Lease] = set()
        # These hold for one call of `ask`.
        self._held = Held()
        self._mine: set[str] = set()
        self._taken: Counter[Subscription] = Counter()

    def ask(self, backlog: Backlog, in_hand: Mapping[Lease, Delivery], most: float) -> dict[Lease, Delivery]:
        """Asks for leases until no other run may start, or the runner has `most` runs in hand."""
        self._last_attempts &= in_hand.keys()
        self._taken = Counter(each.subscription for each in in_hand.values())
        with self._lock:
            firsts = [each for each in backlog.firsts() if self._has_slot(each)]
        if not firsts:
            return {}
        self._held, self._mine = self._leases.held(), {each.run_id for each in in_hand.values()}
        choices = [choice for first in firsts if (choice := self._next_of(backlog, first))]
        heapq.heapify(choices)
        asked: dict[Lease, Delivery] = {}
        while choices and len(in_hand) + len(asked) < most:
            choice = heapq.heappop(choices)
            delivery, lease = choice.delivery, choice.lease
            # An earlier choice may have taken its slot, or filled its pool.
            if self._has_slot(delivery) and self._may_start(delivery, lease):
                if not self._leases.ask(lease):
                    break
                asked[lease] = delivery
                self._note(delivery, lease)
            if self._has_slot(delivery) and (following := self._next_of(backlog, delivery)):
                heapq.heappush(choices, following)
        return asked

    def _note(self, delivery: Delivery, lease: Lease) -> None:
        self._turns[delivery.trigger] = next(self._numbers)
        self._taken[delivery.subscription] += 1
        self._held.add(lease.claim)
        self._mine.add(delivery.run_id)
        delivery.is_taken = True
        if self._is_last_attempt(delivery):
            self._last_attempts.add(lease)

    def _next_of(self, backlog: Backlog, sibling: Delivery) -> _Choice | None:
        """The next run of this one's trigger that may start."""
        trigger = sibling.trigger
        queueing = self._applied.queueing(trigger)
        bounds, lease = Bounds(queueing.max_active_runs, queueing.pool_slots), None

        def may_start(delivery: Delivery) -> bool:
            nonlocal lease
            if delivery.run_id in self._mine:
                return False
            lease = Lease(_claim_on(delivery, queueing.pool), bounds)
            return self._may_start(delivery, lease)

        # Without this, a full pool would have every run of a long backlog looked at in vain.
        if self._reports and self._held.is_full(trigger, queueing.pool, bounds):
            return None
        with self._lock:
            left = next(filter(may_start, self._left_running(backlog, sibling)), None)
            delivery = left or backlog.first(trigger, may_start)
        if delivery is None or lease is None:
            return None
        turn = self._turns.get(trigger, -1)
        return _Choice(left is None, -queueing.priority, delivery.rank, turn, delivery.order, delivery, lease)

    def _left_running(self, backlog: Backlog, sibling: Delivery) -> Iterator[Delivery]:
        """The runs of this one's trigger whose job has begun, and goes on whether or not anybody holds them."""
        if self._reports and sibling.subscription.outlives_runner:
            for run_id in self._reports.begun():
                delivery = backlog.deliveries.get(run_id)
                if delivery and delivery.trigger == sibling.trigger and self._reports.attempts(run_id).is_open:
                    yield delivery

    def _has_slot(self, delivery: Delivery) -> bool:
        subscription = delivery.subscription
        return subscription.may_start and self._taken[subscription] < subscription.options.concurrency

    def _may_start(self, delivery: Delivery, lease: Lease) -> bool:
        is_allowed = self._held.allows(lease.claim, lease.bounds)
        return is_allowed and not (self._last_attempts and self._is_last_attempt(delivery))

    def _is_last_attempt(self, delivery: Delivery) -> bool:
        """These go one at a time, so that a run which kills its runner does not make its neighbours fail too."""
        if self._reports is None or delivery.subscription.outlives_runner:
            return False
        past = self._reports.attempts(delivery.run_id)
        return past.lost + past.is_open == MOST_LOST_ATTEMPTS - 1


def _claim_on(delivery: Delivery, pool: str | None) -> Claim:
    subscription, trigger = delivery.subscription, delivery.trigger
    share = share_of(subscription.group, trigger)
    keys = (lock(share, trigger) if key is None else lock(share, trigger, key) for key in delivery.keys)
    return Claim(
        run_id=delivery.run_id,
        trigger=trigger,
        partition_key=delivery.keys[0],
        reports=subscription.options.report,
        pool=pool,
        locks=list(keys),
        since=times.now(),
    )
