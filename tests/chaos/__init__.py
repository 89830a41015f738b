"""The fault harness. docs/guarantees.md describes its method."""
