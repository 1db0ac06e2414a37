"""How well a fit describes its table: residuals, predictive checks and the quality of classification."""
