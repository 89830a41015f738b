"""Which process runs which file of tests, so that the cores never rest and all processes finish together.

Four processes that test on Kafka still leave the cores idle now and then. A fifth fills those moments with the files
that only compute, at a lower priority.
"""

from collections import Counter

from xdist.scheduler import LoadFileScheduling

FILLER = "gw4"
FILLER_NICENESS = 5


def order(items):
    """Files that wait for other programs come first. The others follow, with the longest last."""
    waiting = {
        item.path for item in items if "kafka_installed" in item.fixturenames or item.get_closest_marker("extended")
    }
    sizes = Counter(item.path for item in items)
    items.sort(key=lambda item: 0 if item.path in waiting else sizes[item.path])


class FromBothEnds(LoadFileScheduling):
    def _assign_work_unit(self, node):
        if node.gateway.id == FILLER:
            self.workqueue.move_to_end(next(reversed(self.workqueue)), last=False)
        super()._assign_work_unit(node)
