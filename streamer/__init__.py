"""Streamer starts work when data is ready."""
