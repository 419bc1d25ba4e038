"""Storing a conversation's new messages."""
