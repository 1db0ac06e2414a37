"""Standard errors, intervals and Wald tests."""
