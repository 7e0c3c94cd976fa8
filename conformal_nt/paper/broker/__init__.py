"""A broker's book that follows a paper account's newest weights."""
