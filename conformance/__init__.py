"""Runs public test suites and published models. See docs/sbml.md."""
