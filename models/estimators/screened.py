"""The seven classifiers of the Mbarara study, and an estimator that keeps the best of them."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from models.chart.measures import Values
from models.estimators.base import PatientNumbers, RiskEstimator, Sick
from models.estimators.committee import patient_folds

MOST_WELL_ROWS = 1500
"""A support vector machine's time grows with the square of its rows."""


def classifiers() -> dict[str, Any]:
    return {
        "svm_linear": SVC(kernel="linear", C=0.1),
        "svm_radial": SVC(),
        "svm_polynomial": SVC(kernel="poly", coef0=1),
        "logistic": LogisticRegression(max_iter=1000),
        "nearest_neighbours": KNeighborsClassifier(algorithm="brute"),
        "naive_bayes": GaussianNB(var_smoothing=1e-3),
        "tree": DecisionTreeClassifier(random_state=0),
    }


def fit_with_smote(classifier: Any, X: Values, sick: Sick) -> Pipeline:
    """Imputes, scales and oversamples within these rows alone, so no made-up row is ever a held-out one's twin."""
    from imblearn.over_sampling import SMOTE  # of the training extra; a fitted pipeline does not need it

    preparation = Pipeline([("impute", SimpleImputer(keep_empty_features=True)), ("scale", StandardScaler())])
    rows, rarer = preparation.fit_transform(X), min(sick.sum(), (~sick).sum())
    if rarer > 1:
        rows, sick = SMOTE(k_neighbors=min(5, rarer - 1), random_state=0).fit_resample(rows, sick)
    return Pipeline([*preparation.steps, ("classify", classifier.fit(rows, sick))])


def score_of(pipeline: Pipeline, X: Values) -> Values:
    """From 0 to 1, and above one half where it says sick. After oversampling this is no probability."""
    has_margin = hasattr(pipeline, "decision_function")
    return np.asarray(expit(pipeline.decision_function(X)) if has_margin else pipeline.predict_proba(X)[:, 1])


class BestClassifier(RiskEstimator):
    """The one with the largest ROC area over folds of patients. Some of the seven keep their training rows."""

    def __init__(self, folds: int = 3) -> None:
        self.folds = folds

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        kept = sick | (np.random.default_rng(0).random(len(X)) < MOST_WELL_ROWS / (~sick).sum())
        X, sick, patients = X[kept], sick[kept], patients[kept]
        scores = {name: np.empty(len(X)) for name in classifiers()}
        for held_out in patient_folds(sick, patients, self.folds, seed=0):
            for name, classifier in classifiers().items():
                scores[name][held_out] = score_of(
                    fit_with_smote(classifier, X[~held_out], sick[~held_out]), X[held_out]
                )
        self.best_ = max(scores, key=lambda name: roc_auc_score(sick, scores[name]))
        self.pipeline_ = fit_with_smote(classifiers()[self.best_], X, sick)

    def risk(self, X: Values) -> Values:
        return score_of(self.pipeline_, X)
