"""Routing, partitions, timers and explanations. Nothing here does I/O, reads a clock or knows of Kafka.

A trigger is made of `inputs`, which say what is met, and `gates`, which hold a ready run back. `partition` moves each
of its partitions from state to state.

A shard is a pure function of its signals. Three rules keep it so, whatever the batching and restarts:

- Timers and queues are only indexes. Each can be rebuilt from the stored records, and is checked against them when due.
- Work of unbounded size is a timer that is due now, and goes on in small steps from a stored cursor.
- Every timer that is due runs before the next input, in the order of `Phase`.

Triggers share nothing but the signals. So `turns` may let a busy one lag, and what each emits stays the same.
"""
