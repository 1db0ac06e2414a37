"""A mixture of the families, with a model of membership. It holds no rows and no names."""
