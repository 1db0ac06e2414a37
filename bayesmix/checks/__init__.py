"""Functions of results: what the posterior, the bootstrap and the residuals say about a fit."""
