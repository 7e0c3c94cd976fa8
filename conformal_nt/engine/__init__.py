"""Our own simulations in NautilusTrader: venues and their events, in a backtest engine or a sandbox node."""
