from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import lightgbm
import numpy as np
from scipy.special import expit
from sklearn.base import clone

from models.chart.measures import Values
from models.estimators.base import PatientNumbers, RiskEstimator, Sick
from models.estimators.logistic import Logistic

_ROWS_WORTH_THREADS = 2000


class Boosting(RiskEstimator):
    """The mean log-odds of one LightGBM model for each set of parameters in `bags`."""

    def __init__(self, bags: Sequence[Mapping[str, Any]] | None = None, random_state: int = 0) -> None:
        self.bags = bags
        self.random_state = random_state

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        self.models_ = []
        for number, bag in enumerate(self.bags or [{}]):
            fixed = {"objective": "binary", "seed": self.random_state + number, "deterministic": True, "verbose": -1}
            booster = lightgbm.train({**fixed, "force_col_wise": True, **bag}, lightgbm.Dataset(X, sick))
            self.models_.append(booster.model_to_string())

    def risk(self, X: Values) -> Values:
        threads = 1 if len(X) < _ROWS_WORTH_THREADS else 0
        total = sum(np.asarray(_booster(text).predict(X, raw_score=True, num_threads=threads)) for text in self.models_)
        risk: Values = expit(total / len(self.models_))
        return risk


class LassoThenBoosting(RiskEstimator):
    """Boosting on the inputs that a Lasso regression keeps: the second model of the bloodstream-infection paper."""

    def __init__(self, boosting: Boosting, C: float = 0.1) -> None:
        self.boosting = boosting
        self.C = C

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        kept = np.flatnonzero(Logistic(self.C, lasso=True).fit(X, sick).coef_)
        self.kept_ = kept if len(kept) else np.arange(X.shape[1])
        self.boosting_ = clone(self.boosting).fit(X[:, self.kept_], sick)

    def risk(self, X: Values) -> Values:
        risk: Values = self.boosting_.risk(X[:, self.kept_])
        return risk


@lru_cache(32)
def _booster(text: str) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=text)
