"""The errors that every layer shares. The command line prints a StreamerError as it is, with no traceback."""


class StreamerError(Exception):
    """Something failed, and the message says what and why. Commands exit with 1."""


class KafkaTrouble(StreamerError):
    """Kafka did not do what was asked. It may later."""


class InputError(StreamerError, ValueError):
    """What the caller gave cannot be used. Commands exit with 2."""


class NotFound(InputError):
    """The deployment has no such thing."""


class Forbidden(StreamerError):
    """Whoever asks may not make this change."""


class DefinitionError(InputError):
    """Definitions are invalid. The message names the file, line, cause and likely fix."""


class Interrupted(Exception):
    """The process is stopping, so a wait was given up. Whatever it was for stays undone, and is taken up again."""
