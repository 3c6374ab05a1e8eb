"""What, beyond the tier, bears on an alert: signs of worsening, and signs that the team has acted."""

from collections import defaultdict

import numpy as np

from models.assessment import HIGH
from models.chart.measures import HOUR, INDEX, Values
from models.chart.snapshot import Snapshot, once
from models.features.bedside import vasoactive_drugs
from models.policy.tiers import Verdict

TREATMENT_WITHIN_HOURS = 24  # this product's own


def concerns(snapshot: Snapshot, verdict: Verdict) -> dict[int, set[str]]:
    """For each row that has any: its red flags that give `high`, its failing organs and its vasoactive drugs."""
    rows_with = {}
    for model, tiers in zip(verdict.cohort.models, verdict.model_tiers, strict=True):
        if model.red_flag:
            rows_with[model.name] = tiers == HIGH
    for organ, failing in verdict.cohort.failing_organs(snapshot).items():
        rows_with[f"failing {organ}"] = failing

    found = defaultdict(set)
    for concern, rows in rows_with.items():
        for row in rows.nonzero()[0].tolist():
            found[row].add(concern)
    for row, drugs in vasoactive_drugs(snapshot).items():
        found[row] |= drugs
    return found


@once
def treated_at(snapshot: Snapshot) -> Values:
    """The time of the later of a blood culture and a new antibiotic, if they were within a day of each other."""
    hours_since_culture = snapshot.hours_old[INDEX["blood_culture"]]
    hours_since_antibiotic = snapshot.hours_old[INDEX["antibiotic_start"]]
    together = np.abs(hours_since_culture - hours_since_antibiotic) <= TREATMENT_WITHIN_HOURS
    hours_since_later = np.minimum(hours_since_culture, hours_since_antibiotic)
    return np.where(together, np.rint(snapshot.at - hours_since_later * HOUR), np.nan)
