"""The joint kernel classifier of Parente et al., "A fast and accurate diagnostic test for severe sepsis"."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.special import expit, logit

from models.chart.measures import Values
from models.estimators.base import Sick, WeightedEstimator, column_means, filled, in_blocks, whitening

LEAST_CHARTED = 0.05


class KernelDensityRisk(WeightedEstimator):
    """A Gaussian density for each class, with its full covariance and Scott's bandwidth.

    At the paper's `prior` of 0.5 the output is a likelihood ratio mapped to 0-1, and no probability of sepsis.
    `log_columns` are bounded below, and are spread out by their logarithm. An input that was hardly ever charted is
    left out, which is how insulin sensitivity joins only where a site has it.
    """

    def __init__(self, log_columns: Sequence[int] = (), prior: float = 0.5) -> None:
        self.log_columns = log_columns
        self.prior = prior

    def _fit_weighted(self, X: Values, sick: Sick, weights: Values) -> None:
        self.logged_ = np.isin(np.arange(X.shape[1]), self.log_columns)
        self.floors_ = np.where(X > 0, X, np.inf).min(axis=0, initial=1) / 2  # stands in for zero
        self.used_ = np.flatnonzero(np.average(~np.isnan(X), axis=0, weights=weights) >= LEAST_CHARTED)
        self.means_ = column_means(self._spread(X), weights)
        centred = filled(self._spread(X), self.means_) - self.means_
        self.kernels_ = [_kernels(centred[members], weights[members]) for members in (~sick, sick)]

    def risk(self, X: Values) -> Values:
        centred = filled(self._spread(X), self.means_) - self.means_
        well, sick = (
            in_blocks(partial(_log_density, scale, points, heights), centred, width=len(heights))
            for scale, points, heights in self.kernels_
        )
        risk: Values = expit(sick - well + logit(self.prior))
        return risk

    def _spread(self, X: Values) -> Values:
        return np.where(self.logged_, np.log(np.maximum(X, self.floors_)), X)[:, self.used_]


def _kernels(X: Values, weights: Values) -> list[Values]:
    """The matrix after which a kernel has unit covariance, the centres after it, and each one's log height."""
    count = max(weights.sum(), 2)
    scale = whitening(X, weights, 1e-6) * count ** (1 / (X.shape[1] + 4)) * np.sqrt((count - 1) / count)
    points = X @ scale
    heights = np.log(weights / weights.sum()) + np.linalg.slogdet(scale)[1] - (points**2).sum(axis=1) / 2
    return [scale, np.ascontiguousarray(points.T), heights]


def _log_density(scale: Values, points: Values, heights: Values, X: Values) -> Values:
    """Up to a constant that both classes share."""
    queries = X @ scale
    exponents = queries @ points
    exponents += heights
    top = exponents.max(axis=1)
    exponents -= top[:, None]
    density: Values = np.log(np.exp(exponents, out=exponents).sum(axis=1)) + top - (queries**2).sum(axis=1) / 2
    return density
