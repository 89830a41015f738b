from contextlib import closing

from streamer.web.data import events
from streamer.web.data.events import EventLog


def test_an_assets_events_are_found_without_looking_at_other_names(deployment, monkeypatch):
    monkeypatch.setattr(events, "KEPT_EVENTS", 3)
    asked = []

    def counted_for(written):
        asked.append(written)
        return ("sales" if written == "s3://sales" else written,)

    def ids(naming):
        asked.clear()
        return {event["id"] for event in log.events("sales", naming)}

    deployment.create_topics()
    with closing(EventLog(deployment.connection, list, lambda: counted_for)) as log:
        for id, name in enumerate(["s3://sales", "sales", "part-1"]):
            deployment.publish(name, id=str(id))
            log.refresh()
        assert (ids(counted_for), asked) == ({"0", "1"}, ["sales", "s3://sales"])
        assert ids(lambda written: ("sales",)) == {"0", "1", "2"}  # The definitions have just changed.
        deployment.publish("part-2")
        log.refresh()
        assert (ids(counted_for), asked) == ({"1"}, ["sales"])
        deployment.publish("s3://sales", id="4")
        log.refresh()
        assert ids(counted_for) == {"4"}
