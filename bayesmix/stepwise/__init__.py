"""Three-step analysis: relating the clusters to covariates and outcomes."""
