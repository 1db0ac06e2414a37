"""From an optimum to a `Fit`, with what the criteria need."""

from collections.abc import Mapping

import numpy as np

from bayesmix.families.arrays import entropy
from bayesmix.fitting.criteria import Evidence
from bayesmix.fitting.design_effects import design_effect
from bayesmix.fitting.result import Fit
from bayesmix.fitting.settings import Settings
from bayesmix.inference.em.search import Optimum
from bayesmix.inference.runtime import in_threads
from bayesmix.model.density import Density, noise_probability
from bayesmix.model.logit import Logit
from bayesmix.model.specification import Specification
from bayesmix.table.rows import Table


def assemble(
    table: Table, specification: Specification, optima: Mapping[int, Optimum], settings: Settings
) -> dict[int, Fit]:
    """A fit for each optimum whose likelihood is finite."""
    mixture, fits = specification.mixture, dict[int, Fit]()
    densities = [Density(mixture, optimum.theta) for optimum in optima.values()]
    for (k, optimum), density, (log_likelihood, doubt) in zip(
        optima.items(), densities, totals(table, densities), strict=True
    ):
        if np.isfinite(log_likelihood):
            sizes = optimum.statistics[:, 0]
            shares = optimum.theta["membership"].get("proportions", sizes / sizes.sum()) * (1 - density.noise_share)
            smaller = {j: fit.log_likelihood for j, fit in fits.items()}
            p, r = mixture.n_parameters(k), mixture.per_cluster
            effect = design_effect(table, mixture, optimum)
            evidence = Evidence(float(log_likelihood), table.n, p, r, float(doubt), np.asarray(shares), smaller, effect)
            fits[k] = Fit(
                table.schema, specification, optimum, evidence, settings, table, _infinite(table, density, settings)
            )
    return fits


def tiny_penalty(fit: Fit) -> float:
    """What a fit's tiny clusters cost in choosing K."""
    return float(fit.mixture.tiny_penalty(fit.optimum.statistics, np.ones(fit.k, bool), fit.n))


def _infinite(table: Table, density: Density, settings: Settings) -> np.ndarray:
    """Which coefficients of the covariates have run off to infinity. A prior keeps them all finite."""
    logit, own = density.mixture.membership, density.theta["membership"]
    if not isinstance(logit, Logit):
        return np.zeros((0, 0), bool)
    return np.zeros(logit.contrasts(own).shape, bool) if settings.prior else logit.infinite(own, *table.distinct)


def totals(table: Table, densities: list[Density]) -> np.ndarray:
    """The log-likelihood and the entropy of each fit. In the entropy, noise is one more outcome."""
    values, weights = table.distinct

    def terms(density: Density, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        responsibilities, fitted = density.posterior(values[:, rows])
        of_noise = entropy(noise_probability(responsibilities)[None]) if density.noise_share else 0.0
        return fitted, entropy(responsibilities) + of_noise

    def of_rows(rows: slice) -> np.ndarray:
        return np.array([terms(density, rows) for density in densities]) @ weights[rows]

    return np.sum(in_threads(of_rows, densities[0].slices(len(weights))), 0)
