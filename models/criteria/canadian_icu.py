"""The yes-or-no criteria in table 1 of Gwadry-Sridhar et al., HEALTHINF 2009, 90-96, from twelve Canadian ICUs.

The paper's paths and odds ratios ask about them, and so does the tree in the adult committee.
"""

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.criteria.sirs import sirs_signs
from models.features.bedside import on_vasoactive, on_ventilator, platelets_failing, urine_ml_per_kg_hour
from models.opinion import above, all_of, below, either, opposite

LACTATE_UPPER_NORMAL = 2.0  # mmol/L; the paper leaves it to the laboratory

BEDSIDE = {
    "fast_heart": ("heart rate over 90", "heart rate not over 90"),
    "hypotension": ("low blood pressure", "blood pressure not low"),
    "abnormal_temperature": ("temperature outside 36–38", "temperature within 36–38"),
    "abnormal_white_count": ("abnormal white count", "white count within 4–12"),
    "fast_breathing": ("fast or assisted breathing", "breathing not fast"),
    "hypoxia": ("P/F under 250", "P/F not under 250"),
    "oliguria": ("low urine output", "urine output not low"),
    "acidosis": ("acidosis", "no acidosis"),
    "low_platelets": ("platelets low or halved", "platelets not low"),
}
"""The criteria that are known at the bedside, with the words for a yes and for a no."""

# The other criteria are measures of the same names.
_CULTURES = (
    "blood_culture_growth",
    "abdominal_culture_growth",
    "lung_culture_growth",
    "urine_culture_growth",
    "other_culture_growth",
)
_ORGANISMS = ("anaerobic_growth", "gram_negative_growth", "gram_positive_growth", "yeast_growth")
_DIAGNOSES = (
    "abdominal_infection",
    "blood_infection",
    "lung_infection",
    "other_infection",
    "urinary_infection",
    "purulent_infiltrate",
)


@once
def criteria(snapshot: Snapshot) -> dict[str, Values]:
    sirs = sirs_signs(snapshot)
    lactic_acidosis = all_of(above(snapshot["lactate"], 1.5 * LACTATE_UPPER_NORMAL), below(snapshot["base_excess"], -5))
    any_growth = either(*(snapshot[culture] for culture in _CULTURES))
    return {
        "fast_heart": sirs.heart_rate.points,
        "hypotension": either(
            below(snapshot["systolic_bp"], 90), below(snapshot["mean_bp"], 70), on_vasoactive(snapshot)
        ),
        "abnormal_temperature": sirs.temperature.points,
        "abnormal_white_count": sirs.white_count.points,
        "fast_breathing": either(
            above(snapshot["respiratory_rate"], 19), below(snapshot["paco2"], 32), on_ventilator(snapshot)
        ),
        "hypoxia": below(snapshot["pf_ratio"], 250),
        "oliguria": below(urine_ml_per_kg_hour(snapshot), 0.5),
        "acidosis": either(below(snapshot["ph"], 7.3), lactic_acidosis),
        "low_platelets": platelets_failing(snapshot),
        "no_growth": opposite(any_growth),
        **{measure: snapshot[measure] for measure in (*_CULTURES, *_ORGANISMS, *_DIAGNOSES)},
    }


@once
def bedside_criteria(snapshot: Snapshot) -> Values:
    """As [criterion, row], in the order of `BEDSIDE`."""
    answers = criteria(snapshot)
    return np.array([answers[criterion] for criterion in BEDSIDE])


def in_words(criterion: str, answer: float) -> str:
    plain = criterion.replace("_", " ")
    yes, no = BEDSIDE.get(criterion, (plain, f"no {plain}"))
    if answer == 1:
        return yes
    if answer == 0:
        return no
    return f"{yes}: not known"
