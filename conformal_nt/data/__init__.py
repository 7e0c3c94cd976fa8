"""Bars, predictions and contracts in; the simulated market."""
