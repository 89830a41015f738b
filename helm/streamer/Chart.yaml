apiVersion: v2
name: streamer
description: Starts work when data is ready. Asset events in, exactly-once runs out, on Apache Kafka.
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.27.0-0"
