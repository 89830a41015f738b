"""A Kafka on this machine, for trying Streamer, developing against it and testing it."""
