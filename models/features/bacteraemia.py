"""The blood count, CRP and chemistry from which the chance of a positive blood culture is judged."""

from collections.abc import Iterator

import numpy as np

from models.chart.snapshot import Snapshot
from models.features.feature_set import Column, FeatureSet, adult_age, for_each
from models.opinion import Rows

HOURS = 24
TESTS = (
    "wbc", "neutrophils", "lymphocytes", "monocytes", "eosinophils", "neutrophils_percent", "lymphocytes_percent",
    "monocytes_percent", "eosinophils_percent", "basophils", "platelets", "haemoglobin", "haematocrit", "rdw", "mcv",
    "crp", "glucose", "creatinine", "bun", "bilirubin", "sodium", "potassium", "magnesium", "phosphate", "calcium",
    "alp", "ast", "alt", "albumin", "aptt", "fibrinogen",
)  # fmt: skip
_LEAST_COUNT = 0.05  # ×10⁹/L; added to each count, so that a count of zero still has a logarithm


def _columns(snapshot: Snapshot) -> Iterator[Column]:
    yield from for_each(TESTS, "log", np.log1p(snapshot.within(TESTS, HOURS)))
    neutrophils, lymphocytes = snapshot.within(("neutrophils", "lymphocytes"), HOURS) + _LEAST_COUNT
    yield "neutrophils_to_lymphocytes", np.log(neutrophils / lymphocytes)
    yield "age", adult_age(snapshot)
    yield "male", snapshot.male


def _enough(snapshot: Snapshot) -> Rows:
    white_count, differential, crp = snapshot.has(("wbc", "neutrophils", "crp"), HOURS)
    enough: Rows = white_count & (differential | crp)
    return enough


BACTERAEMIA = FeatureSet(_columns, enough=_enough)
