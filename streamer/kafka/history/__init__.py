"""The run history: a copy of the runs, their reports and people's commands, which outlasts the topics they came from.

    definitions, run topics, control, notices ──► sources ──► the worker's recorder ──► packs, in the history topic

A reader takes the history first, and then the sources from where it ends. Every record keeps its topic's id, its
partition and its offset, so one `Position` serves for both, and a record that is met in both is taken once.
"""
