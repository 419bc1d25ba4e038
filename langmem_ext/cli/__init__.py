"""The `langmem-ext` command."""
