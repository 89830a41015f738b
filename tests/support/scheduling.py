"""Which process runs which file of tests, so that the cores never rest and all processes finish together.

A test on Kafka waits for three quarters of its time, so it takes several processes to keep two cores busy. One of them
fills the moments that are left with the files that only compute, at a lower priority.
"""

from collections import Counter

from xdist.scheduler import LoadFileScheduling

FILLER = "gw2"
FILLER_NICENESS = 5
# Files in these folders can take a minute. One that started last would keep all the other processes waiting.
_SLOWEST_FOLDERS = ("chaos", "deploy", "worker", "runner", "local", "cli", "alerts", "integrations", "dbt", "kafka")


def order(items):
    """Files that wait for other programs come first, from the slowest. The others follow, with the longest last."""
    waiting = {
        item.path for item in items if "kafka_installed" in item.fixturenames or item.get_closest_marker("extended")
    }
    sizes = Counter(item.path for item in items)
    ranks = {name: rank for rank, name in enumerate(_SLOWEST_FOLDERS, -len(_SLOWEST_FOLDERS))}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, 0) if item.path in waiting else sizes[item.path])


class FromBothEnds(LoadFileScheduling):
    def _assign_work_unit(self, node):
        if node.gateway.id == FILLER:
            self.workqueue.move_to_end(next(reversed(self.workqueue)), last=False)
        super()._assign_work_unit(node)
