"""LangGraph's checkpoint saver."""
