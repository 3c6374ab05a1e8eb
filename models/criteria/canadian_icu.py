"""The criteria, four published tree paths and odds ratios of Gwadry-Sridhar et al., HEALTHINF 2009, 90-96."""

import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot, once
from models.criteria.sirs import sirs_signs
from models.features.bedside import on_vasoactive, on_ventilator, platelets_failing, urine_ml_per_kg_hour
from models.opinion import Opinion, Reasons, above, all_of, below, either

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

# Tables 3 to 6. The answer on acidosis in path 1 is lost from the text, so either passes.
PATHS = {
    1: {"low_platelets": 1, "oliguria": 0, "hypotension": 0, "hypoxia": 0, "abnormal_white_count": 1,
        "abnormal_temperature": 1, "fast_heart": 0},
    3: {"abnormal_temperature": 1, "purulent_infiltrate": 1, "no_growth": 1, "lung_infection": 0, "hypoxia": 1,
        "hypotension": 0, "fast_heart": 1},
    4: {"abnormal_temperature": 0, "abnormal_white_count": 1, "lung_infection": 1, "hypoxia": 1, "hypotension": 0,
        "fast_heart": 1},
    9: {"fast_breathing": 1, "abnormal_white_count": 1, "lung_infection": 1, "no_growth": 1, "hypotension": 1,
        "fast_heart": 1},
}  # fmt: skip

# Table 1. What is not a bedside criterion is a measure of that name.
ODDS_RATIOS = {
    "fast_heart": 16.933, "hypotension": 9.963, "abnormal_temperature": 8.246, "abnormal_white_count": 6.281,
    "fast_breathing": 8.866, "hypoxia": 12.305, "oliguria": 3.166, "acidosis": 1.242, "low_platelets": 5.665,
    "no_growth": 0.103,
    "blood_culture_growth": 2.311, "abdominal_culture_growth": 1.872, "lung_culture_growth": 0.932,
    "urine_culture_growth": 1.450, "other_culture_growth": 0.869,
    "anaerobic_growth": 0.317, "gram_negative_growth": 0.679, "gram_positive_growth": 0.533, "yeast_growth": 0.492,
    "abdominal_infection": 15.027, "blood_infection": 3.574, "lung_infection": 10.360, "other_infection": 8.492,
    "urinary_infection": 7.280, "purulent_infiltrate": 2.756,
}  # fmt: skip
_ORDER = list(ODDS_RATIOS)
_CHARTED, _CULTURES = _ORDER[10:], slice(0, 5)
_LOG_RATIOS = np.log(list(ODDS_RATIOS.values()))
_ANSWERS = np.array([[path.get(name, np.nan) for name in _ORDER] for path in PATHS.values()])


@once
def bedside_criteria(now: Snapshot) -> Values:
    """As [criterion, row], in the order of `BEDSIDE`."""
    temperature, white_count, heart_rate, _ = sirs_signs(now)
    lactic = all_of(above(now["lactate"], 1.5 * LACTATE_UPPER_NORMAL), below(now["base_excess"], -5))
    return np.array([
        heart_rate.points,
        either(below(now["systolic_bp"], 90), below(now["mean_bp"], 70), on_vasoactive(now)),
        temperature.points,
        white_count.points,
        either(above(now["respiratory_rate"], 19), below(now["paco2"], 32), on_ventilator(now)),
        below(now["pf_ratio"], 250),
        below(urine_ml_per_kg_hour(now), 0.5),
        either(below(now["ph"], 7.3), lactic),
        platelets_failing(now),
    ])  # fmt: skip


@once
def _criteria(now: Snapshot) -> Values:
    charted = now.current(_CHARTED)
    no_growth = 1 - np.fmax.reduce(charted[_CULTURES], keepdims=True)
    return np.concatenate([bedside_criteria(now), no_growth, charted])


def published_path(now: Snapshot) -> Opinion:
    """The number of a path to sepsis whose every answer is known and matches."""
    matches = ((_criteria(now) == _ANSWERS[:, :, None]) | np.isnan(_ANSWERS)[:, :, None]).all(axis=1)
    number = np.where(matches.any(axis=0), np.array(list(PATHS))[matches.argmax(axis=0)], np.nan)
    return Opinion(number, lambda row: Reasons(met=[in_words(*step) for step in PATHS[int(number[row])].items()]))


def published_odds(now: Snapshot) -> Opinion:
    """The log of the product of the odds ratios met. The paper prints no intercept, so it only ranks patients."""
    answers = _criteria(now)
    return Opinion(np.where(np.isnan(answers).all(axis=0), np.nan, _LOG_RATIOS @ (answers == 1)))


def in_words(criterion: str, answer: float) -> str:
    plain = criterion.replace("_", " ")
    yes, no = BEDSIDE.get(criterion, (plain, f"no {plain}"))
    return yes if answer == 1 else no if answer == 0 else f"{yes}: not known"
