"""Choosing the rows to delete."""
