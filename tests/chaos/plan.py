"""Which faults a seed gives, and which of them overlap."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice, repeat

from tests.chaos import kafka_faults, worker_faults

# How many of each there are in 200 faults. A shorter plan takes one of each in this order, then goes round again.
_SHARES = {
    worker_faults.kill_in_transaction: 14,
    kafka_faults.abort_a_producers_transaction: 34,
    worker_faults.freeze_with_only_a_timer_due: 4,
    kafka_faults.apply_in_rebalance: 30,
    worker_faults.kill_router_in_transaction: 8,
    kafka_faults.compact_state: 8,
    worker_faults.kill_in_restore: 8,
    kafka_faults.kill_transaction_coordinator: 5,
    worker_faults.freeze_before_commit: 4,
    kafka_faults.apply_under_load: 28,
    worker_faults.kill_router_in_restore: 5,
    worker_faults.kill_in_first_transaction: 3,
    kafka_faults.kill_partition_leader: 5,
    worker_faults.freeze_router_in_transaction: 4,
    worker_faults.scale_to_one_and_back: 8,
    worker_faults.delete_group_offsets: 2,
    worker_faults.expire_transactional_ids: 2,
    worker_faults.freeze: 4,
    worker_faults.kill_router: 8,
    worker_faults.kill: 12,
    worker_faults.freeze_before_writing: 3,
    kafka_faults.kill_all_brokers: 1,
}
FAULTS = {fault.__name__: fault for fault in _SHARES}
_BROKER_KILLS = (kafka_faults.kill_partition_leader, kafka_faults.kill_transaction_coordinator)
_MAIN_FAULTS = [
    fault for fault in _SHARES if fault.__module__ == worker_faults.__name__ or fault is kafka_faults.kill_all_brokers
]
# These stop every worker or broker, so nothing is gained by adding to them.
_ALONE = (kafka_faults.kill_all_brokers, worker_faults.expire_transactional_ids, worker_faults.delete_group_offsets)


@dataclass
class Round:
    """The faults of one round happen together, and then everything is healed."""

    main: Callable | None = None
    broker_kill: Callable | None = None
    beside: list[Callable] = field(default_factory=list)

    @property
    def expected_seconds(self):
        return 100 if self.main is kafka_faults.kill_all_brokers else 25 if self.broker_kill else 11


def plan_rounds(random, count, only=()):
    shares = {FAULTS[name]: 1 for name in only} or _SHARES
    deck = [fault for turn in range(max(shares.values())) for fault, share in shares.items() if share > turn]
    faults = list(islice(chain.from_iterable(repeat(deck)), count))
    random.shuffle(faults)
    rounds = [Round(main=fault) for fault in faults if fault in _MAIN_FAULTS]
    for fault in faults:
        if fault in _MAIN_FAULTS:
            continue
        open_rounds = [each for each in rounds if _has_room(each, fault)]
        if not open_rounds:
            rounds.append(Round())
        chosen = random.choice(open_rounds or rounds[-1:])
        if fault in _BROKER_KILLS:
            chosen.broker_kill = fault
        else:
            chosen.beside.append(fault)
    return rounds


def _has_room(round, fault):
    if round.main in _ALONE:
        return False
    return round.broker_kill is None if fault in _BROKER_KILLS else fault not in round.beside
