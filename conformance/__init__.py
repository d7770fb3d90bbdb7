"""Runs public test suites and published models. See docs/accuracy.md."""
