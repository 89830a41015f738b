"""Events for the outputs of completed OpenLineage runs."""

from streamer.integrations.openlineage.events import events_from, read_file

__all__ = ["events_from", "read_file"]
