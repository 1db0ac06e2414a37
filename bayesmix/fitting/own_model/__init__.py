"""Estimation of a mixture that the user has written in NumPyro."""
