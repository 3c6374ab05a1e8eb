"""Lets an estimator that keeps its rows be shipped without any patient's row."""

import warnings

import numpy as np
from sklearn.base import clone
from sklearn.cluster import MiniBatchKMeans

from models.chart.measures import Values
from models.chart.snapshot import Indices
from models.estimators.base import PatientNumbers, RiskEstimator, Sick, WeightedEstimator, column_means, filled


class Pooled(RiskEstimator):
    """Fits `estimator` on centroids, each the mean of rows from at least `least_patients` patients.

    A centroid weighs as much as its rows, scaled so that the sick ones weigh 1 on average: ten sick neighbours are
    then about ten sick centroids.
    """

    def __init__(
        self,
        estimator: WeightedEstimator,
        sick_centroids: int = 80,
        well_centroids: int = 240,
        least_patients: int = 10,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.sick_centroids = sick_centroids
        self.well_centroids = well_centroids
        self.least_patients = least_patients
        self.random_state = random_state

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        centred = filled(X, column_means(X)) - column_means(X)
        scaled = centred / np.maximum(centred.std(axis=0), 1e-12)
        pools = np.empty(len(X), np.int64)
        pools[sick] = self._pools(scaled[sick], patients[sick], self.sick_centroids)
        pools[~sick] = self._pools(scaled[~sick], patients[~sick], self.well_centroids) + self.sick_centroids
        numbers, pools, sizes = np.unique(pools, return_inverse=True, return_counts=True)

        centroids = np.full((len(numbers), X.shape[1]), np.nan)
        for column, values in enumerate(X.T):
            there = ~np.isnan(values)
            shared = _patients_in(pools[there], patients[there], len(numbers)) >= self.least_patients
            totals = np.bincount(pools[there], values[there], len(numbers))
            counts = np.bincount(pools[there], minlength=len(numbers))
            centroids[shared, column] = totals[shared] / counts[shared]
        is_sick = numbers < self.sick_centroids
        self.fewest_patients_ = int(_patients_in(pools, patients, len(numbers)).min())
        self.estimator_ = clone(self.estimator).fit(centroids, is_sick, sample_weight=sizes / sizes[is_sick].mean())

    def risk(self, X: Values) -> Values:
        risk: Values = self.estimator_.risk(X)
        return risk

    def _pools(self, X: Values, patients: PatientNumbers, most: int) -> Indices:
        count = min(most, len(np.unique(patients)) // self.least_patients)
        if not count:
            raise ValueError(f"A class has fewer than {self.least_patients} patients, too few to pool.")
        with warnings.catch_warnings(action="ignore"):  # of repeated rows, which only leave a pool empty
            clusters = MiniBatchKMeans(count, batch_size=4096, max_iter=10, random_state=self.random_state).fit(X)
        pools: Indices = clusters.labels_.astype(np.int64)
        members = {pool: set(patients[pools == pool].tolist()) for pool in np.unique(pools).tolist()}
        # The smallest joins its nearest, however small that is too, so that rare extremes stay apart from the crowd.
        while min(map(len, members.values())) < self.least_patients:
            small = min(members, key=lambda pool: len(members[pool]))
            joining = members.pop(small)
            others, centres = list(members), clusters.cluster_centers_
            nearest = others[((centres[others] - centres[small]) ** 2).sum(axis=1).argmin()]
            members[nearest] |= joining
            pools[pools == small] = nearest
            centres[nearest] = X[pools == nearest].mean(axis=0)
        return pools


def _patients_in(pools: Indices, patients: PatientNumbers, count: int) -> Indices:
    """How many different patients each of `count` pools holds."""
    return np.bincount(np.unique(patients * count + pools) % count, minlength=count)
