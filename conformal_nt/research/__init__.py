"""Calibration and sizing on labels alone, and sweeps over many settings."""
