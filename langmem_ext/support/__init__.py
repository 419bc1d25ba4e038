"""Checks on arguments, and help with threads and processes."""
