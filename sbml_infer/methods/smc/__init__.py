"""Sequential Monte Carlo on the likelihood."""
