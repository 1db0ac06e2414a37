"""How a fit is searched for."""

from dataclasses import dataclass

import numpy as np

from bayesmix.errors import DataError, check_limit, check_whole
from bayesmix.families.prior import Prior


@dataclass(frozen=True)
class Settings:
    """`bm.select` documents the fields."""

    prior: Prior | None = None
    starts: int | None = None
    tol: float = 1e-6
    seed: int = 0


def checked(settings: Settings) -> Settings:
    """The settings as plain numbers, or a `DataError`."""
    check_whole("seed", settings.seed, 0)
    if settings.starts is not None:
        check_whole("starts", settings.starts)
        check_limit("starts", settings.starts, "Ask for fewer, or leave `starts` out for the adaptive search.")
    if not 0 <= settings.tol < np.inf:
        raise DataError(f"tol must be a small positive number, not {settings.tol!r}.")
    if not isinstance(settings.prior, Prior | None):
        raise DataError(f"prior must be None or a `bm.Prior()`, not {settings.prior!r}.")
    prior = settings.prior and settings.prior.checked(needs_mode=True)
    return Settings(prior, settings.starts and int(settings.starts), float(settings.tol), int(settings.seed))
