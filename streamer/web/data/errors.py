"""Why there is nothing to show."""

from streamer.errors import InputError, StreamerError


class NotFound(InputError):
    """The deployment has no such thing."""


class Unavailable(StreamerError):
    """The topics have not been read."""
