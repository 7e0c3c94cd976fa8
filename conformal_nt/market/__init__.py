"""Listings, splits, dividends and jumps: bars in, returns out."""
