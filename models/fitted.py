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
from models.estimators.committee import Ballot
from models.estimators.tree import EntropyTree
from models.features.feature_set import when_normal
from models.opinion import Opinion, Reasons
from models.pack import Pack

MOST_SUSPECTS = 8
LEAST_LOG_ODDS = 0.02


class Sitting(NamedTuple):
    inputs: Values
    ballot: Ballot
    risk: Values
    """For every row that the pack covers, even one too empty for the pack to speak."""
    member_risks: Values
    speaks: Values
    """1, or NaN."""


class Fitted:
    def __init__(self, pack: Pack) -> None:
        self.pack, self.committee = pack, pack.committee
        self.sit = once(self._sit)
        columns = pack.manifest.columns
        self._columns = pack.features.at(*columns)
        about = [column.partition(":")[0] for column in columns]
        self._measures = [MEASURES[name] for name in dict.fromkeys(about) if name in MEASURES]
        normal = np.array([when_normal(column) for column in columns])
        self._normal = np.array([np.where(np.array(about) == m.name, normal, np.nan) for m in self._measures])

    def judge(self, now: Snapshot) -> Opinion:
        sitting = self.sit(now)

        def reasons(row: int) -> Reasons:
            leader = self.committee.leader(sitting.ballot.votes[:, row]) if len(self.committee.names_) > 1 else None
            sub_model = self._sub_model(sitting, next(iter(sitting.ballot.sub_risks), ""), row)
            return Reasons(partial(self._drivers, now, row), leader=leader, sub_model=sub_model)

        return Opinion(sitting.risk * sitting.speaks, reasons)

    def members(self) -> dict[str, Callable[[Snapshot], Opinion]]:
        names = self.committee.names_ if self.pack.manifest.members_shown else []
        return {name: partial(self._member, number) for number, name in enumerate(names)}

    def _sit(self, now: Snapshot) -> Sitting:
        inputs = np.ascontiguousarray(self.pack.features.compute(now).take(self._columns, 0).T)
        ballot = self.committee.ballot(inputs)
        intercept, slope = self.pack.manifest.calibration
        odds = np.vstack([self.committee.decision(ballot.votes), self.committee.own_odds(ballot.votes)])
        risks = np.where(self.pack.features.covers(now), expit(intercept + slope * odds), np.nan)
        return Sitting(inputs, ballot, risks[0], risks[1:], np.where(self.pack.features.enough(now), 1, np.nan))

    def _member(self, number: int, now: Snapshot) -> Opinion:
        sitting, estimator = self.sit(now), self.committee.estimators_[number]

        def reasons(row: int) -> Reasons:
            if not isinstance(estimator, EntropyTree):
                return Reasons(sub_model=self._sub_model(sitting, self.committee.names_[number], row))
            columns = self.committee.columns_[number]
            asked = columns[estimator.path(sitting.inputs[row, columns])].tolist()
            return Reasons(met=[in_words(self.pack.manifest.columns[i], sitting.inputs[row, i]) for i in asked])

        return Opinion(sitting.member_risks[number] * sitting.speaks, reasons)

    def _sub_model(self, sitting: Sitting, member: str, row: int) -> str | None:
        if member not in sitting.ballot.sub_risks:
            return None
        names = self.committee.estimators_[self.committee.names_.index(member)].names_
        return str(names[np.fmax(sitting.ballot.sub_risks[member][:, row], -1).argmax()])

    def _drivers(self, now: Snapshot, row: int) -> list[tuple[str]]:
        """Sets each abnormal measure to normal in turn, and asks the weightiest member how far the risk falls."""
        values = now.value[:, row].tolist()
        oddness = {number: measure.oddness(values[measure.index]) for number, measure in enumerate(self._measures)}
        suspects = sorted((n for n in oddness if oddness[n] > 0), key=lambda n: -oddness[n])[:MOST_SUSPECTS]
        if not suspects:
            return []
        sitting, member = self.sit(now), int(self.committee.head_[1:].argmax())
        inputs, normal = sitting.inputs[row], self._normal[suspects]
        healthier = np.where(np.isnan(normal + inputs), inputs, normal).take(self.committee.columns_[member], 1)
        falls = sitting.ballot.votes[member, row] - log_odds(self.committee.estimators_[member].risk(healthier))
        return [(self._measures[suspects[i]].name,) for i in (-falls).argsort() if falls[i] > LEAST_LOG_ODDS]
