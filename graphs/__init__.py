"""Three example agents. Each module has a `build`, and `serve` compiles them for a server."""
