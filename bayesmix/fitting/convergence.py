"""Whether chains have converged, how much longer to run them if not, and what to say if that was not enough."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr

_MOST_R_HAT = 1.01
_LEAST_ESS = 400


class Convergence(NamedTuple):
    """The largest rank-normalised R-hat and the smallest bulk effective sample size, of so many draws in all."""

    r_hat: float
    ess: float
    draws: int

    @property
    def is_reached(self) -> bool:
        return self.r_hat <= _MOST_R_HAT and self.ess >= _LEAST_ESS

    @property
    def needs_more_draws(self) -> bool:
        """Whether the draws are too few, though already nearly independent."""
        return not self.is_reached and self.draws / 2 <= self.ess < _LEAST_ESS


def convergence(posterior: "xr.Dataset") -> Convergence:
    """A single chain is compared with itself, half against half. A chain that never moved has no R-hat, so infinity."""
    from arviz_stats.base import array_stats

    flat = np.concatenate([array.values.reshape(*array.shape[:2], -1) for array in posterior.values()], -1)
    draws, half = flat.shape[0] * flat.shape[1], flat.shape[1] // 2
    if not np.ptp(flat, 1).any(-1).all():
        return Convergence(np.inf, 0.0, draws)
    flat = flat[..., np.ptp(flat, (0, 1)) > 0]
    chains = flat if len(flat) > 1 else np.concatenate([flat[:, :half], flat[:, -half:]])
    r_hat = array_stats.rhat(chains, chain_axis=0, draw_axis=1).max()  # NaN if they are too short
    return Convergence(float(r_hat), float(array_stats.ess(flat, chain_axis=0, draw_axis=1).min()), draws)


def lengthened[T](run: Callable[[int], tuple[T, Convergence]], thin: int, most: int) -> tuple[T, Convergence, int]:
    """The result of running chains with ever more steps between their draws, with the last number of steps."""
    while True:
        result, found = run(thin)
        if found.is_reached or found.needs_more_draws or found.ess == 0 or thin >= most:
            return result, found, thin
        thin = min(thin * (4 if found.ess < _LEAST_ESS / 2 else 2), most)


def complaints(found: Convergence, k: int, chains: int, divergent: int, limit: int | None) -> list[str]:
    """What went wrong with a run, each with its remedy. `limit` is the thinning at which it stopped, unless stated."""
    said = []
    if divergent:
        said.append(
            f"NUTS diverged in {divergent:,} draws, so it may have missed part of the posterior. Raise `warmup`, or "
            "use fewer clusters or a tighter prior."
        )
    if found.ess == 0:
        said.append("A chain is stuck: all its draws are the same. Raise `warmup`, or try another `seed`.")
    elif not found.is_reached:
        said.append(
            f"The chains have not converged: the largest R-hat is {found.r_hat:.3f} and the smallest effective sample "
            f"size {found.ess:.0f}."
        )
        if found.draws < 2 * _LEAST_ESS or limit is None:
            said.append("Leave `draws` and `thin` out, and they will run for as long as they need.")
        else:
            surplus = f"{k} clusters may be too many" if k > 1 else "Some parameter is barely determined"
            said.append(f"They stopped at the limit of {limit} steps a draw. {surplus}, or give a larger `thin`.")
    if chains == 1:
        said.append("With one chain, R-hat compares only its two halves. Run four `chains` to check convergence.")
    return said
