"""`vlmr`: the Vuong-Lo-Mendell-Rubin test of K - 1 against K clusters, as Vermunt (2024) reconstructs it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayesmix.errors import DataError, check_limit, listing
from bayesmix.fitting.curvature import Curvature, curvature
from bayesmix.fitting.display import Block, Displayed
from bayesmix.fitting.estimation import candidates, with_one_structure
from bayesmix.fitting.origin import Origin
from bayesmix.fitting.selection import Selection
from bayesmix.inference.derivatives import row_scores
from bayesmix.inference.runtime import in_threads
from bayesmix.table.design import SurveyDesign, sandwich
from bayesmix.uncertainty.chi_squares import upper_tail

_FORMS = {"mplus": "Mplus", "latentgold": "Latent GOLD"}
_BLANK = ("mean", "sd", "p_value", "adjusted_statistic", "adjusted_p_value")


@dataclass(frozen=True, eq=False, repr=False)
class VuongTests(Displayed):
    """The test of each K against one cluster fewer."""

    _table: pd.DataFrame
    form: str
    notes: tuple[str, ...]
    origins: tuple[Origin, ...]  # of the larger fit in each test

    @property
    def table(self) -> pd.DataFrame:
        """By the larger K: twice the gain in log-likelihood, its `mean` and `sd` under the null, and the p-values.

        Under survey weights alone, the columns that start with `mplus_` are what Mplus prints on its own scale.
        """
        return self._table.copy()

    def paragraphs(self) -> list[Block]:
        p_values = self._table["adjusted_p_value"]
        verbs = {"favours": p_values <= 0.05, "does not favour": p_values > 0.05}
        found = [f"{verb} K = {listing(p_values.index[ks].tolist(), 50)}" for verb, ks in verbs.items() if ks.any()]
        opening = f"At 5%, the adjusted VLMR test in {self.form}'s form {' and '.join(found)} over one cluster fewer."
        return [opening if found else "", self.table, list(self.notes)]


def _scores_variance(larger: Curvature, smaller: Curvature, design: SurveyDesign) -> np.ndarray:
    """Of the two models' scores, side by side."""
    values = larger.fit.rows().values
    blocks = zip(row_scores(larger.point, values), row_scores(smaller.point, values), strict=True)
    return design.variance_of_total((rows, np.hstack([first, second])) for (rows, first), (_, second) in blocks)


def _against(statistic: float, added: int, n: float, matrix: np.ndarray) -> dict[str, float]:
    """The statistic against the sum of chi-squares that is weighted by a matrix's eigenvalues."""
    weights, adjusted = np.linalg.eigvals(matrix).real, statistic / (1 + 1 / (added * np.log(n)))
    return {
        "statistic": statistic,
        "mean": weights.sum(),
        "sd": np.sqrt(2 * weights @ weights),
        "p_value": upper_tail(statistic, weights),
        "adjusted_statistic": adjusted,
        "adjusted_p_value": upper_tail(adjusted, weights),
    }


def _test(statistic: float, larger: Curvature, smaller: Curvature, program: str) -> dict[str, float]:
    """Strata and sampling units enter once, in the scores' variance. In the sandwich too, they would count twice."""
    table, added = larger.fit.rows(), larger.fit.n_parameters - smaller.fit.n_parameters
    variance, covariances = _scores_variance(larger, smaller, table.design), block_diag(larger.inverse, smaller.inverse)
    signs = np.repeat([1, -1], [len(larger.inverse), len(smaller.inverse)])
    if program != "Mplus":
        return _against(statistic, added, table.n, variance @ (covariances * signs))
    same_model = np.equal.outer(signs, signs)
    meat = _scores_variance(larger, smaller, table.design.singly) if table.design.stages else variance
    covariances = sandwich(covariances, meat * same_model) * signs
    found = _against(statistic, added, table.n, variance @ covariances)
    if table.design.is_weighted and not table.design.stages:
        # Mplus's weights add up to the rows. Between the two models' scores it does not square them.
        scale, once = table.respondents / table.n, SurveyDesign(table.weights, table.weights)
        variance = np.where(same_model, scale**2 * variance, scale * _scores_variance(larger, smaller, once))
        printed = _against(scale * statistic, added, table.respondents, variance @ covariances)
        found |= {f"mplus_{name}": value for name, value in printed.items()}
    return found


def vlmr(selection: Selection, *, k: Iterable[int] | int | None = None, form: str = "mplus") -> VuongTests:
    """Test each K against one cluster fewer, by the likelihood ratio's large-sample distribution.

    Its p-values are not uniform under the null, so `blrt` is the better test wherever there is no survey design.

    Args:
        selection: Maximum-likelihood fits.
        k: The larger K of each test. By default every K that has a fit below it.
        form: "mplus", which takes the estimates' covariance to be the sandwich, or "latent_gold", the inverse
            information.

    Returns:
        A result with `table`. A test is blank, with a note, if either fit has no standard errors.

    Raises:
        DataError: If a fit at K - 1 is lacking, and with a prior.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> (bm.vlmr(bm.select(data, range(1, 4))).table["p_value"] < 0.05).to_dict()
        {2: True, 3: True}
    """
    if not isinstance(selection, Selection):
        raise DataError(f"vlmr takes the result of `bm.select`, not a {type(selection).__name__}.")
    if not (program := _FORMS.get("".join(filter(str.isalpha, str(form))).casefold())):
        raise DataError(f"form must be 'mplus' or 'latent_gold', not {form!r}.")
    if selection.stated.settings.prior is not None:
        raise DataError("The VLMR test needs maximum-likelihood fits. Select without a `prior`.")
    fits = with_one_structure(selection).fits
    testable = [size for size in fits if size - 1 in fits]
    asked = testable if k is None else candidates(k)
    if not asked or set(asked) - set(testable):
        raise DataError(f"Testing K needs the fits at K - 1 and K, and this selection has {listing(fits, 50)}.")
    check_limit("parameters for standard errors", fits[asked[0]].n_parameters, "Use `blrt`.")

    def differentiated(size: int) -> Curvature | None:
        with suppress(DataError):
            return curvature(fits[size])
        return None

    needed = sorted({*asked, *(size - 1 for size in asked)})
    curvatures = dict(zip(needed, in_threads(differentiated, needed), strict=True))
    rows = {}
    for size in asked:
        statistic = 2 * (fits[size].log_likelihood - fits[size - 1].log_likelihood)
        larger, smaller = curvatures[size], curvatures[size - 1]
        blank = {"statistic": statistic} | dict.fromkeys(_BLANK, np.nan)
        rows[size] = _test(statistic, larger, smaller, program) if larger and smaller else blank
    tests = pd.DataFrame.from_dict(rows, orient="index").rename_axis("k")
    notes = []
    if lacking := [size for size in needed if not curvatures[size]]:
        notes.append(
            f"At K = {listing(lacking, 50)} the likelihood is flat in some direction, is not at a maximum, or has too "
            "many parameters, so the tests that need it are blank."
        )
    return VuongTests(tests, program, tuple(notes), tuple(fits[size].origin for size in asked))
