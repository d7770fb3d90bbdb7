"""Optimisers, and the fit that they return."""
