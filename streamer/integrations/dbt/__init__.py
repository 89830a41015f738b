"""Events for what dbt built, read from its artifacts without importing dbt."""

from streamer.integrations.dbt.events import read_artifacts

__all__ = ["read_artifacts"]
