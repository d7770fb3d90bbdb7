"""The default sampler and estimator of the evidence: search, learn a proposal, freeze it, draw, check."""
