"""`compare`, and its result."""
