"""Why a worker stops rather than tries again."""

from streamer.errors import InputError, StreamerError
from streamer.kafka.shards import Resharding
from streamer.messages.formats import UnknownFormat


class CannotContinue(StreamerError):
    """Going on would break a guarantee."""


FATAL = (CannotContinue, UnknownFormat, Resharding)
"""After `Resharding`, the worker starts afresh instead of exiting."""


def is_outage(error: Exception) -> bool:
    """Whether a message failed through no fault of its own: the registry is down, say."""
    return isinstance(error, StreamerError) and not isinstance(error, InputError)
