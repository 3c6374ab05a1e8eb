import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from models.chart.measures import Values
from models.estimators.base import PatientNumbers, RiskEstimator, Sick, column_means, filled


class Logistic(RiskEstimator):
    """Logistic regression on standardised inputs, with the mean for a missing one. `lasso` makes the penalty L1."""

    def __init__(self, C: float = 1, lasso: bool = False) -> None:
        self.C = C
        self.lasso = lasso

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        self.means_ = column_means(X)
        centred = filled(X, self.means_) - self.means_
        spread = np.maximum(centred.std(axis=0), 1e-9)
        # `l1_ratio` alone chooses the penalty from scikit-learn 1.8. Earlier releases ignore it, and fit a ridge.
        penalty = {"l1_ratio": 1, "solver": "liblinear", "random_state": 0} if self.lasso else {}
        fitted = LogisticRegression(C=self.C, max_iter=1000, **penalty).fit(centred / spread, sick)
        self.coef_ = fitted.coef_[0] / spread
        self.intercept_ = float(fitted.intercept_[0] - self.means_ @ self.coef_)

    def risk(self, X: Values) -> Values:
        risk: Values = expit(filled(X, self.means_) @ self.coef_ + self.intercept_)
        return risk
