"""Memory's part in one run of a graph: whose it is, what it brought, and what it may keep."""
