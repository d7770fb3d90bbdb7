"""Run folders, whose format docs/runs.md describes."""
