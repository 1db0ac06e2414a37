"""Further selectors for studies: the bootstrap test, and the default rule."""

from collections.abc import Callable

from bayesmix.choosing_k.blrt import blrt
from bayesmix.fitting.estimation import automatic
from bayesmix.fitting.result import Fit
from bayesmix.fitting.selection import Selection


def default_rule(selection: Selection) -> Fit:
    """The choice of `criterion="auto"`."""
    return automatic(selection).best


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
    return blrt(selection, replicates=19, seed=selection.stated.settings.seed, progress=False).k


RULE_SELECTORS: dict[str, Callable[[Selection], Fit]] = {"auto": default_rule}
"""The rule of `bm.select`, which learns a structure, as a selector."""
