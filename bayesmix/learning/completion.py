"""Linked normal columns with gaps, integrated out at a cost that grows with a row's gaps and not with its columns.

`families/gaps.py` does the same in arrays of fixed shapes, which a compiled kernel needs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Gaps:
    """The rows that lack a linked column. Those that lack the same ones share a pattern."""

    rows: np.ndarray
    pattern: np.ndarray  # of each row
    columns: np.ndarray  # (patterns, most gaps): those that are missing, and then padding
    is_gap: np.ndarray  # False for the padding

    @classmethod
    def of(cls, missing: np.ndarray) -> Self | None:
        rows = np.flatnonzero(missing.any(0))
        if not len(rows):
            return None
        patterns, pattern = np.unique(missing[:, rows].T, axis=0, return_inverse=True)
        columns = np.argsort(~patterns, 1, kind="stable")[:, : patterns.sum(1).max()]
        return cls(rows, pattern, columns, np.take_along_axis(patterns, columns, 1))

    def complete(self, precision: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The gaps' means (clusters, columns, rows), each pattern's covariance, and half its log-determinant.

        `pull` is the gradient of half the squared distance with the gaps at zero.
        """
        both = self.is_gap[:, :, None] & self.is_gap[:, None]
        blocks = np.where(both, precision[:, self.columns[:, :, None], self.columns[:, None]], np.eye(both.shape[1]))
        covariance = np.linalg.inv(blocks) * both
        volume = -np.linalg.slogdet(blocks)[1] / 2
        columns, rows = self.columns[self.pattern], np.arange(len(self.rows))[:, None]
        means = np.zeros_like(pull)
        means[:, columns, rows] = -np.einsum("krij,krj->kri", covariance[:, self.pattern], pull[:, columns, rows])
        return means, covariance, volume[:, self.pattern]

    def add_uncertainty(self, scatter: np.ndarray, covariance: np.ndarray, shares: np.ndarray) -> None:
        """Add what the gaps' means leave out of each cluster's sums of products."""
        rows = np.array([np.bincount(self.pattern, own) for own in shares[:, self.rows]])
        places = np.arange(len(shares))[:, None, None, None], self.columns[:, :, None], self.columns[:, None]
        np.add.at(scatter, places, covariance * rows[..., None, None])
