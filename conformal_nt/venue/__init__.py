"""The simulated venue: instruments, ticks and fees, for backtests and paper trading alike."""
