"""Reading, counting, splitting and masking text, with no database."""
