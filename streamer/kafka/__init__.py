"""Everything that talks to Kafka: settings, topics, readers and transactions."""
