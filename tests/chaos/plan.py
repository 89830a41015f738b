"""Which faults a seed gives, and which of them overlap."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, islice, repeat

from tests.chaos import kafka_faults, network_faults, operator_faults, runner_faults, worker_faults

# How many of each there are in 200 faults. However long a plan is, those with a share of 1 come once.
_MAIN = {
    worker_faults.kill_in_transaction: 3,
    worker_faults.kill_with_state_behind: 2,
    worker_faults.kill_with_a_trigger_lagging: 2,
    worker_faults.kill_in_history: 2,
    worker_faults.kill_router_in_transaction: 2,
    worker_faults.kill_in_restore: 2,
    worker_faults.kill_router_in_restore: 1,
    worker_faults.kill_in_first_transaction: 1,
    worker_faults.kill_router: 1,
    worker_faults.kill: 1,
    worker_faults.freeze_with_only_a_timer_due: 1,
    worker_faults.freeze_before_commit: 1,
    worker_faults.freeze_router_in_transaction: 1,
    worker_faults.freeze_before_writing: 1,
    worker_faults.freeze: 1,
    worker_faults.scale_to_one_and_back: 1,
    network_faults.partition_until_taken_over: 1,
    network_faults.lose_one_way_until_taken_over: 1,
}
# These stop every worker or broker, so nothing is gained by adding to them.
_ALONE = {
    worker_faults.delete_group_offsets: 1,
    worker_faults.expire_transactional_ids: 1,
    kafka_faults.kill_all_brokers: 1,
    operator_faults.upgrade: 1,
    operator_faults.reshard: 1,
    operator_faults.reshard_to_one: 1,
    operator_faults.kill_reshard: 1,
}
# These need a shard on a worker of their own choosing.
_NOT_ON_ONE_SHARD = (
    worker_faults.kill_with_state_behind,
    worker_faults.kill_in_restore,
    worker_faults.kill_in_first_transaction,
)
_ROUNDS_ON_ONE_SHARD = 8
_BROKER_KILLS = {kafka_faults.kill_transaction_coordinator: 1, kafka_faults.kill_partition_leader: 1}
_OF_ONE_WORKER = {
    network_faults.reset_in_commit: 24,
    network_faults.hold_back_end_txn: 10,
    network_faults.partition: 12,
    network_faults.partition_from_one_broker: 10,
    network_faults.lose_requests: 12,
    network_faults.lose_answers: 12,
    network_faults.delay: 10,
    network_faults.set_clock_ahead: 6,
    network_faults.set_clock_behind: 6,
}
_BESIDE = {
    kafka_faults.abort_a_producers_transaction: 16,
    kafka_faults.apply_in_rebalance: 8,
    kafka_faults.apply_under_load: 8,
    kafka_faults.compact_state: 2,
    network_faults.cut_off_producers: 14,
    network_faults.cut_off_runners: 7,
    network_faults.cut_off_runners_past_their_lease: 1,
    runner_faults.kill_runner: 5,
    runner_faults.kill_runner_and_watchdog: 2,
    runner_faults.freeze_runner: 2,
    runner_faults.freeze_runner_past_its_lease: 2,
}
_SHARES = _MAIN | _ALONE | _BROKER_KILLS | _OF_ONE_WORKER | _BESIDE
FAULTS = {fault.__name__: fault for fault in _SHARES}
_IN_A_ROW = 4
# Each lasts longer than a lease, and only one runner is harmed at a time.
_PAST_A_LEASE = {
    network_faults.cut_off_runners_past_their_lease,
    runner_faults.kill_runner,
    runner_faults.kill_runner_and_watchdog,
    runner_faults.freeze_runner_past_its_lease,
}
_RERUN_ROUNDS = 0.3


@dataclass
class Round:
    """The faults of one round happen together, and then everything is healed."""

    main: Callable | None = None
    broker_kill: Callable | None = None
    beside: list[Callable] = field(default_factory=list)
    by_worker: tuple[list[Callable], ...] = field(default_factory=lambda: ([], [], []))
    """What befalls each worker, one after the other. Such a round has no main fault."""
    has_rerun: bool = False

    @property
    def faults(self):
        return [*filter(None, [self.main, self.broker_kill]), *self.beside, *chain(*self.by_worker)]

    @property
    def expected_seconds(self):
        return 100 if self.main is kafka_faults.kill_all_brokers else 25 if self.broker_kill else 12


def needs_network(fault):
    return fault.__module__ == network_faults.__name__


def plan_rounds(random, count, only=()):
    faults = _deal({FAULTS[name]: 1 for name in only} or _SHARES, count)
    random.shuffle(faults)
    rounds = [Round(main=fault) for fault in faults if fault in _MAIN | _ALONE]
    brief = [fault for fault in faults if fault in _OF_ONE_WORKER]
    for start in range(0, len(brief), 3 * _IN_A_ROW):
        rounds.append(Round(by_worker=tuple(brief[start + lane : start + 3 * _IN_A_ROW : 3] for lane in range(3))))
    for fault in (each for each in faults if each in _BROKER_KILLS | _BESIDE):
        if not (open_rounds := [each for each in rounds if _has_room(each, fault)]):
            rounds.append(Round())
        if fault in _PAST_A_LEASE:  # A round waits for them one after the other.
            open_rounds = [each for each in open_rounds if _PAST_A_LEASE.isdisjoint(each.beside)] or open_rounds
        chosen = random.choice(open_rounds or rounds[-1:])
        if fault in _BROKER_KILLS:
            chosen.broker_kill = fault
        else:
            chosen.beside.append(fault)
    random.shuffle(rounds)
    for number, round in enumerate(each for each in rounds if each.main not in _ALONE):
        round.has_rerun = number == 0 or random.random() < _RERUN_ROUNDS
    return sorted(_with_one_shard(rounds, random), key=lambda each: each.main is not operator_faults.upgrade)


def _with_one_shard(rounds, random):
    """Some rounds go between `reshard_to_one` and a `reshard`. Without the second, they come last."""

    def first(fault):
        return [each for each in rounds if each.main is fault][:1]

    if not (opening := first(operator_faults.reshard_to_one)):
        return rounds
    closing = first(operator_faults.reshard)
    between = [each for each in rounds if each.main in _MAIN and each.main not in _NOT_ON_ONE_SHARD]
    stretch = [*opening, *between[:_ROUNDS_ON_ONE_SHARD], *closing]
    rest = [each for each in rounds if not any(each is chosen for chosen in stretch)]
    place = random.randint(0, len(rest)) if closing else len(rest)
    return [*rest[:place], *stretch, *rest[place:]]


def _deal(shares, count):
    """One of each, and the rest in proportion to what is left of their shares."""
    places = [(turn / share, fault) for fault, share in shares.items() for turn in range(1, share)]
    rest = [fault for _, fault in sorted(places, key=lambda place: place[0])]
    rest = rest or [fault for fault in shares if fault not in (operator_faults.upgrade, operator_faults.reshard_to_one)]
    return list(islice(chain(shares, *repeat(rest, count)), count))


def _has_room(round, fault):
    if round.main in _ALONE:
        return False
    if fault in _BROKER_KILLS or fault is kafka_faults.apply_in_rebalance:
        # A dead broker would make the evidence of a network fault worthless, and brief ones move no shards.
        if any(round.by_worker) or (fault in _BROKER_KILLS and any(map(needs_network, round.faults))):
            return False
    elif round.broker_kill and needs_network(fault):
        return False
    return round.broker_kill is None if fault in _BROKER_KILLS else fault not in round.beside
