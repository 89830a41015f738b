"""The only code that changes a partition. `transitions` has its states."""
