"""What can stand on a chart: one row of `measures.csv` for each measure.

`lowest` and `highest` bound what a living patient of any age can show; infants and adults have narrower bounds for
some. The normal range is an adult's, and only picks the findings that a card shows. A value counts as current for
`shelf_hours`.
"""

import csv
from importlib.resources import files
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]
"""Numbers in which NaN means unknown."""

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = 365.2425 * DAY
LOOK_BACK_HOURS = 96
"""How long a reading stays in view, unless its shelf life is longer: a whole day, three days ago."""


class Measure(msgspec.Struct, frozen=True):
    index: int
    name: str
    label: str
    kind: Literal["vital", "bedside", "lab", "finding", "drug", "monitor", "birth"]
    decimals: int
    lowest: float
    highest: float
    shelf_hours: float
    unit: str = ""
    """UCUM. A measure with no unit is a yes (1) or a no (0)."""
    normal_low: float = float("nan")
    normal_high: float = float("nan")
    infant_highest: float | None = None
    adult_lowest: float | None = None
    adult_highest: float | None = None

    def oddness(self, value: float) -> float:
        """How many widths of the normal range a value lies outside it. NaN without a range or a value."""
        width = self.normal_high - self.normal_low
        beyond = max(self.normal_low - value, value - self.normal_high)
        return beyond if width == 0 else beyond / width


def quotient(dividend: ArrayLike, divisor: ArrayLike) -> Values:
    """Unknown where the divisor is zero."""
    result: Values = np.divide(dividend, np.where(np.equal(divisor, 0), np.nan, divisor))
    return result


def shipped_rows(package: str, name: str) -> list[dict[str, str]]:
    """The rows of a CSV file that ships in `package`, without their empty cells."""
    lines = (files(package) / name).read_text("utf-8").splitlines()
    return [{column: cell for column, cell in row.items() if cell} for row in csv.DictReader(lines)]


BY_INDEX = [
    msgspec.convert({"index": index, **row}, Measure, strict=False)
    for index, row in enumerate(shipped_rows("models.chart", "measures.csv"))
]
MEASURES = {measure.name: measure for measure in BY_INDEX}
INDEX = {measure.name: measure.index for measure in BY_INDEX}

# Plausible values, as [lowest or highest, measure].
ANY_AGE = np.array([(m.lowest, m.highest) for m in BY_INDEX]).T
IN_INFANTS = np.array([(m.lowest, m.infant_highest or m.highest) for m in BY_INDEX]).T
IN_ADULTS = np.array([(m.adult_lowest or m.lowest, m.adult_highest or m.highest) for m in BY_INDEX]).T
ROUNDING = np.array([10.0**measure.decimals for measure in BY_INDEX])
SHELF_HOURS = np.array([measure.shelf_hours for measure in BY_INDEX])
MID_NORMAL = np.nan_to_num([(measure.normal_low + measure.normal_high) / 2 for measure in BY_INDEX], nan=0)
