"""Approximate Bayesian computation: inference from simulated data alone."""
