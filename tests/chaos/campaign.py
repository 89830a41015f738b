"""One run of the harness, from the first fault to the verdict."""

import threading
import time
from concurrent.futures import Future
from random import Random

from tests.chaos import data_loss
from tests.chaos.checker import check
from tests.chaos.kafka_faults import kill_all_brokers
from tests.chaos.plan import plan_rounds
from tests.chaos.report import Report
from tests.chaos.rig import Rig, Stalled
from tests.chaos.topics import now

_LEAST_RATE = 100
_MOST_RATE = 2_000


def run_campaign(folder, seed, faults, events, only=(), sabotage="none", with_data_loss=True, say=print):
    """`events` is the least that is published: the load lasts as long as the faults do."""
    random, began_at = Random(seed), time.monotonic()
    rounds = plan_rounds(random, faults, only)
    rate = min(_MOST_RATE, max(_LEAST_RATE, events / max(1, sum(each.expected_seconds for each in rounds))))
    report = Report(seed=seed, sabotage=sabotage)
    with Rig(folder, seed, rate, sabotage) as rig:
        try:
            for number, round in enumerate(rounds, 1):
                round_began_at = time.monotonic()
                outcomes = _play(rig, round, random)
                for name, hit in outcomes:
                    report.note_fault(name, hit)
                names = ", ".join(name + " (missed)" * (hit is False) for name, hit in outcomes)
                clock = time.strftime("%H:%M:%S", time.gmtime())
                say(f"{clock} round {number}/{len(rounds)}, {time.monotonic() - round_began_at:.0f} s: {names}")
            _top_up(rig, events)
            history = rig.history()
            report.note_verdict(history, check(history))
            if with_data_loss:
                rig.load.rate = _LEAST_RATE
                rig.load.resume()
                for scenario in (data_loss.lose_events, data_loss.lose_signals):
                    report.data_loss[scenario.__name__] = scenario(rig)
        except Stalled as stall:
            (report.healthy_but_stuck if stall.is_healthy else report.stalled).append(str(stall))
        report.recoveries, report.crashes = rig.recoveries, rig.crashes
    report.seconds = time.monotonic() - began_at
    return report


def _play(rig, round, random):
    """Returns each fault's name, and whether it hit if it was aimed."""
    # Each has its own generator, so that the order in which threads run changes no choice.
    faults = [fault for fault in (round.broker_kill, round.main, *round.beside) if fault]
    generators = {fault: Random(random.random()) for fault in faults}
    rig.brokers_are_down = bool(round.broker_kill) or round.main is kill_all_brokers
    time.sleep(random.uniform(0, 0.5))  # Or every fault would come just after a commit.
    hits = {}
    if round.broker_kill:
        round.broker_kill(rig, generators[round.broker_kill])
    beside = {fault: _in_background(fault, rig, generators[fault]) for fault in round.beside}
    if round.main:
        hits[round.main] = round.main(rig, generators[round.main])
    elif round.broker_kill:
        rig.wait_for_runs(now())
    brokers = _in_background(rig.start_brokers) if round.broker_kill else None
    rig.heal()
    hits |= {fault: outcome.result() for fault, outcome in beside.items()}
    if brokers:
        brokers.result()
    return [(fault.__name__, hits.get(fault)) for fault in faults]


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
    rig.load.rate = _MOST_RATE
    while (acknowledged := len(rig.load.acknowledged)) < events:
        rig.wait(lambda: len(rig.load.acknowledged) > acknowledged, "more events")
