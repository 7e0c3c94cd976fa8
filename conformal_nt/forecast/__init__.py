"""Features, labels and walk-forward models. Nothing here knows of files or of the engine."""
