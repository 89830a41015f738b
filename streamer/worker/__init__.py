"""The loops that join the engine to Kafka, and their metrics and health."""
