"""Scripts to run from the repository root, such as `python -m examples.support`."""
