"""Copying one tenant into a database that others are using."""
