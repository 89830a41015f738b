"""A deployment that tests may change, each through triggers of its own, with a server that operators can use."""

from streamer import times
from streamer.control.steering import Steering
from streamer.messages.control import new_status
from streamer.messages.formats import RUN_STATUS
from streamer.publish.publisher import Publisher
from tests.support.deployment import PATIENCE_SECONDS, wait_for
from tests.web.server import Server

OPERATOR_TOKEN = "the-token-of-these-tests-operator"


def signed_in(server, token):
    browser = server.client()
    assert browser.post("/sign-in", data={"token": token}).status_code == 303
    return browser


class Works:
    def __init__(self, deployment, definitions, token=None, workers=1):
        self.deployment = deployment
        deployment.apply(definitions)
        self.workers = [deployment.worker(name=f"worker-{number}") for number in range(workers)]
        (deployment.folder / "operator").write_text(OPERATOR_TOKEN)
        self.server = Server(deployment, "--operator-token-file", deployment.folder / "operator", token=token)
        self.steering = Steering.over(deployment.connection, by="a test", wait=PATIENCE_SECONDS)
        self.server.wait_until("live")

    def publish(self, asset, *keys, **fields):
        with Publisher.over(self.deployment.connection) as publisher:
            publisher.publish_many([{"asset": asset, "partition_key": key, **fields} for key in keys or [None]])

    def runs(self, trigger, count):
        """Oldest first, once there are so many."""

        def fired():
            runs = self.deployment.runs_so_far(trigger)
            return len(runs) >= count and runs

        return wait_for(fired, f"{count} runs of {trigger}")

    def report(self, run, status, **fields):
        record = new_status(run.run_id, run.trigger, status, times.now(), "jobs") | fields
        self.deployment.produce(self.deployment.names.control, RUN_STATUS.encode(record), key=run.trigger)

    def shows(self, path, text):
        """The page, once it has this text."""
        return wait_for(lambda: text in (page := self.server.page(path, None)).text and page, f"{text!r} on {path}")
