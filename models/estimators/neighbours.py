"""The growing neighbourhood of "Nearest neighbor and logistic regression analyses ... of neonatal sepsis"."""

import numpy as np

from models.chart.measures import Values
from models.estimators.base import Sick, WeightedEstimator, column_means, filled, in_blocks, whitening


class NeighbourRisk(WeightedEstimator):
    """The share of sick records in the smallest Mahalanobis ball that holds `sick_neighbours` of them."""

    def __init__(self, sick_neighbours: float = 10) -> None:
        self.sick_neighbours = sick_neighbours

    def _fit_weighted(self, X: Values, sick: Sick, weights: Values) -> None:
        self.means_ = column_means(X, weights)
        centred = filled(X, self.means_) - self.means_
        self.whitening_ = whitening(centred, weights)
        sick_first = np.argsort(~sick, kind="stable")
        points = centred[sick_first] @ self.whitening_
        # |q - p|² less |q|², which is the same for every p, is q @ these + |p|².
        self.products_, self.squares_ = np.ascontiguousarray(-2 * points.T), (points**2).sum(axis=1)
        self.sick_count_ = int(sick.sum())
        self.weights_ = np.column_stack([np.where(sick, weights, 0), weights])[sick_first]

    def risk(self, X: Values) -> Values:
        return in_blocks(self._share, (filled(X, self.means_) - self.means_) @ self.whitening_, len(self.squares_))

    def _share(self, queries: Values) -> Values:
        """Only the sick are sorted, to find the radius. One product then counts everything within it."""
        distances = queries @ self.products_
        distances += self.squares_
        rows, nearest = np.arange(len(queries)), distances[:, : self.sick_count_].argsort(axis=1)
        too_few = (self.weights_[:, 0][nearest].cumsum(axis=1) < self.sick_neighbours - 1e-9).sum(axis=1)
        radius = distances[rows, nearest[rows, np.minimum(too_few, self.sick_count_ - 1)]]
        inside = np.less_equal(distances, radius[:, None] + 1e-9, out=distances)  # 1 or 0, in place for speed
        sick, everyone = (inside @ self.weights_).T
        share: Values = sick / everyone
        return share
