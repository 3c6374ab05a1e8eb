"""What the alert policy would have done: how often it interrupts, and whom it warns in time."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import pandas as pd

from models.assessment import HIGH, INTERMEDIATE, TIERS, UNKNOWN
from models.chart.measures import DAY, HOUR
from models.estimators.base import Sick
from models.policy.episodes import LONGEST_UNSEEN_HOURS, Alert, Signal, answered, step

WARNING_WINDOW_HOURS = 48
"""An alert counts as a warning if it was open at some time this shortly before onset."""


class Burden(NamedTuple):
    alerts_per_100_days: float
    warned: float
    """The share of septic patients."""
    lead_hours: float
    """The median, from the opening of the alert."""


def often_enough(table: pd.DataFrame) -> bool:
    """Whether a replay's moments are close enough together for the policy to see a recovery."""
    return bool(table.groupby("patient_id")["hour"].diff().median() <= LONGEST_UNSEEN_HOURS)


class AlertReplay:
    """Each alert is taken to be accepted at once, so every one that rings is counted as an interruption."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table
        self._stays = [np.asarray(rows) for rows in table.groupby("patient_id", sort=False).indices.values()]
        self._at, self._onset = table["at"].to_numpy(), table["onset"].to_numpy()
        self._concerns = [found or frozenset() for found in table["concerns"]]
        self._lactate, self._treated = (
            table[c].astype(object).where(table[c].notna(), None).tolist() for c in ("lactate", "treated_at")
        )
        steps = np.diff(self._at)[table["patient_id"].to_numpy()[1:] == table["patient_id"].to_numpy()[:-1]]
        self._days = len(table) * float(np.median(steps)) / DAY

    def as_served(self) -> Burden:
        return self.run(self.table["tier"].to_numpy() == "high")

    def at_threshold(self, threshold: float) -> Burden:
        """With the rules as they are, and the fitted model `high` from this probability."""
        by_model = (self.table["probability"] >= threshold) & (self.table["tier"] != "unknown")
        return self.run((by_model | (self.table["rule_tier"] == HIGH)).to_numpy())

    def threshold_for(self, budget: float) -> float | None:
        """The lowest that keeps within this many alerts per 100 patient-days. None if the rules alone exceed it."""
        levels = np.r_[np.nanquantile(self.table["probability"], np.linspace(0.5, 1, 501)), 1]
        within = bisect_left(levels, True, key=lambda level: self.at_threshold(level).alerts_per_100_days <= budget)
        return float(levels[within]) if within < len(levels) else None

    def run(self, high: Sick) -> Burden:
        otherwise = np.where(self.table["tier"] == "unknown", UNKNOWN, INTERMEDIATE)
        tiers, at = np.array(TIERS)[np.where(high, HIGH, otherwise)].tolist(), self._at.tolist()
        alerts, leads, septic = 0, [], 0
        for rows in self._stays:
            onset, alert, lead = self._onset[rows[0]], Alert(), None
            septic += onset > at[rows[0]]
            for row in rows.tolist() if high[rows].any() else ():
                signal = Signal(at[row], tiers[row], True, self._concerns[row], self._lactate[row], self._treated[row])
                alert, _ = step(alert, signal, new_id="")
                if alert.ringing_episode:
                    alerts, alert = alerts + 1, answered(alert, "accepted", signal.at)
                episode = alert.open_episode
                if lead is None and episode and 0 < onset - signal.at <= WARNING_WINDOW_HOURS * HOUR:
                    lead = (onset - episode.opened_at) / HOUR
            leads += [] if lead is None else [lead]
        warned = len(leads) / septic if septic else np.nan
        return Burden(100 * alerts / self._days, warned, float(np.median(leads)) if leads else np.nan)
