"""The mixture as a scikit-learn estimator."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from bayesmix.families.prior import Prior
from bayesmix.fitting.criteria import CRITERIA
from bayesmix.fitting.estimation import fit, select
from bayesmix.fitting.specifying import Groups, TransformsByColumn
from bayesmix.model.structure import Structure
from bayesmix.table.declarations import Levels, Missing, Types
from bayesmix.table.frames import as_frame
from bayesmix.table.weights import effective


def _is_table(X: Any) -> bool:
    return isinstance(X, pd.DataFrame) or hasattr(X, "__arrow_c_stream__")


def _from_zero(clusters: pd.Series) -> np.ndarray:
    return clusters.to_numpy(int, na_value=0) - 1


class MixedMixture(ClusterMixin, BaseEstimator):
    """A mixture of numeric and categorical columns, with clusters numbered from 0.

    Without a `criterion` it has `n_components` clusters, by default 2. With one, such as "auto" or "BIC", it chooses
    among up to `n_components`, by default 8, or among a list of them.

    The other parameters are those of `bm.select`. Every column is modelled unless `X` is a DataFrame, from which
    identifiers, dates and free text are left out. A pickled estimator holds none of the rows that it was fitted to.

    Attributes:
        model_: The `bm.Fit`, with the profiles and the criteria.
        n_components_: The number of clusters.
        labels_: The cluster of each row that was fitted, or -1 if it is noise or every modelled cell is missing.
        weights_: The clusters' proportions.
    """

    def __init__(
        self,
        n_components: int | Iterable[int] | None = None,
        *,
        criterion: str | None = None,
        columns: Iterable[Hashable] | None = None,
        types: Types | str = None,
        missing: Missing = None,
        levels: Levels = None,
        variance: str = "varying",
        correlated: Groups = None,
        direct_effects: Groups = None,
        transforms: TransformsByColumn = None,
        noise: bool = False,
        common: Iterable[Hashable] | None = None,
        structure: Structure | str | None = None,
        prior: Prior | None = None,
        starts: int | None = None,
        tol: float = 1e-6,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.criterion = criterion
        self.columns = columns
        self.types = types
        self.missing = missing
        self.levels = levels
        self.variance = variance
        self.correlated = correlated
        self.direct_effects = direct_effects
        self.transforms = transforms
        self.noise = noise
        self.common = common
        self.structure = structure
        self.prior = prior
        self.starts = starts
        self.tol = tol
        self.random_state = random_state

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """`X` under the names that the fit knows. An array's columns are those of the fitted table, in order."""
        if _is_table(X):
            frame = validate_data(self, as_frame(X), reset=reset, skip_check_array=True)
        else:
            options = {"dtype": None, "ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if reset else 1}
            frame = pd.DataFrame(validate_data(self, X, reset=reset, **options)).infer_objects()
        if reset:
            self._names = frame.columns
        has_names = _is_table(X) and frame.columns.isin(self._names).all()
        return frame if has_names else frame.set_axis(self._names, axis=1)

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Whole numbers in `sample_weight` are `frequencies`, and any others are survey `weights`."""
        frame, options = self._frame(X, reset=True), self.get_params()
        k, criterion, state = (options.pop(name) for name in ("n_components", "criterion", "random_state"))
        if options["columns"] is None and not _is_table(X):
            options["columns"] = frame.columns
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, frame)
            options["frequencies" if (weights % 1 == 0).all() else "weights"] = weights
        seed = state if isinstance(state, int | np.integer) else check_random_state(state).randint(2**31 - 1)
        if criterion is None:
            self.model_ = fit(frame, 2 if k is None else k, seed=int(seed), **options)
        else:
            ks = k if isinstance(k, Iterable) else range(1, (8 if k is None else k) + 1)
            self.model_ = select(frame, ks, criterion=criterion, seed=int(seed), **options).best
        self.n_components_ = self.model_.k
        self.labels_ = _from_zero(self.model_.predict())
        self.weights_ = self.model_.proportions.to_numpy()
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each cluster. What they leave of 1 is its probability of being noise."""
        check_is_fitted(self)
        return self.model_.predict_proba(self._frame(X, reset=False)).to_numpy(copy=True)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable cluster, or -1 if it is noise or every modelled cell is missing."""
        check_is_fitted(self)
        return _from_zero(self.model_.predict(self._frame(X, reset=False)))

    def _values(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.encode(self._frame(X, reset=False), strict=False)

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log-likelihood. A level that the fitted rows lacked counts as missing, so every fold has one."""
        values = self._values(X)
        return self.model_.density.log_likelihoods(values)

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a row."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def _criterion(self, name: str, X: Any, sample_weight: Any) -> float:
        values, model = self._values(X), self.model_
        used = ~model.schema.is_empty(values)
        weights = _check_sample_weight(sample_weight, values.T)[used]
        weights = weights if (weights % 1 == 0).all() else effective(np.ones(len(weights)), weights)
        log_likelihood = model.density.log_likelihoods(values[:, used]) @ weights
        return float(CRITERIA[name](model.evidence._replace(log_likelihood=log_likelihood, n=weights.sum())))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on `X`. Smaller is better."""
        return self._criterion("BIC", X, sample_weight)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on `X`. Smaller is better."""
        return self._criterion("AIC", X, sample_weight)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"model_": replace(self.model_, table=None)} if "model_" in state else state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
