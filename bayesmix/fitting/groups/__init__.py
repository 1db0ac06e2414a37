"""Comparing known groups."""
