"""Removing a record and what derives from it."""
