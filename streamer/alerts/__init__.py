"""Telling people of notices and of failed runs."""
