"""Questions about a deployment, answered from what Kafka holds. They need no worker, and change nothing."""
