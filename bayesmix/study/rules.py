"""Further selectors for studies: the bootstrap test, and the candidates for a default rule."""

from collections.abc import Callable
from functools import lru_cache

from bayesmix.choosing_k.blrt import blrt
from bayesmix.choosing_k.rivals import Rival, best_rival
from bayesmix.fitting.selection import Selection


@lru_cache(maxsize=1)
def _rival(selection: Selection) -> Rival | None:
    return best_rival(selection, selection.by("AIC3").k)


def aic3_else_bic(selection: Selection) -> int:
    """AIC3, unless fewer clusters fit better with skewed or dependent columns, and then BIC."""
    return selection.by("BIC" if _rival(selection) else "AIC3").k


def aic3_else_rival(selection: Selection) -> int:
    """AIC3, unless fewer clusters fit better with skewed or dependent columns, and then that many."""
    rival = _rival(selection)
    return min(rival.k, selection.by("BIC").k) if rival else selection.by("AIC3").k


def aic3_if_near_bic(selection: Selection) -> int:
    """AIC3, unless it is more than one above BIC, and then BIC."""
    bold, cautious = selection.by("AIC3").k, selection.by("BIC").k
    return bold if bold <= cautious + 1 else cautious


def bootstrap_test(selection: Selection) -> int:
    """The first K not rejected at 5%, with the fewest replicates that give that level exactly.

    Returns:
        That K.

    Raises:
        DataError: As `blrt` does.

    Examples:
        >>> import numpy as np
        >>> import bayesmix as bm
        >>> rng = np.random.default_rng(0)
        >>> data = bm.study.generate(rng, n=300, k=3, n_normal=2, n_categorical=2, separation="well")
        >>> selection = bm.select(data, range(1, 5))
        >>> bm.study.bootstrap_test(selection)
        3
    """
    return blrt(selection, replicates=19, seed=selection.best.settings.seed, progress=False).k


RULE_SELECTORS: dict[str, Callable[[Selection], int]] = {
    "AIC3/BIC": aic3_else_bic,
    "AIC3/rival": aic3_else_rival,
    "AIC3 near BIC": aic3_if_near_bic,
}
