"""Reading: encoding, indexing and ranking, with no language model."""
