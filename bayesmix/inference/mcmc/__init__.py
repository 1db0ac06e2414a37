"""The samplers, and what is done with their draws."""
