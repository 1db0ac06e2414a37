"""Fitting and sampling, with labelled tables in and out."""
