"""Proposals that learn from points, for chains and particles alike."""
