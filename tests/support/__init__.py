"""What the tests that use a real broker share."""
