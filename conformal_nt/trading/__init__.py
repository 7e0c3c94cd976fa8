"""Instruments, the ledger, costs and order plans: weights in, orders out. Nothing here knows of the engine."""
