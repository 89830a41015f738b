"""Carrying out assets' `watch`: turning files, other topics' records and tables' commits into events."""
