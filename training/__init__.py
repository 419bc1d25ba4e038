"""Labelled conversations, and the code that reads them."""
