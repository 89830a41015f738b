"""What travels through Kafka, and its Avro forms."""
