"""The HTTP API."""

PREFIX = "/api/v1"
