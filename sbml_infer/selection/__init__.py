"""Evidence for rival models, with and without a likelihood."""
