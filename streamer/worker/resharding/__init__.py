"""Changing the number of shards. `procedure` has the steps, and why each can be repeated."""
