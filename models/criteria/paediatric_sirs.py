"""SIRS in children (Goldstein et al., Pediatr Crit Care Med 2005;6:2).

The limits are second-hand, from the table in PMC4395852. That for band forms has not been checked against a source.
"""

from typing import NamedTuple

from models.chart.snapshot import Snapshot, once
from models.criteria.rule import Rule
from models.opinion import ByAge, Opinion, Rows, Sign, above, count, deciding, either, outside, tally

_NONE = 0  # no lower limit
_LIMITS = ByAge(
    # under this age in years; heart rate from, to; respiratory rate to; white count from, to
    (7 / 365,   100, 180,   50,   _NONE,   34),
    (1 / 12,    100, 180,   40,       5, 19.5),
    (1,          90, 180,   34,       5, 17.5),
    (6,       _NONE, 140,   22,       6, 15.5),
    (13,      _NONE, 130,   18,     4.5, 13.5),
    (18,      _NONE, 110,   14,     4.5,   11),
)  # fmt: skip


class PaediatricSigns(NamedTuple):
    temperature: Sign
    white_count: Sign
    heart_rate: Sign
    respiratory_rate: Sign


@once
def paediatric_signs(snapshot: Snapshot) -> PaediatricSigns:
    slowest_pulse, fastest_pulse, fastest_breathing, fewest_cells, most_cells = _LIMITS(snapshot.age_years)
    white_count = either(outside(snapshot["wbc"], fewest_cells, most_cells), above(snapshot["bands_percent"], 10))
    return PaediatricSigns(
        Sign("temperature", outside(snapshot["temperature"], 36, 38.5), ("temperature",)),
        Sign("white count", white_count, ("wbc", "bands_percent")),
        Sign("heart rate", outside(snapshot["heart_rate"], slowest_pulse, fastest_pulse), ("heart_rate",)),
        Sign("respiratory rate", above(snapshot["respiratory_rate"], fastest_breathing), ("respiratory_rate",)),
    )


@once
def has_sirs(snapshot: Snapshot) -> Rows:
    """Two signs, one of them the temperature or the white count."""
    signs = paediatric_signs(snapshot)
    return (count(*signs) >= 2) & (count(signs.temperature, signs.white_count) >= 1)


def paediatric_sirs(snapshot: Snapshot) -> Opinion:
    """How many signs there are. Part of the way to SIRS, a card asks for those that are lacking."""
    signs = paediatric_signs(snapshot)
    part_way = (count(*signs) >= 1) & ~has_sirs(snapshot)
    return tally(*deciding(part_way, *signs))


RULE = Rule("paediatric_sirs", "paediatric SIRS", paediatric_sirs, met=has_sirs)
