"""A run's tables: read, checked against each other, and served one session at a time."""
