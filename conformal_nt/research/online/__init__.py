"""Intervals for a panel, keyed by date and symbol, with no engine."""
