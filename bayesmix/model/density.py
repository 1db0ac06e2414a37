"""A mixture at one set of parameters: what it says about rows, on the host and in little memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmix.families.arrays import choose
from bayesmix.model.mixture import Mixture, Theta, all_active

NOISE = -1
"""Stands for the cluster of a row that is noise."""


def noise_probability(responsibilities: np.ndarray) -> np.ndarray:
    """What the responsibilities (clusters, rows) leave."""
    return np.maximum(1 - responsibilities.sum(0), 0)


def most_probable(responsibilities: np.ndarray) -> np.ndarray:
    """Each row's cluster from 0, or `NOISE` if that is more probable than any."""
    is_noise = noise_probability(responsibilities) > responsibilities.max(0)
    return np.where(is_noise, NOISE, responsibilities.argmax(0))


@dataclass(frozen=True, eq=False)
class Density:
    """Every `values` is (columns, rows), and every `responsibilities` (clusters, rows)."""

    mixture: Mixture
    theta: Theta

    @cached_property
    def _bent(self) -> Mixture:
        return self.mixture.bent(self.theta)

    @property
    def k(self) -> int:
        return len(all_active(self.theta))

    @property
    def noise_share(self) -> float:
        return float(self.theta["noise"]["share"][0]) if self.mixture.noise else 0.0

    def slices(self, n: int, per_row: int = 1) -> list[slice]:
        """Cover `n` rows in pieces whose features, and `per_row` numbers for each row, take a few megabytes."""
        step = max(2**19 // max(self.mixture.width, per_row), 16)
        return [slice(start, start + step) for start in range(0, max(n, 1), step)]

    def posterior(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The responsibilities and log-likelihoods of one slice of rows."""
        responsibilities, fitted = self.mixture.posterior(self.theta, values)
        return np.asarray(responsibilities), np.asarray(fitted)

    def responsibilities(self, values: np.ndarray) -> np.ndarray:
        """Each row's probability of each cluster. They add up to 1 less its probability of being noise."""
        return np.concatenate([self.posterior(values[:, rows])[0] for rows in self.slices(values.shape[1])], 1)

    def log_likelihoods(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([self.posterior(values[:, rows])[1] for rows in self.slices(values.shape[1])])

    def simulate(self, template: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows with the covariates and missing cells of `template`. Returns values and clusters."""
        membership, noise = self.mixture.membership, self.mixture.noise
        logs = membership.log_probabilities(self.theta["membership"], template, all_active(self.theta))
        values, clusters = template.copy(), choose(np.exp(logs).T, rng)
        for family in self._bent.families:
            values[family.columns] = family.simulate(self.theta[family.name], clusters, rng)
        if noise:
            outliers = np.flatnonzero(rng.random(len(clusters)) < self.noise_share)
            values[np.ix_(noise.columns, outliers)], clusters[outliers] = noise.simulate(len(outliers), rng), NOISE
        values[np.isnan(template)] = np.nan
        return values, clusters

    def guesses(self, values: np.ndarray, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        """A value for each missing cell, the best guess or with `rng` a draw, and the responsibilities behind them.

        The cells of a row that is noise say nothing about its others, which are guessed as those of an empty row.
        """
        evidence, guesses = values.copy(), values.copy()
        if noise := self.mixture.noise:
            evidence[np.ix_(noise.columns, most_probable(self.responsibilities(values)) == NOISE)] = np.nan
        responsibilities = self.responsibilities(evidence)
        responsibilities /= responsibilities.sum(0)
        clusters = choose(responsibilities.T, rng) if rng else np.zeros(0, int)
        for family in self._bent.families:
            own, incomplete = self.theta[family.name], np.flatnonzero(np.isnan(values[family.columns]).any(0))
            for rows in (incomplete[piece] for piece in self.slices(len(incomplete), 16 * family.width)):
                if len(rows):
                    guesses[np.ix_(family.columns, rows)] = (
                        family.draw_missing(own, evidence[:, rows], clusters[rows], rng)
                        if rng
                        else family.guess_missing(own, evidence[:, rows], responsibilities[:, rows])
                    )
        return guesses, responsibilities

    def residuals(self, values: np.ndarray) -> dict[int, np.ndarray]:
        """For each numeric column's position, its residuals (clusters, rows), with NaN where there is none."""
        return {
            position: np.broadcast_to(residuals, (self.k, values.shape[1]))
            for family in self._bent.families
            for position, residuals in family.residuals(self.theta[family.name], values).items()
        }

    def innovations(self, values: np.ndarray, cluster: int) -> np.ndarray:
        """The values after any transforms, less what direct effects explain in a cluster."""
        innovations = values.copy()
        for family in self._bent.families:
            own = {name: array[[cluster % len(array)]] for name, array in self.theta[family.name].items()}
            innovations[family.columns] = family.innovations(own, values)
        return innovations

    @cached_property
    def dependence(self) -> dict[tuple[int, int], np.ndarray]:
        """See `Family.dependence`. Each table is (clusters, levels, levels)."""
        return {
            pair: np.broadcast_to(table, (self.k, *table.shape[1:]))
            for family in self.mixture.families
            for pair, table in family.dependence(self.theta[family.name]).items()
        }
