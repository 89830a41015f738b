"""A deployment with something waiting in every way, and a reshard that dies at a chosen point.

`python -m tests.support.resharding POINT ARGUMENTS` is `streamer ARGUMENTS`, killed at that point if it gets so far.
"""

import math
import os
import signal
import sys
import threading
from collections import Counter
from itertools import count

from streamer.control.applying import Request, apply
from streamer.control.commands import send_commands
from streamer.definitions.loading import load_definitions
from streamer.kafka.restoring import read_state
from streamer.kafka.topics import Topics
from streamer.kafka.transactions import Transactor
from streamer.messages import keys
from streamer.messages.control import new_command
from streamer.query.view import View
from streamer.worker import owned
from streamer.worker.metrics import Metrics
from streamer.worker.resharding import draining, moving
from streamer.worker.routing import Routing
from streamer.worker.tolerance import STRICT
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.support.workers import worker_here

COPIES = range(4)
KEYS = list("12345")
QUICK_SESSIONS = {"STREAMER_KAFKA_SESSION_TIMEOUT_MS": "2000"}


def route_without_evaluating(deployment, asset, events):
    """Until so many of the asset's events are routed."""

    def is_routed():
        stored = read_state(deployment.connection, [(deployment.names.assets, 0)], lambda remaining: None)[0]
        value = stored.get(f"{keys.ACTIVITY}/{asset}")
        return value and keys.ACTIVITY.decode(value)["count"] == events

    routing = Routing(deployment.connection, deployment.shards, Metrics(), STRICT)
    thread = threading.Thread(target=routing.run)
    thread.start()
    try:
        wait_for(is_routed, "the events to be routed")
    finally:
        routing.stopping.set()
        thread.join()


class Works:
    """There are several triggers of each kind, so that some move and some stay."""

    def __init__(self, deployment):
        self.deployment = deployment
        self.own_topic = f"{deployment.prefix}-own"
        self._more = []
        by_key = {"partition_by": "identity"}
        kinds = {
            "pair": {"when": "a & b", **by_key},
            "each": {"when": "f"},
            "whole": {"when": "a & c"},
            "paused": {"when": "a", **by_key},
            "pooled": {"when": "d", "pool": "warehouse", "outlets": ["e"]},
            "after": {"when": "d & (e | a)", "wait_for_upstream": True},
            "parked": {"when": "a", "topic": self.own_topic, **by_key},
        }
        triggers = {f"{kind}_{copy}": trigger for kind, trigger in kinds.items() for copy in COPIES}
        self.definitions = load_definitions({"assets": list("abcdef"), "pools": {"warehouse": 1}, "triggers": triggers})

    def begin(self):
        """It ends with no worker, two events routed but not evaluated, and one not even routed."""
        deployment, admin = self.deployment, self.deployment.connection.admin()
        apply(deployment.connection, Request(definitions=self.definitions, shards=deployment.shards))
        admin.delete_topics([self.own_topic])[self.own_topic].result()
        with worker_here(deployment):
            self._steer("pause")
            self._publish("a", KEYS[:4])
            deployment.publish("d", id="d")
            deployment.runs(1)
            deployment.settle()
        self._publish("a", KEYS[4:])
        self._publish("b", KEYS[:1])
        route_without_evaluating(deployment, "b", 1)
        self._publish("b", KEYS[1:2])

    def route_one_more(self):
        self._more.append(id := f"f{len(self._more)}")
        self.deployment.publish("f", id=id)
        route_without_evaluating(self.deployment, "f", len(self._more))

    def end(self):
        """Let all that waits fire, and check that each run came once."""
        deployment = self.deployment
        apply(deployment.connection, Request(definitions=self.definitions))
        with worker_here(deployment):
            self._publish("a", KEYS[:1])  # A repeat
            self._publish("b", KEYS[2:])
            deployment.publish("c", id="c")
            self._steer("resume")
            for done in COPIES:
                pooled = wait_for(lambda done=done: self._pooled()[done:], "the pool's next run")
                assert len(pooled) == 1
                assert not [run for run in deployment.runs() if run.trigger.startswith("after")]
                deployment.report(pooled[0], "succeeded")
            deployment.runs(len(COPIES) * (2 * len(KEYS) + 3 + len(self._more)))
            deployment.runs(len(COPIES) * len(KEYS), self.own_topic)
            deployment.settle()
        self._check([*deployment.runs(), *deployment.runs(topic=self.own_topic)])

    def _check(self, runs):
        expected = Counter()
        for copy in COPIES:
            for key in KEYS:
                expected[f"pair_{copy}", key, f"a{key} b{key}"] = 1
                expected[f"paused_{copy}", key, f"a{key}"] = expected[f"parked_{copy}", key, f"a{key}"] = 1
            expected.update((f"each_{copy}", None, id) for id in self._more)
            expected[f"whole_{copy}", None, "a1 a2 a3 a4 a5 c"] = expected[f"pooled_{copy}", None, "d"] = 1
            expected[f"after_{copy}", None, "a1 a2 a3 a4 d a5 e e e e"] = 1
        listed = [" ".join("e" if event.asset == "e" else event.id for event in run.events) for run in runs]
        assert (
            Counter(zip([run.trigger for run in runs], [run.partition_key for run in runs], listed, strict=True))
            == expected
        )
        assert len({run.run_id for run in runs}) == len(runs)
        assert self.deployment.messages(self.deployment.names.dead_letters) == []
        with View(self.deployment.connection, partitions_of=None) as view:
            # An arrival that was left behind would count again after the next restore.
            assert {name: each.arrivals for name, each in view.stored.items() if each.arrivals} == {}
            assert view.slots("warehouse") == {}

    def _pooled(self):
        return [run for run in self.deployment.runs() if run.trigger.startswith("pooled")]

    def _publish(self, asset, partition_keys):
        for key in partition_keys:
            self.deployment.publish(asset, id=f"{asset}{key}", partition_key=key)

    def _steer(self, action):
        commands = [new_command(action, f"paused_{copy}") for copy in COPIES]
        assert len(send_commands(self.deployment.connection, commands, PATIENCE_SECONDS)) == len(commands)


def _die_at(point):
    """The points are each transaction while it is open, and after it; and before and after each change of a topic."""
    passed, end = count(1), Transactor._end

    def reach(what):
        if str(next(passed)) == point or what == point:
            print(f"Killed {what}.", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    def end_or_die(transactor, commits):
        reach(f"in a transaction of {transactor._id}")
        end(transactor, commits)
        reach(f"after a transaction of {transactor._id}")

    def or_die(method, what):
        def wrapped(*arguments):
            outcome = method(*arguments)
            reach(what)
            return outcome

        return wrapped

    Transactor._end = end_or_die
    Topics._wait_until = or_die(Topics._wait_until, "after changing a topic")
    moving.Mover.move_from = or_die(moving.Mover.move_from, "after moving a shard")
    moving._BATCH_BYTES = 8_000
    owned._IDLE_CHECKPOINT_SECONDS = 0
    draining._CHECK_SECONDS = math.inf  # Or a slow machine would have more points.


if __name__ == "__main__":
    from streamer.cli.app import run

    _die_at(sys.argv[1])
    run(sys.argv[2:])
