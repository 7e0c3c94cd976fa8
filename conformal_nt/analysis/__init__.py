"""What a finished run shows: coverage, signal, performance and significance."""
