"""Size top-K portfolios in NautilusTrader from online conformal prediction intervals."""
