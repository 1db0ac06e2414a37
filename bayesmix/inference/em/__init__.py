"""Maximum likelihood and MAP: EM, its starts, and the search among them."""
