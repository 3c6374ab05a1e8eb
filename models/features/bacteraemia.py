"""The blood count, CRP and chemistry from which the chance of a positive blood culture is judged."""

import numpy as np
from numpy.typing import NDArray

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.features.feature_set import FeatureSet

HOURS = 24
TESTS = (
    "wbc", "neutrophils", "lymphocytes", "monocytes", "eosinophils", "neutrophils_percent", "lymphocytes_percent",
    "monocytes_percent", "eosinophils_percent", "basophils", "platelets", "haemoglobin", "haematocrit", "rdw", "mcv",
    "crp", "glucose", "creatinine", "bun", "bilirubin", "sodium", "potassium", "magnesium", "phosphate", "calcium",
    "alp", "ast", "alt", "albumin", "aptt", "fibrinogen",
)  # fmt: skip


def _compute(now: Snapshot) -> Values:
    values = now.within(TESTS, HOURS)
    neutrophils, lymphocytes = values[1:3]
    ratio = np.log((neutrophils + 0.05) / (lymphocytes + 0.05))
    return np.vstack([np.log1p(values), ratio, np.minimum(np.floor(now.age_years), 90), now.male])


def _enough(now: Snapshot) -> NDArray[np.bool_]:
    """A white count, and a differential or a CRP."""
    white_count, *others = ~np.isnan(now.within(("wbc", "neutrophils", "crp"), HOURS))
    enough: NDArray[np.bool_] = white_count & (others[0] | others[1])
    return enough


BACTERAEMIA = FeatureSet(
    (*(f"{test}:log" for test in TESTS), "neutrophils_to_lymphocytes", "age", "male"), _compute, _enough
)
