"""Asking a model what to remember, and checking its answer."""
