"""The one failure of the local Kafka that callers work around: the demo falls back, and the tests skip."""

from streamer.errors import StreamerError

INSTALL_LOCAL_EXTRA = "install Streamer's `local` extra (in a checkout: pip install '.[local]')"


class KafkaUnavailable(StreamerError):
    """Kafka's jars or a Java to run them cannot be had. The message names the cause and the fix."""
