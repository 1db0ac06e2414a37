"""The methods paragraph of a report."""

from collections import Counter
from importlib.metadata import version
from platform import python_version

import numpy as np

import bayesmix
from bayesmix.errors import listing
from bayesmix.families import FAMILIES
from bayesmix.fitting.criteria import AUTO
from bayesmix.report.analysis import Analysis


def methods(analysis: Analysis) -> str:
    """What was done, in words that a paper can use."""
    selection, fit = analysis.selection, analysis.selection.best
    schema, settings, table = fit.schema, fit.settings, fit.rows()
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(schema.types.values()).items())
    gaps = np.isnan(table.values).sum(0) @ table.frequencies
    search = f"{settings.starts} random starts" if settings.starts else "an adaptive search of random and split starts"
    rule, starts, check = selection.leading_criterion, fit.optimum.starts, analysis.cross_check
    if selection.criterion == AUTO and selection.lesson:
        rule = "a penalised likelihood between AIC3 and ICL-BIC, with an allowance for the remaining misfit"
    elif selection.criterion == AUTO:
        rule += ", after a search found no further dependence, skew or outliers"
    recount = selection.lesson.proposals.recount if selection.lesson else None
    sentences = {
        f"Finite mixture models with {listing(selection.fits, 50)} clusters were fitted to "
        f"{table.frequencies.sum():,.0f} "
        f"rows and {len(schema.columns)} columns ({kinds}).": True,
        f"{fit.structure}": True,
        "Variances were free to vary across clusters.": fit.structure.variance == "varying"
        and not fit.structure.equal_variances
        and any(FAMILIES[column.type].has_variance for column in schema.columns),
        "Membership followed a multinomial logit on "
        f"{listing((c.name for c in schema.covariates), 50)}.": schema.covariates,
        f"The {gaps:,.0f} missing cells were integrated out of the likelihood, as missing at random.": gaps,
        f"Survey weights were rescaled to Kish's effective size, {fit.n:,.1f}, which served as "
        "n.": table.design.is_weighted,
        f"{'Posterior modes' if settings.prior else 'Maximum-likelihood estimates'} were found by EM, with "
        f"{search} and a tolerance of {settings.tol:g}.": True,
        f"Of {starts} starts, {fit.optimum.starts_at_best} reached the reported solution.": starts,
        "The dependence, transforms and noise were learned from the same rows by structural EM (Friedman, 1997), at "
        "each number of clusters. Standard errors and tests take them as given.": selection.lesson,
        "The count allowed for a normal latent trait within the clusters.": recount and recount.rival.is_trait,
        "The count allowed for residuals with Johnson's S_U distribution.": recount and not recount.rival.is_trait,
        f"The prior was {settings.prior}.": settings.prior,
        f"The number of clusters was chosen by {rule}.": len(selection) > 1,
        "The number of clusters was set beforehand.": len(selection) == 1,
        "In that choice, a cluster with under 10 expected rows in a numeric column was penalised.": len(selection) > 1
        and any(selection.penalties.values()),
        "It was cross-checked against the posterior of a mixture of finite mixtures under three priors, "
        "Pareto-smoothed "
        "leave-one-out cross-validation, and posterior predictive checks.": check and not check.judged.lesson,
        "The choice was repeated on Bayesian bootstrap resamples of the rows' log-likelihoods, with each number of "
        "clusters under its own structure.": check and check.judged.lesson,
        "Each cluster's stability was its mean Jaccard index over resamples (Hennig, 2007).": check and check.k > 1,
        "Each K was tested against K + 1 by the parametric bootstrap of the likelihood ratio.": analysis.blrt,
        "Standard errors came from "
        f"{'the sandwich estimator' if table.design.is_weighted else 'the observed information'}.": (
            analysis.standard_errors is not None
        ),
        "Bivariate residuals were tested by the parametric bootstrap.": analysis.residuals,
        "The criteria's recovery rates were estimated by simulation from the fitted models.": analysis.calibrate,
        "Covariates and outcomes were related to the clusters by a bias-adjusted three-step "
        "analysis.": analysis.three_step,
        f"The software was bayesmix {bayesmix.__version__} (Python {python_version()}, JAX {version('jax')}, NumPyro "
        f"{version('numpyro')}), with the seed {settings.seed}.": True,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
