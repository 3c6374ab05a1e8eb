"""Stacking: members vote, and a logistic head weighs the votes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold

from models.chart.measures import Values
from models.estimators.base import PatientNumbers, RiskEstimator, Sick, log_odds
from models.estimators.sub_models import WorstSubModel

Member = tuple[str, RiskEstimator, Sequence[int] | None]
"""A name, an estimator, and the columns that it sees (None for all)."""


def no_progress() -> None:
    """For a caller with no progress bar to move."""


class Votes(NamedTuple):
    log_odds: Values
    """As [member, row]."""
    sub_risks: dict[str, Values]
    """For each member made of sub-models, their risks as [sub-model, row]."""


class Committee(RiskEstimator):
    """The head is fitted on votes about patients whom the voter had not seen, and gives no member a negative weight.

    With two members this is the bivariable regression that fuses neighbours with logistic regression.
    """

    def __init__(self, members: Sequence[Member], folds: int = 5, random_state: int = 0) -> None:
        self.members = members
        self.folds = folds
        self.random_state = random_state

    def fit_votes(
        self,
        X: Values,
        y: ArrayLike,
        patients: PatientNumbers,
        own_labels: Mapping[str, Sick],
        tick: Callable[[], object],
    ) -> Values:
        """Fits, and returns the out-of-fold votes.

        A member named in `own_labels` learns those instead. `tick` is called after each fold and the last fit.
        """
        return self._stack(*self._validated(X, y), patients, own_labels, tick)

    def _fit(self, X: Values, sick: Sick, patients: PatientNumbers) -> None:
        self._stack(X, sick, patients, {}, no_progress)

    def _stack(
        self,
        X: Values,
        sick: Sick,
        patients: PatientNumbers,
        own_labels: Mapping[str, Sick],
        tick: Callable[[], object],
    ) -> Values:
        self.names_ = [name for name, *_ in self.members]
        self.columns_ = [np.arange(X.shape[1]) if seen is None else np.array(seen) for *_, seen in self.members]
        labels = np.array([own_labels.get(name, sick) for name in self.names_])
        votes = np.empty((len(self.members), len(X)))
        for held_out in patient_folds(sick, patients, self.folds, self.random_state):
            self._fit_members(X[~held_out], labels[:, ~held_out], patients[~held_out])
            votes[:, held_out] = self.vote(X[held_out]).log_odds
            tick()
        self._fit_members(X, labels, patients)
        tick()
        self.head_ = _fit_head(votes, sick)
        self.scales_ = np.array([_fit_head(own[None], sick) for own in votes])
        self.percentiles_ = np.quantile(votes[:, ~sick], np.linspace(0, 1, 1001), axis=1).T.copy()
        return votes

    @property
    def weights(self) -> Values:
        """Of the members. `head_` holds the intercept and then these."""
        weights: Values = self.head_[1:]
        return weights

    def sub_model_names(self, member: str) -> list[str]:
        return list(self.estimators_[self.names_.index(member)].names_)

    def vote(self, X: Values) -> Votes:
        risks, sub_risks = [], {}
        for name, estimator, columns in zip(self.names_, self.estimators_, self.columns_, strict=True):
            if isinstance(estimator, WorstSubModel):
                sub_risks[name] = estimator.risks(X.take(columns, 1))
                risks.append(np.fmax.reduce(sub_risks[name]))
            else:
                risks.append(estimator.risk(X.take(columns, 1)))
        return Votes(log_odds(np.array(risks)), sub_risks)

    def decision(self, votes: Values) -> Values:
        """The committee's log-odds."""
        odds: Values = self.head_[0] + self.weights @ votes
        return odds

    def own_odds(self, votes: Values) -> Values:
        """Each member's vote, calibrated alone."""
        intercepts, slopes = self.scales_[:, :1], self.scales_[:, 1:]
        odds: Values = intercepts + slopes * votes
        return odds

    def leader(self, votes: Values) -> str:
        """The member that ranks this one row highest among the well rows of its training."""
        ranks = (self.percentiles_ < votes[:, None]).sum(axis=1)
        return str(self.names_[ranks.argmax()])

    def risk(self, X: Values) -> Values:
        risk: Values = expit(self.decision(self.vote(X).log_odds))
        return risk

    def _fit_members(self, X: Values, labels: Sick, patients: PatientNumbers) -> None:
        self.estimators_ = [
            clone(estimator).fit(X.take(columns, 1), sick, patients)
            for (_, estimator, _), columns, sick in zip(self.members, self.columns_, labels, strict=True)
        ]


def patient_folds(sick: Sick, patients: PatientNumbers, folds: int, seed: int) -> list[Sick]:
    """For each fold, the rows held out: whole patients, with the ever-sick spread evenly."""
    _, patient = np.unique(patients, return_inverse=True)
    ever_sick = np.bincount(patient, sick) > 0
    splits = StratifiedKFold(folds, shuffle=True, random_state=seed).split(ever_sick, ever_sick)
    return [np.isin(patient, held_out) for _, held_out in splits]


def _fit_head(votes: Values, sick: Sick) -> Values:
    """The intercept and weights of a logistic regression, with a slight ridge and no weight below zero."""
    centre = votes.mean(axis=1)
    inputs, sign = np.vstack([np.ones(len(sick)), votes - centre[:, None]]), np.where(sick, 1.0, -1.0)
    ridge = np.r_[0, np.ones(len(votes))]

    def loss(head: Values) -> tuple[float, Values]:
        margin = sign * (head @ inputs)
        return ridge @ head**2 / 2 - log_expit(margin).sum(), ridge * head - inputs @ (sign * expit(-margin))

    any_intercept, no_negative_weight = [(None, None)], [(0, None)] * len(votes)
    head: Values = minimize(loss, np.zeros(len(inputs)), jac=True, bounds=any_intercept + no_negative_weight).x
    head[0] -= head[1:] @ centre
    return head
