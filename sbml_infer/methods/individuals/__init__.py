"""Fits and posteriors of problems with individuals."""
