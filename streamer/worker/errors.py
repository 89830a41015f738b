"""Why a worker stops rather than tries again."""

from streamer.errors import StreamerError
from streamer.kafka.shards import Resharding
from streamer.messages.formats import UnknownFormat


class CannotContinue(StreamerError):
    """Going on would break a guarantee."""


def data_lost(what: str) -> CannotContinue:
    return CannotContinue(
        f"{what} before it was processed, most likely because of the topic's retention. Runs may be missing. "
        "To go on from the oldest record that is left, start the workers once with --accept-data-loss."
    )


FATAL = (CannotContinue, UnknownFormat, Resharding)
"""After `Resharding`, the worker starts afresh instead of exiting."""
