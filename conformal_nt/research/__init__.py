"""The jobs that write a run folder: compare, calibrate, study and sweeps."""
