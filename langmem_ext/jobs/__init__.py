"""Background work: extraction, summaries, encoding and upkeep."""
