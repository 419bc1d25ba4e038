"""All that the package knows of earlier formats."""
