"""Starting points for EM, as statistics: they need no code for any particular family."""

import numpy as np

from bayesmix.families.arrays import Array, Statistics, choose


def toward(centre: Array, rows: Array, pull: float) -> Array:
    """The average features of a cluster that is `pull` of the way from `centre` to some rows."""
    return centre + pull * (rows - centre)


def _spread_out(features: Array, shares: Array) -> Array:
    """Rows as points. Indicators are not scaled up, so that a rare level does not count as a distant value."""
    centred = features - shares @ features
    return centred / np.maximum(np.sqrt(shares @ centred**2), 1.0)


def random_centres(features: Array, weights: Array, count: int, k: int, rng: np.random.Generator) -> Array:
    """`count` starts of `k` clusters, each halfway between the whole table and a random row.

    Every other start spreads its rows out as k-means++ does, which finds small and distant clusters. The first
    j clusters of a start are the start for K = j. `features` is (rows, width).
    """
    shares = weights / weights.sum()
    centre = shares @ features
    points = _spread_out(features, shares)
    lengths = (points**2).sum(1)
    rows = np.empty((count, k), int)
    distance = np.ones((count // 2, len(weights)))
    for cluster in range(k):
        rows[::2, cluster] = rng.choice(len(weights), len(rows[::2]), p=shares)
        odds = shares * (distance + 1e-9)
        rows[1::2, cluster] = picked = choose(odds / odds.sum(1, keepdims=True), rng)
        fresh = np.maximum(lengths[picked, None] + lengths - 2 * points[picked] @ points.T, 0)
        distance = np.minimum(distance, fresh) if cluster else fresh
    # Unequal pulls keep two clusters apart even when they drew the same row.
    pulls = 0.5 + 0.1 * np.sin(np.arange(k))[:, None]
    return toward(centre, features[rows], pulls)  # type: ignore[arg-type]


def splits(statistics: Statistics, features: Array, shares: Array, rng: np.random.Generator) -> Array:
    """Starts with one more cluster: each cluster in turn is cut in two, toward two of its own rows.

    `shares` (clusters, rows) is each row's weight in each cluster.
    """
    k = len(statistics)
    starts = np.repeat(np.concatenate([statistics, statistics[:1]])[None], k, 0)
    for cluster, (whole, share) in enumerate(zip(statistics, shares + 1e-12, strict=True)):
        rows = rng.choice(len(share), 2, replace=False, p=share / share.sum())
        starts[cluster, [cluster, k]] = toward(whole, whole[0] * features[rows], 0.3) / 2
    return starts


def seeded_at(statistics: Statistics, row: Array, size: float = 1.0) -> Array:
    """A start with one more cluster, a small one around the features of a row that is fitted badly."""
    average = statistics.sum(0) / statistics[:, 0].sum()
    return np.concatenate([statistics, size * toward(average, row, 0.9)[None]])[None]


def removals(statistics: Statistics) -> Array:
    """Starts with one cluster fewer: each is left out in turn."""
    return np.array([np.delete(statistics, cluster, 0) for cluster in range(len(statistics))])


def duplicated(statistics: Statistics, k: int) -> np.ndarray:
    """The same mixture written with `k` clusters, by halving the largest."""
    while len(statistics) < k:
        largest = statistics[:, 0].argmax()
        half = statistics[largest] / 2
        statistics = np.concatenate([np.delete(statistics, largest, 0), [half, half]])
    return np.array([statistics])


def on_dense_groups(statistics: Statistics, features: Array, count: int) -> Array:
    """Starts with one more cluster, on each of the densest groups among some badly fitted rows (rows, width)."""
    points = _spread_out(features, np.full(len(features), 1 / len(features)))
    lengths = (points**2).sum(1)
    distance = lengths[:, None] + lengths - 2 * points @ points.T
    neighbours = np.argsort(distance, 1)
    radius = np.take_along_axis(distance, neighbours[:, 9:10], 1).ravel()
    starts = []
    for _ in range(count):
        nearest = neighbours[radius.argmin()]
        starts.append(seeded_at(statistics, features[nearest[:10]].mean(0), 10))
        radius[nearest[: len(features) // (2 * count)]] = np.inf
    return np.concatenate(starts)
