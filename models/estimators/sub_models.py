"""A base model, and one more for each laboratory test. The worst prediction wins."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.base import clone

from models.chart.measures import Values
from models.estimators.base import PatientNumbers, RiskEstimator, Sick

BASE = "base"


class WorstSubModel(RiskEstimator):
    """`tests` names groups of columns; all other columns are the base.

    A test's sub-model sees the base and that test, and is fitted and asked only where the test has a value. One with
    fewer than `least_patients` sick or well patients is left out. Unless `base_competes`, the base speaks only where
    no test can.
    """

    def __init__(
        self,
        estimator: RiskEstimator,
        tests: Mapping[str, Sequence[int]] | None = None,
        least_patients: int = 10,
        base_competes: bool = True,
    ) -> None:
        self.estimator = estimator
        self.tests = tests
        self.least_patients = least_patients
        self.base_competes = base_competes

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        tests = dict(self.tests or {})
        base = np.setdiff1d(np.arange(X.shape[1]), [column for columns in tests.values() for column in columns])
        self.names_, self.columns_, self.estimators_ = [], [], []
        for name, own in {BASE: (), **tests}.items():
            there = ~np.isnan(X[:, list(own)]).any(axis=1)
            fewest = min(len(set(patients[there & sick])), len(set(patients[there & ~sick])))
            if name == BASE or fewest >= self.least_patients:
                columns = np.array([*base, *own], np.int64)
                self.names_.append(name)
                self.columns_.append(columns)
                self.estimators_.append(clone(self.estimator).fit(X[there][:, columns], sick[there], patients[there]))
        self.needs_ = np.array([np.isin(np.arange(X.shape[1]), tests.get(name, ())) for name in self.names_])

    def risks(self, X: Values) -> Values:
        """As [sub-model, row], in the order of `names_`. NaN where a test is lacking."""
        risks = np.full((len(self.names_), len(X)), np.nan)
        lacks_a_needed_column = self.needs_ @ np.isnan(X).T  # of booleans, the product is "any of both"
        available = ~lacks_a_needed_column
        if not self.base_competes:
            available[0] = ~available[1:].any(axis=0)
        for number in available.any(axis=1).nonzero()[0].tolist():
            there = available[number]
            risks[number, there] = self.estimators_[number].risk(X.compress(there, 0).take(self.columns_[number], 1))
        return risks

    def risk(self, X: Values) -> Values:
        worst: Values = np.fmax.reduce(self.risks(X))
        return worst
