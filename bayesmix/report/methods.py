"""The methods paragraph of a report, and the works that it cites."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from platform import python_version

import numpy as np

import bayesmix
from bayesmix.errors import listing
from bayesmix.families import FAMILIES
from bayesmix.fitting.criteria import AUTO
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection
from bayesmix.model.structure import all_of
from bayesmix.report.analysis import Analysis

type Sentences = Mapping[str, object]
"""Each with whether it applies."""

_TYPES = {
    "normal": "continuous",
    "ordinal": "ordinal, by adjacent-category logits",
    "poisson": "Poisson",
    "negative_binomial": "negative binomial",
    "hurdle": "two-part",
}


def _model(selection: Selection) -> Sentences:
    fit, ks = selection.best, list(selection)
    schema, table = fit.schema, fit.rows()
    kinds = Counter(variable.type for variable in fit.specification.variables)
    name = "Latent class" if all(FAMILIES[kind].has_levels for kind in kinds) else "Finite mixture"
    name = "Latent profile" if set(kinds) == {"normal"} else name
    sizes = f"{ks[0]} to {ks[-1]}" if len(ks) == ks[-1] - ks[0] + 1 > 2 else listing(ks, 50)
    in_words = "; ".join(f"{count} {_TYPES.get(kind, kind)}" for kind, count in kinds.items())
    excluded = "; ".join(f"{count:,.0f} {reason}" for reason, count in table.dropped)
    gaps = np.isnan(table.values).sum(0) @ table.frequencies
    share, covariates = (
        gaps / table.frequencies.sum() / len(schema.columns),
        schema.covariates[: -1 if schema.groups else None],
    )
    return {
        f"{name} models (McLachlan & Peel, 2000) with {sizes} clusters were fitted to {table.frequencies.sum():,.0f} "
        f"rows and {len(schema.columns)} indicators ({in_words}).": True,
        f"These rows were excluded: {excluded}.": excluded,
        f"The {gaps:,.0f} missing cells ({share:.1%}) were handled by full-information maximum likelihood, as missing "
        "at random.": gaps,
        f"{fit.structure}": fit.structure.sentences,
        "The indicators were taken to be locally independent.": not fit.structure.sentences,
        "Variances were free to vary across clusters.": fit.structure.variance == "varying"
        and not fit.structure.equal_variances
        and any(FAMILIES[kind].has_variance for kind in kinds),
        f"Membership followed a multinomial logit on {listing((c.name for c in covariates), 50)}.": covariates,
        f"The groups of {schema.groups and schema.groups.name!r} had the same profiles and their own proportions, and "
        "the likelihood was conditional on the group.": schema.groups,
    }


def _design(fit: Fit) -> Sentences:
    design = fit.rows().design
    strata, units = design.stages.counts(design.frequencies) if design.stages else (0, 0)
    return {
        "The pseudo-likelihood used the survey weights, rescaled to add up to the effective sample size of "
        f"{fit.n:,.1f} (Kish, 1965).": design.is_weighted,
        f"The design had {units:,} primary sampling units{f' in {strata:,} strata' if strata > 1 else ''}, taken as "
        "drawn with replacement.": design.stages,
        "Information criteria used the effective number of parameters (Lumley & Scott, 2015).": design.is_complex,
    }


def _estimation(selection: Selection) -> Sentences:
    fit, is_learned = selection.best, selection.followed or selection.is_learned
    settings, starts = fit.settings, fit.optimum.starts
    search = f"{settings.starts} random starts" if settings.starts else "an adaptive search of random and split starts"
    recount = selection.followed and selection.followed.proposals.recount
    return {
        f"{'Posterior modes' if settings.prior else 'Maximum-likelihood estimates'} were found by the EM algorithm "
        f"(Dempster et al., 1977), with {search}, until a step gained under "
        f"{np.format_float_positional(settings.tol)}.": True,
        f"Of {starts} starts, {fit.optimum.starts_at_best} reached the reported solution.": starts,
        "Variances had no floor, and tiny clusters no penalty.": not fit.specification.safeguards,
        "The dependence, transforms and noise were learned from the same rows by structural EM (Friedman, 1997), at "
        "each number of clusters. Standard errors and tests take them as given.": is_learned,
        "The count allowed for a normal latent trait within the clusters.": recount and recount.rival.is_trait,
        "The count allowed for residuals with Johnson's unbounded distribution.": recount
        and not recount.rival.is_trait,
        f"The prior was {settings.prior}.": settings.prior,
    }


def _choice(analysis: Analysis) -> Sentences:
    selection, check, rule = analysis.selection, analysis.cross_check, analysis.selection.leading_criterion
    if selection.followed:
        rule = "a penalised likelihood between AIC3 and ICL-BIC, with an allowance for the remaining misfit"
    elif selection.criterion == AUTO:
        rule += ", after a search found no further dependence, skew or outliers"
    compared, replicates = len(selection) > 1, analysis.blrt and analysis.blrt.table["replicates"].max()
    return {
        "The models were compared by BIC (Schwarz, 1978), sample-size-adjusted BIC (Sclove, 1987), AIC (Akaike, 1974), "
        "AIC3 (Bozdogan, 1993) and ICL-BIC (Biernacki et al., 2000).": compared,
        "Adjacent models were compared by the Vuong-Lo-Mendell-Rubin test and its adjusted form (Lo et al., 2001), as "
        f"{analysis.vlmr and analysis.vlmr.form} computes them (Vermunt, 2024).": analysis.vlmr,
        f"The bootstrap likelihood-ratio test (McLachlan, 1987) had up to {replicates} replicates.": analysis.blrt,
        f"The number of clusters was chosen by {'the analyst' if selection.chosen else rule}.": compared,
        "The number of clusters was set beforehand.": not compared,
        "In the criteria's choices, a cluster with under 10 expected rows in a numeric column was penalised.": compared
        and any(selection.penalties.values()),
        "The choice was cross-checked against the posterior of a mixture of finite mixtures (Miller & Harrison, 2018) "
        "under three priors, Pareto-smoothed leave-one-out cross-validation (Vehtari et al., 2017), and posterior "
        "predictive checks.": check and not check.judged.lesson,
        "The choice was repeated on Bayesian bootstrap resamples of the rows' log-likelihoods, with each number of "
        "clusters under its own structure.": check and check.judged.lesson,
        "Each cluster's stability was its mean Jaccard index over resamples (Hennig, 2007).": check and check.k > 1,
        "The criteria's recovery rates were estimated by simulation from the fitted models.": analysis.calibrate,
    }


def _inference(analysis: Analysis) -> Sentences:
    design, errors, three_step = analysis.selection.best.rows().design, analysis.standard_errors, analysis.three_step
    source = "the sandwich estimator (White, 1982)"
    if design.is_complex:
        freedom = f", with {design.freedom:,.0f} degrees of freedom" if design.stages else ""
        source = f"the design-based sandwich estimator (Binder, 1983){freedom}"
    elif errors is not None and errors.attrs["method"] == "hessian":
        source = "the observed information"
    held = all_of(three_step.adjusted_for) if three_step and three_step.adjusted_for else ""
    wild = "a wild score bootstrap (Kline & Santos, 2012)"
    corrected = " and corrected for the design (Rao & Scott, 1984)" if design.is_complex else ""
    return {
        f"Standard errors came from {source}.": errors is not None,
        "Local dependence was tested by bivariate residuals (Oberski et al., 2013), with p-values from "
        f"{wild if design.is_complex else 'the parametric bootstrap'}.": analysis.residuals,
        "Measurement invariance across the groups (Clogg & Goodman, 1984) was tested by likelihood ratios "
        "with a bootstrap Bartlett adjustment (Rocke, 1989)"
        f"{corrected}, overall and for each indicator, with Holm's adjustment.": analysis.invariance,
        "Other variables were related to the clusters by a bias-adjusted three-step analysis (Bolck et al., 2004; "
        f"Vermunt, 2010), with {three_step and three_step.corrections}. Its standard errors include the uncertainty of "
        "the first step.": three_step,
        f"The outcomes were adjusted for {held}.": held,
    }


def methods(analysis: Analysis) -> str:
    """What was done, in words that a paper can use."""
    selection, fit = analysis.selection, analysis.selection.best
    software = (
        f"The software was bayesmix {bayesmix.__version__} (Python {python_version()}, JAX {version('jax')}, NumPyro "
        f"{version('numpyro')}), with the seed {fit.settings.seed}."
    )
    topics = (_model(selection), _design(fit), _estimation(selection), _choice(analysis), _inference(analysis))
    return " ".join([*(sentence for topic in topics for sentence, applies in topic.items() if applies), software])


def references(text: str) -> list[str]:
    """The works that a text cites."""
    works = tomllib.loads(files("bayesmix.report").joinpath("templates/references.toml").read_text("utf-8"))
    return [work for citation, work in works.items() if citation in text]
