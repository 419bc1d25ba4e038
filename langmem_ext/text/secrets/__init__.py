"""Finding passwords, keys and card numbers, so that they are never stored."""
