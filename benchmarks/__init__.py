"""Measurements against peers. docs/benchmarks.md has the commands and the results."""
