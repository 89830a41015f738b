"""The parts of the `kubernetes` job. Only `api` needs the extra of that name."""
