"""One run of the harness, from the first fault to the verdict."""

import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from contextlib import nullcontext
from math import inf
from random import Random

from tests.chaos import data_loss, operator_faults, sources
from tests.chaos.checker import check
from tests.chaos.kafka_faults import kill_all_brokers
from tests.chaos.plan import needs_network, plan_rounds
from tests.chaos.report import Report
from tests.chaos.rig import Rig, Stalled
from tests.chaos.topics import now

_LEAST_RATE = 100
_MOST_RATE = 2_000
_SETTLING_SECONDS = 20


def run_campaign(folder, seed, faults, events, only=(), sabotage="none", with_data_loss=True, say=print):
    """`events` is the least that is published: the load lasts as long as the faults do."""
    random, began_at = Random(seed), time.monotonic()
    rounds = plan_rounds(random, faults, only)
    rate = min(_MOST_RATE, max(_LEAST_RATE, events / max(1, sum(each.expected_seconds for each in rounds))))
    report = Report(seed=seed, sabotage=sabotage, commit=sources.describe_checkout())
    if rounds[0].main is operator_faults.upgrade:
        report.upgraded_from = "0.2.0" if seed % 2 else "0.1.0"
    has_network = any(needs_network(fault) for each in rounds for fault in each.faults)
    with Rig(folder, seed, rate, sabotage, has_network, report.upgraded_from) as rig:
        try:
            for number, round in enumerate(rounds, 1):
                round_began_at = time.monotonic()
                outcomes = _play(rig, round, random)
                for name, hit in outcomes:
                    report.note_fault(name, hit)
                names = ", ".join(name + " (missed)" * (hit is False) for name, hit in outcomes)
                clock = time.strftime("%H:%M:%S", time.gmtime())
                say(f"{clock} round {number}/{len(rounds)}, {time.monotonic() - round_began_at:.0f} s: {names}")
            if with_data_loss and rig.fleet.shards == 1:  # To lose signals, a worker needs a shard and no router.
                report.note_fault("reshard", operator_faults.reshard(rig, random))
                rig.heal()
            _top_up(rig, events)
            report.note_verdict(*_judge(rig))
            if with_data_loss:
                rig.load.resume()
                for scenario in (data_loss.lose_events, data_loss.lose_signals):
                    report.data_loss[scenario.__name__] = scenario(rig)
        except Stalled as stall:
            (report.healthy_but_stuck if stall.is_healthy else report.stalled).append(str(stall))
        report.recoveries, report.crashes = rig.recoveries, rig.crashes
        report.late_commits, report.replays = rig.late_commits, rig.fleet.replays()
    report.seconds = time.monotonic() - began_at
    return report


def _judge(rig):
    """What goes round by the control topic may still be on its way, so what is missing gets time while it shrinks."""
    fewest, shrank_at = inf, 0
    while True:
        verdict = check(history := rig.history())
        if (missing := len(verdict.lost) + len(verdict.misrecorded)) < fewest:
            fewest, shrank_at = missing, time.monotonic()
        if not missing or verdict.doubled or time.monotonic() - shrank_at > _SETTLING_SECONDS:
            return history, verdict


def _play(rig, round, random):
    """Returns each fault's name, and whether it hit if it was aimed."""
    rig.brokers_are_down = bool(round.broker_kill) or round.main is kill_all_brokers
    with rig.runners.long_job() if rig.brokers_are_down else nullcontext():
        outcomes = _cause_and_heal(rig, round, random)
    rig.crashes += rig.runners.exits()
    return outcomes


def _cause_and_heal(rig, round, random):
    # Each has its own generator, so that the order in which threads run changes no choice.
    generators = defaultdict(lambda: Random(random.random()))
    time.sleep(random.uniform(0, 0.5))  # Or every fault would come just after a commit.
    outcomes = []
    if round.broker_kill:
        outcomes += _cause([round.broker_kill], rig, generators[round.broker_kill])
    beside = [_in_background(_cause, [fault], rig, generators[fault]) for fault in round.beside]
    rerun = _in_background(operator_faults.rerun, rig, generators["rerun"]) if round.has_rerun else None
    lanes = [
        _in_background(_cause, faults, rig, generators[worker], worker)
        for worker, faults in zip(rig.fleet.workers, round.by_worker, strict=True)
    ]
    for lane in lanes:
        outcomes += lane.result()
    if round.main:
        outcomes += _cause([round.main], rig, generators[round.main])
    elif round.broker_kill:
        rig.wait_for_runs(now())
    brokers = _in_background(rig.start_brokers) if round.broker_kill else None
    rig.heal()
    for each in beside:
        outcomes += each.result()
    for each in filter(None, [rerun, brokers]):
        each.result()
    return outcomes


def _cause(faults, rig, random, *arguments):
    return [(fault.__name__, fault(rig, random, *arguments)) for fault in faults]


def _in_background(action, *arguments):
    """Unlike an executor's threads, this one does not hold up Ctrl-C."""
    outcome = Future()

    def run():
        try:
            outcome.set_result(action(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _top_up(rig, events):
    while (acknowledged := len(rig.load.acknowledged)) < events:
        rig.load.rate = _MOST_RATE
        rig.wait(lambda: len(rig.load.acknowledged) > acknowledged, "more events")
    rig.load.rate = _LEAST_RATE
