"""Every English word and pattern that the package looks for."""
