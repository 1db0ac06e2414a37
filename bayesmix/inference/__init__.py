"""EM, the samplers and the NumPyro model, on arrays only."""
