"""The ages that a cohort takes in."""

from functools import reduce
from typing import Annotated

import msgspec
import numpy as np

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.features.birth import postmenstrual_weeks
from models.opinion import Rows, known_or

Age = Annotated[float, msgspec.Meta(gt=0, le=1000)]

# This product's own: with no gestation on record, a very low birth weight is taken for a birth at 28 weeks.
VERY_LOW_BIRTH_WEIGHT_KG, ASSUMED_GESTATION_WEEKS = 1.5, 28


class Ages(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """It is enough to be under one of the upper limits."""

    from_years: Age | None = None
    under_days: Age | None = None
    under_postmenstrual_weeks: Age | None = None
    under_years: Age | None = None

    def __post_init__(self) -> None:
        if not any(msgspec.structs.astuple(self)):
            raise ValueError("give at least one age")

    def include(self, snapshot: Snapshot) -> Rows:
        under = []
        if self.under_days:
            under.append(snapshot.age_days < self.under_days)
        if self.under_postmenstrual_weeks:
            under.append(_likely_postmenstrual_weeks(snapshot) < self.under_postmenstrual_weeks)
        if self.under_years:
            under.append(snapshot.age_years < self.under_years)
        included: Rows = reduce(np.logical_or, under) if under else np.ones(len(snapshot), bool)
        if self.from_years:
            included = included & (snapshot.age_years >= self.from_years)
        return included

    def in_words(self) -> str:
        upper = {
            "days": self.under_days,
            "postmenstrual weeks": self.under_postmenstrual_weeks,
            "years": self.under_years,
        }
        under = " or ".join(f"under {age:g} {unit}" for unit, age in upper.items() if age)
        start = f"from {self.from_years:g} years" if self.from_years else ""
        return ", ".join(words for words in (start, under) if words)


def _likely_postmenstrual_weeks(snapshot: Snapshot) -> Values:
    very_small = snapshot["birth_weight"] < VERY_LOW_BIRTH_WEIGHT_KG
    assumed = np.where(very_small, ASSUMED_GESTATION_WEEKS + snapshot.age_days / 7, np.nan)
    return known_or(postmenstrual_weeks(snapshot), assumed)
