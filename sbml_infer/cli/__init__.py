"""The `sbml-infer` command."""
