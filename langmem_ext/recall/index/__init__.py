"""What a space is searched in."""
