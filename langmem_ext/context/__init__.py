"""The prompt: what goes in, in what order and at what cost."""
