"""Making history and tool results fit."""
