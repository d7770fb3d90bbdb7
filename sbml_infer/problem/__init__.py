"""A model bound to priors, experiments and measurements, and its likelihood."""
