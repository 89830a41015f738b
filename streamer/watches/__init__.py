"""Carrying out assets' `watch`: turning files, and other topics' records, into events."""
