"""The models that compare known groups, and their likelihood ratios."""
