"""A book's loss bounds: weights and returns in, bounds out."""
