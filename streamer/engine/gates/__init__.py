"""The kinds of hold, one to a file. Each is a `Gate`."""

from streamer.engine.gates.active_runs import ActiveRuns
from streamer.engine.gates.cooldown import Cooldown
from streamer.engine.gates.debounce import Debounce
from streamer.engine.gates.earlier import EarlierPartitions
from streamer.engine.gates.pause import Pause
from streamer.engine.gates.pool import Pool
from streamer.engine.gates.recall import Recalling
from streamer.engine.gates.same_partition import SamePartition
from streamer.engine.gates.upstream import UpstreamAsWhole, UpstreamPartitions
from streamer.engine.trigger import Gate

GATES: tuple[Gate, ...] = (
    *(Pause(), Recalling(), ActiveRuns(), Cooldown(), UpstreamAsWhole(), Pool()),
    *(Debounce(), EarlierPartitions(), SamePartition(), UpstreamPartitions()),
)
"""In the order that `explain` lists them."""
