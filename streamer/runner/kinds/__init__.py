"""A module for each kind of job that definitions can have.

Each has `build(job, launcher) -> Work`, which raises InputError for what could never run.
"""
