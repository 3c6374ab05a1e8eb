"""A pack's opinion of a snapshot: its risk, its members' risks, and the findings that raise it most."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from models.chart.measures import MEASURES, Values
from models.chart.snapshot import Snapshot, once
from models.criteria.canadian_icu import in_words
from models.estimators.base import log_odds
from models.estimators.committee import Votes
from models.estimators.tree import EntropyTree
from models.features.feature_set import when_normal
from models.opinion import Opinion, Reasons, Rows
from models.pack import Pack

MOST_FINDINGS_TRIED = 8
LEAST_LOG_ODDS = 0.02
"""A finding that raises the risk by less is not worth naming."""


class Prediction(NamedTuple):
    inputs: Values
    """As [row, column]."""
    votes: Votes
    risk: Values
    """For every row that the pack covers, even one too empty for the pack to speak."""
    member_risks: Values
    """As [member, row]."""
    enough_inputs: Rows


class Fitted:
    def __init__(self, pack: Pack) -> None:
        self.pack, self.committee = pack, pack.committee
        self.predict = once(self._predict)
        columns = pack.manifest.columns
        self._columns = pack.features.at(*columns)

        subjects = [column.partition(":")[0] for column in columns]
        self._measures = [MEASURES[name] for name in dict.fromkeys(subjects) if name in MEASURES]
        # As [measure, column]: what the column would hold if that measure were normal. NaN if it would not change.
        self._when_normal = np.full((len(self._measures), len(columns)), np.nan)
        for place, (column, subject) in enumerate(zip(columns, subjects, strict=True)):
            if subject in MEASURES:
                self._when_normal[self._measures.index(MEASURES[subject]), place] = when_normal(column)

    def judge(self, snapshot: Snapshot) -> Opinion:
        prediction = self.predict(snapshot)
        votes = prediction.votes

        def reasons(row: int) -> Reasons:
            leader = self.committee.leader(votes.log_odds[:, row]) if len(self.committee.names_) > 1 else None
            first_with_sub_models = next(iter(votes.sub_risks), "")
            sub_model = self._worst_sub_model(votes, first_with_sub_models, row)
            return Reasons(partial(self._drivers, snapshot, row), leader=leader, sub_model=sub_model)

        return Opinion(np.where(prediction.enough_inputs, prediction.risk, np.nan), reasons)

    def members(self) -> dict[str, Callable[[Snapshot], Opinion]]:
        names = self.committee.names_ if self.pack.manifest.members_shown else []
        return {name: partial(self._member, number) for number, name in enumerate(names)}

    def _predict(self, snapshot: Snapshot) -> Prediction:
        features, committee = self.pack.features, self.committee
        inputs = np.ascontiguousarray(features.compute(snapshot).take(self._columns, axis=0).T)
        votes, covered = committee.vote(inputs), features.covers(snapshot)
        intercept, slope = self.pack.manifest.calibration

        def risk(odds: Values) -> Values:
            return np.where(covered, expit(intercept + slope * odds), np.nan)

        together, alone = committee.decision(votes.log_odds), committee.own_odds(votes.log_odds)
        return Prediction(inputs, votes, risk(together), risk(alone), features.enough(snapshot))

    def _member(self, number: int, snapshot: Snapshot) -> Opinion:
        prediction, estimator = self.predict(snapshot), self.committee.estimators_[number]

        def reasons(row: int) -> Reasons:
            if not isinstance(estimator, EntropyTree):
                return Reasons(sub_model=self._worst_sub_model(prediction.votes, self.committee.names_[number], row))
            inputs, columns = prediction.inputs[row], self.committee.columns_[number]
            asked = columns[estimator.path(inputs[columns])].tolist()
            return Reasons(met=[in_words(self.pack.manifest.columns[column], inputs[column]) for column in asked])

        return Opinion(np.where(prediction.enough_inputs, prediction.member_risks[number], np.nan), reasons)

    def _worst_sub_model(self, votes: Votes, member: str, row: int) -> str | None:
        if member not in votes.sub_risks:
            return None
        risks = votes.sub_risks[member][:, row]
        return self.committee.sub_model_names(member)[np.where(np.isnan(risks), -np.inf, risks).argmax()]

    def _drivers(self, snapshot: Snapshot, row: int) -> list[tuple[str]]:
        """Sets each abnormal measure to normal in turn, and asks the weightiest member how far the risk falls."""
        values = snapshot.value[:, row].tolist()
        oddness = [measure.oddness(values[measure.index]) for measure in self._measures]
        abnormal = [number for number, how_odd in enumerate(oddness) if how_odd > 0]
        tried = sorted(abnormal, key=lambda number: -oddness[number])[:MOST_FINDINGS_TRIED]
        if not tried:
            return []

        prediction, member = self.predict(snapshot), int(self.committee.weights.argmax())
        inputs, normal = prediction.inputs[row], self._when_normal[tried]
        unchanged = np.isnan(normal) | np.isnan(inputs)
        healthier = np.where(unchanged, inputs, normal).take(self.committee.columns_[member], axis=1)
        falls = prediction.votes.log_odds[member, row] - log_odds(self.committee.estimators_[member].risk(healthier))
        return [(self._measures[tried[i]].name,) for i in (-falls).argsort() if falls[i] > LEAST_LOG_ODDS]
