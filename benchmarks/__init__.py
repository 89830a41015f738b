"""Streamer beside the Kafka floor and Airflow. `make bench` runs it; docs/performance.md has the method."""
