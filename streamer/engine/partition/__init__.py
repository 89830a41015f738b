"""The only code that changes a partition. `transitions` has its states, and the other modules build on that."""
