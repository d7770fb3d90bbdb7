"""A mixture with a component for each separate mode, however narrow, and several along a bend.

Points are cut in two again and again, and the cuts that pay are kept. A fit from random centres would
leave some component astride two modes.
"""

import numpy as np

from sbml_infer.arrays import Floats
from sbml_infer.methods.proposals.mixture import ImportanceDensity

DEPTH = 6
MOST_POINTS = 4096
COST = 1.5  # in log-likelihood, of each number that describes a component: more than 1, as points are kin
LEVELLING = 0.7  # the power of a component's share. One that has few points so far may well deserve more.

Cluster = tuple[Floats, Floats]  # distinct points, and how often each occurs


def clustered(points: Floats, rng: np.random.Generator) -> ImportanceDensity:
    if len(points) > MOST_POINTS:
        points = points[rng.choice(len(points), MOST_POINTS, replace=False)]
    _, rows, counts = np.unique(points.sum(axis=1), return_index=True, return_counts=True)
    _, clusters = _best_cuts((points[rows], counts * len(rows) / len(points)), DEPTH)
    shares = np.array([counts.sum() for _, counts in clusters]) ** LEVELLING
    centres, covariances = map(np.array, zip(*(_moments(*cluster) for cluster in clusters), strict=True))
    return ImportanceDensity.of(shares / shares.sum(), centres, covariances)


def _moments(points: Floats, counts: Floats) -> tuple[Floats, Floats]:
    mean = counts @ points / counts.sum()
    covariance = ((points - mean).T * counts) @ (points - mean) / counts.sum()
    ridge = 1e-9 if len(points) > 2 * len(mean) else 0.1  # too few points do not span the space
    return mean, covariance + np.diag(ridge * covariance.diagonal() + 1e-24 * (1 + mean**2))


def _score(count: Floats, covariance: Floats) -> Floats:
    """The log-likelihood of a cluster under its own weighted normal distribution, but for a constant."""
    return count * (np.log(count) - np.linalg.slogdet(covariance)[1] / 2)


def _best_cuts(cluster: Cluster, depth: int) -> tuple[float, list[Cluster]]:
    points, counts = cluster
    size = points.shape[1]
    mean, covariance = _moments(points, counts)
    whole = float(_score(counts.sum(), covariance)) - COST * (size + 1) * (size + 2) / 2
    fewest = 3 * size + 10
    if not depth or len(points) < 2 * fewest:
        return whole, [cluster]
    sides = _sides(points - mean, counts)
    sides = sides[np.minimum(sides.sum(axis=1), (~sides).sum(axis=1)) >= fewest]
    if not len(sides):
        return whole, [cluster]
    side = sides[_cut_scores(points - mean, counts, sides, covariance).argmax()]
    (left, these), (right, those) = (_best_cuts((points[x], counts[x]), depth - 1) for x in (side, ~side))
    return (left + right, these + those) if left + right > whole else (whole, [cluster])


def _sides(centred: Floats, counts: Floats, most: int = 8) -> np.ndarray:
    """Candidate cuts (cuts, points): by two-means, along those coordinates that fall apart most clearly."""
    columns, total = centred.T, counts.sum()
    threshold = np.zeros((len(columns), 1))
    for _ in range(4):
        sides = columns > threshold
        count = (sides @ counts).clip(1e-9, total - 1e-9)
        moment = (sides * columns) @ counts
        threshold = (moment / count - moment / (total - count))[:, None] / 2
    explained = moment**2 / (count * (total - count)) / (columns**2 @ counts + 1e-300)
    return sides[np.argsort(-explained, kind="stable")[:most]]


def _cut_scores(centred: Floats, counts: Floats, sides: np.ndarray, covariance: Floats) -> Floats:
    weights = np.stack([sides, ~sides]) * counts
    count = weights.sum(axis=-1)
    mean = weights @ centred / count[..., None]
    second = (centred.T * weights[:, :, None]) @ centred / count[..., None, None]
    scatter = second - mean[..., None] * mean[..., None, :] + np.diag(1e-9 * covariance.diagonal())
    return _score(count, scatter).sum(axis=0)
