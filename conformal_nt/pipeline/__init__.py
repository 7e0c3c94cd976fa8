"""One session's path from a cross-section to a decision, the same in a backtest, on paper and in a study."""
