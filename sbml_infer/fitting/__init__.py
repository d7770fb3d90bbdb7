"""Searches for the best point."""
