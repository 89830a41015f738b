"""Why a worker stops rather than tries again."""

from streamer.errors import StreamerError
from streamer.kafka.shards import Resharding
from streamer.messages.formats import UnknownFormat


class CannotContinue(StreamerError):
    """Going on would break a guarantee."""


FATAL = (CannotContinue, UnknownFormat, Resharding)
"""After `Resharding`, the worker starts afresh instead of exiting."""
