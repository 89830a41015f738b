"""A copy of the run history in SQLite. Kafka is the record, so the copy can be thrown away at any time."""
