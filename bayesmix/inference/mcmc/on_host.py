"""Gibbs sweeps in NumPy: the way for a short run on a small table, which would not repay its compilation."""

from operator import itemgetter
from threading import Lock

import jax
import numpy as np

from bayesmix.families.arrays import IMPOSSIBLE, Active, Array, Features, Statistics, choose, softmax
from bayesmix.inference.blocks import noise_of
from bayesmix.inference.interrupts import checkpoint
from bayesmix.inference.mcmc.gaps import PartialRows
from bayesmix.inference.mcmc.gibbs import Gibbs, State
from bayesmix.model.mixture import Mixture, Theta

_REFILL_EVERY = 5  # sweeps. Drawing missing cells costs several, and between draws they are held, as Gibbs allows
_one_at_a_time = Lock()  # threads only get in each other's way on short arrays


class _HostRows:
    """Complete rows, and the partial ones that each chain completes in its own way."""

    completed: Features  # (chains, width, rows)

    def __init__(self, mixture: Mixture, values: np.ndarray) -> None:
        is_partial = np.asarray(mixture.needs_e_step(values))
        self.mixture, self.gaps = mixture, PartialRows.of(mixture, values[:, is_partial])
        self.features, self.noise = mixture.features(values[:, ~is_partial]), noise_of(mixture, values[:, ~is_partial])

    def refill(self, gaps: PartialRows, theta: Theta, active: Active, rng: np.random.Generator) -> None:
        """A row that is drawn to be noise has no features."""
        chains = (jax.tree.map(itemgetter(chain), theta) for chain in range(len(active)))
        values, kept = zip(*(gaps.drawn(self.mixture, own, active[0], rng) for own in chains), strict=True)
        features = self.mixture.features(np.hstack(values)) * np.hstack(kept)
        self.completed = features.reshape(len(features), len(active), -1).swapaxes(0, 1)

    def allocate(self, theta: Theta, active: Active, rng: np.random.Generator) -> Statistics:
        natural = self.mixture.natural(theta, active)

        def statistics(features: Features, noise: Array) -> Statistics:
            logits = natural @ features
            logits = np.concatenate([logits, np.broadcast_to(noise, logits[:, :1].shape)], 1)
            labels = choose(softmax(logits, 1)[0].swapaxes(1, 2), rng)
            return 1.0 * (labels[:, None] == np.arange(active.shape[1])[:, None]) @ features.swapaxes(-1, -2)

        never = np.array(IMPOSSIBLE)
        noise: Array = never
        if self.mixture.noise and self.noise is not None:
            noise = self.mixture.noise.natural(theta["noise"])[..., 1:] + self.noise
        complete = statistics(self.features, noise)
        return complete + statistics(self.completed, never) if self.gaps else complete


def run_on_host(sampler: Gibbs, state: State, values: np.ndarray, warmup: int, draws: int) -> Theta:
    """The draws of chains without spare clusters, as (chains, draws, ...)."""
    rows, rng = _HostRows(sampler.mixture, values), np.random.default_rng(np.asarray(state.rng_key))
    thetas, active = [state.theta], state.active
    with _one_at_a_time:
        for sweep in range(warmup + draws):
            checkpoint()
            if rows.gaps and sweep % _REFILL_EVERY == 0:
                rows.refill(rows.gaps, thetas[-1], active, rng)
            statistics = rows.allocate(thetas[-1], active, rng)
            shapes = sampler.gamma_shapes(statistics, active, sampler.prior.proportions)
            normals = rng.standard_normal((*active.shape, sampler.n_normals))
            gammas = jax.tree.map(rng.standard_gamma, shapes)
            thetas.append(sampler.parameters(statistics, thetas[-1], active, gammas, normals))
    return jax.tree.map(lambda *arrays: np.stack(arrays, 1), *thetas[-draws:])
