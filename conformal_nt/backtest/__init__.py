"""The comparison of sizers inside NautilusTrader's backtest engine."""
