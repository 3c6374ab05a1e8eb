"""The scikit-learn contract, written once. A subclass gives `_fit` and `risk`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, check_non_negative, validate_data

from models.chart.measures import Values

Sick = NDArray[np.bool_]
"""For each row, whether it had the outcome."""
PatientNumbers = NDArray[np.int64]
"""For each row, the number of its patient."""


class RiskEstimator(ClassifierMixin, BaseEstimator):
    """Missing inputs are NaN."""

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` names the patient of each row. Without it, each row is a patient."""
        rows, sick = self._validated(X, y)
        patients = np.arange(len(rows)) if groups is None else np.unique(groups, return_inverse=True)[1]
        self._fit(rows, sick, patients)
        return self

    def risk(self, X: Values) -> Values:
        """The second class's probability, with none of the checks that would take most of a hook's time."""
        raise NotImplementedError

    def predict_proba(self, X: ArrayLike) -> Values:
        check_is_fitted(self)
        risk = self.risk(validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan"))
        return np.column_stack([1 - risk, risk])

    def predict(self, X: ArrayLike) -> Any:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        raise NotImplementedError

    def _validated(self, X: ArrayLike, y: ArrayLike) -> tuple[Values, Sick]:
        rows, labels = validate_data(self, X, y, dtype=float, ensure_all_finite="allow-nan")
        check_classification_targets(labels)
        if type_of_target(labels) != "binary":
            raise ValueError("Only binary classification is supported.")
        self.classes_, sick = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The data holds only one class.")
        return rows, sick == 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.input_tags.allow_nan = False, True
        return tags


class WeightedEstimator(RiskEstimator):
    """One that keeps its training rows, where a row of weight 3 stands for three."""

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        rows, sick = self._validated(X, y)
        weights = np.ones(len(rows)) if sample_weight is None else _checked_weights(sample_weight, len(rows))
        if not (weights[sick].any() and weights[~sick].any()):
            raise ValueError("Every weight of one class is zero.")
        self._fit_weighted(rows[weights > 0], sick[weights > 0], weights[weights > 0])
        return self

    def _fit_weighted(self, X: Values, sick: Sick, weights: Values) -> None:
        raise NotImplementedError


def _checked_weights(sample_weight: ArrayLike, rows: int) -> Values:
    weights: Values = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, and there are {rows} rows.")
    check_non_negative(weights, "sample_weight")
    return weights


def column_means(X: Values, weights: Values | None = None) -> Values:
    """Of the values that are there; 0 for a column with none."""
    counts = np.where(np.isnan(X), 0, 1 if weights is None else weights[:, None])
    means: Values = np.nansum(X * counts, axis=0) / np.maximum(counts.sum(axis=0), 1e-300)
    return means


def filled(X: Values, means: Values) -> Values:
    return np.where(np.isnan(X), means, X)


def whitening(X: Values, weights: Values, ridge: float = 1e-9) -> Values:
    """The matrix after which rows have unit covariance. Distances are then Mahalanobis distances."""
    covariance = np.atleast_2d(np.cov(X, rowvar=False, aweights=weights, ddof=0))
    spread = np.sqrt(np.diag(covariance))
    spread[spread < 1e-12] = 1
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    matrix: Values = axes / np.sqrt(np.maximum(variances, ridge)) / spread[:, None]
    return matrix


def log_odds(risk: Values) -> Values:
    """Kept finite, where an estimator is certain."""
    odds: Values = logit(np.minimum(np.maximum(risk, 1e-6), 1 - 1e-6))
    return odds


def in_blocks(compute: Callable[[Values], Values], X: Values, width: int) -> Values:
    """For work that needs `width` numbers a row: few enough rows at a time to stay in the processor's cache."""
    step = max(1, 2**17 // width)
    if len(X) <= step:
        return compute(X)
    return np.concatenate([compute(X[start : start + step]) for start in range(0, len(X), step)])
