"""Training the reader: `python -m training.reader` remakes the shipped graph and weights."""
