"""A worker that has no shard takes one over."""

import signal

from tests.deploy.scraping import metrics_port, wait_until_ready
from tests.support.deployment import PATIENCE_SECONDS


def test_a_spare_restores_once_although_its_producer_has_lapsed(deployment):
    deployment.shards = 1
    deployment.apply({"assets": ["a"], "triggers": {"t": {"when": "a"}}})
    owner = deployment.worker()
    deployment.settle()
    spare = deployment.worker(name="spare")
    wait_until_ready(metrics_port(spare))
    # Fencing leaves the producer as unusable as the expiry of its id would, a week later.
    fencer = deployment.connection.producer(required={"transactional.id": f"{deployment.prefix}.evaluate.spare"})
    fencer.init_transactions(PATIENCE_SECONDS)

    owner.send_signal(signal.SIGTERM)
    assert owner.wait() == 0
    deployment.publish("a")
    deployment.settle()

    assert (len(deployment.runs()), spare.log.read_text().count("owns shards")) == (1, 1)
