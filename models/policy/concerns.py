"""What, beyond the tier, bears on an alert: signs of worsening, and signs that the team has acted."""

from collections import defaultdict

import numpy as np

from models.assessment import HIGH
from models.chart.measures import HOUR, INDEX, Values
from models.chart.snapshot import Snapshot, once
from models.features.bedside import vasoactive_drugs
from models.policy.tiers import Verdict

TREATMENT_WITHIN_HOURS = 24


def concerns(now: Snapshot, verdict: Verdict) -> dict[int, set[str]]:
    """For each row that has any: its red flags, vasoactive drugs and failing organs."""
    cohort = verdict.cohort
    present = {m.name: tiers == HIGH for m, tiers in zip(cohort.models, verdict.model_tiers, strict=True) if m.red_flag}
    present |= {f"failing {organ}": failing for organ, failing in cohort.failing_organs(now).items()}
    names, found = list(present), defaultdict(set)
    for concern, row in np.argwhere(list(present.values())).tolist():
        found[row].add(names[concern])
    for row, drugs in vasoactive_drugs(now).items():
        found[row] |= drugs
    return found


@once
def treated_at(now: Snapshot) -> Values:
    """When a blood culture and a new antibiotic, within a day of each other, were both in hand."""
    culture, antibiotic = now.hours_old[INDEX["blood_culture"]], now.hours_old[INDEX["antibiotic_start"]]
    together = np.abs(culture - antibiotic) <= TREATMENT_WITHIN_HOURS
    return np.where(together, np.rint(now.at - np.minimum(culture, antibiotic) * HOUR), np.nan)
