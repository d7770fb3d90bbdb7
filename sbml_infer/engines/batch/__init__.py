"""Compiles a model to machine code that solves one parameter vector in each SIMD lane."""
