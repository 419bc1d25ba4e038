"""Fitting the scorer of recall: `python -m training.scorer`."""
