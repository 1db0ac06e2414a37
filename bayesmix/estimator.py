"""The mixture as a scikit-learn estimator."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmix.families.prior import Prior
from bayesmix.fitting.estimation import fit
from bayesmix.table.declarations import Missing


class MixedMixture(ClusterMixin, BaseEstimator):
    """A mixture of numeric and categorical columns, with clusters numbered from 0.

    The parameters are those of `bm.select`. Every column is modelled unless `X` is a DataFrame, from which
    identifiers, dates and free text are left out.

    Attributes:
        model_: The `bm.Fit`, with the profiles and the criteria.
        labels_: The cluster of each row that was fitted.
        weights_: The clusters' proportions.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        columns: Iterable[Hashable] | None = None,
        types: Mapping[Hashable, str] | None = None,
        missing: Missing = None,
        variance: str = "varying",
        correlated: Iterable[Iterable[Hashable]] | None = None,
        prior: Prior | None = None,
        starts: int | None = None,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.columns = columns
        self.types = types
        self.missing = missing
        self.variance = variance
        self.correlated = correlated
        self.prior = prior
        self.starts = starts
        self.tol = tol
        self.random_state = random_state

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):
            frame = validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            options = {"dtype": None, "ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
            frame = pd.DataFrame(validate_data(self, X, reset=reset, **options)).infer_objects()
        return frame.set_axis(getattr(self, "feature_names_in_", range(frame.shape[1])), axis=1)

    def fit(self, X: Any, y: None = None) -> Self:
        frame, options = self._frame(X, reset=True), self.get_params()
        k, state = options.pop("n_components"), options.pop("random_state")
        if options["columns"] is None and not isinstance(X, pd.DataFrame):
            options["columns"] = frame.columns
        seed = state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31 - 1)
        self.model_ = fit(frame, k, seed=int(seed), **options)
        self.labels_ = self.model_.predict().to_numpy() - 1
        self.weights_ = self.model_.proportions.to_numpy()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict_proba(self._frame(X, reset=False)).to_numpy(copy=True)

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood. A level that the fitted rows lacked counts as missing, so every fold has one."""
        check_is_fitted(self)
        values = self.model_.schema.encode(self._frame(X, reset=False), strict=False)
        return self.model_.mixture.log_likelihoods(self.model_.theta, values)

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood of a row."""
        return float(self.score_samples(X).mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
