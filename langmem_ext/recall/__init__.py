"""Searching a space, with no language model."""
