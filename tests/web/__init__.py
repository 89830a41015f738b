"""A package, so that its shared deployment ends with its last test."""
