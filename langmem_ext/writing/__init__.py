"""Writing: episodes, extraction, reconciliation, jobs and upkeep."""
