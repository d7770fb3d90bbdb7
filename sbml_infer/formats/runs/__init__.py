"""Run folders, whose format docs/run-format.md describes."""
