"""The Kaiser Permanente early-onset sepsis calculator, 2017 and 2024 (Kuzniewicz et al., Pediatrics 2024;154)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from models.chart.measures import INDEX, Values
from models.chart.snapshot import Snapshot
from models.features.bedside import on_respiratory_support, on_vasoactive
from models.features.birth import gestation_weeks
from models.opinion import Opinion, Rows, Sign, above, at_least, below, either, tally

HIGH, INTERMEDIATE = 3, 1  # per 1000 births
_EXAMINED_HOURS = 12


class Terms(NamedTuple):
    intercepts: dict[float, float]
    """By incidence per 1000 births."""
    fahrenheit: float
    gestation: tuple[float, float]
    rupture: float
    antibiotics: tuple[float, float]
    """For GBS-specific ones from 2 hours or broad-spectrum ones from 2, and for broad-spectrum ones from 4."""
    gbs_positive: float
    gbs_unknown: float
    likelihood_ratios: tuple[float, float, float]
    youngest_weeks: int


EDITIONS = {
    2017: Terms(
        {0.3: 40.0528, 0.4: 40.3415, 0.5: 40.5656, 0.6: 40.7489},
        0.8680, (-6.9325, 0.0877), 1.2256, (-1.0488, -1.1861), 0.5771, 0.0427, (0.41, 5.0, 21.2), 34,
    ),
    2024: Terms(
        {0.3: 57.4, 0.4: 57.7, 0.5: 57.9, 0.6: 58.1, 1: 58.6, 2: 59.3, 4: 60.0},
        0.85194656, (-7.72247124, 0.09842383), 0.86770862, (-2.13142945, -2.33985917), 1.02265353, 1.13710111,
        (0.36, 3.65, 14.5), 35,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Kaiser:
    edition: Literal[2017, 2024] = 2024
    incidence: float = 0.5

    def __call__(self, now: Snapshot) -> Opinion:
        """Per 1000 births, after the examination.

        A lacking temperature or rupture time counts as unremarkable, and lacking antibiotics as none. Each is asked
        for where a likely value would change the tier.
        """
        terms = EDITIONS[self.edition]
        listed = min(terms.intercepts, key=lambda incidence: abs(incidence - self.incidence))
        intercept = terms.intercepts[listed] + logit(self.incidence / 1000) - logit(listed / 1000)
        weeks = gestation_weeks(now)
        weeks = np.where((weeks >= terms.youngest_weeks) & (weeks < 44), weeks, np.nan)
        temperature, rupture, gbs = now["maternal_temperature"], now["rupture_hours"], now["maternal_gbs"]
        temperature = np.where(np.isnan(temperature) & (now["maternal_fever"] == 1), 38, temperature)
        broad, narrow = now["broad_antibiotic_hours"], now["gbs_antibiotic_hours"]
        untimed = np.isnan(either(broad, narrow)) & (now["maternal_antibiotic"] != 0)
        examined, signs = examination(now)

        def risk(
            celsius: float = 37, hours: float = 0, carrier: float = terms.gbs_unknown, covered: float = 0
        ) -> Values:
            """The arguments stand in for what is lacking."""
            odds = (
                intercept
                + terms.fahrenheit * (np.where(np.isnan(temperature), celsius, temperature) * 1.8 + 32).round(1)
                + terms.gestation[0] * weeks + terms.gestation[1] * weeks**2
                + terms.rupture * (np.where(np.isnan(rupture), hours, np.minimum(rupture, 240)) + 0.05) ** 0.2
                + np.where(broad >= 4, terms.antibiotics[1], (either(broad, narrow) >= 2) * terms.antibiotics[0])
                + untimed * covered
                + np.where(np.isnan(gbs), carrier, gbs * terms.gbs_positive)
            )  # fmt: skip
            return np.asarray(1000 * expit(odds + np.log(terms.likelihood_ratios)[examined]))

        value = risk()

        def changes_tier(other: Values) -> Rows:
            return ((other >= INTERMEDIATE) ^ (value >= INTERMEDIATE)) | ((other >= HIGH) ^ (value >= HIGH))

        return tally(
            *signs,
            Sign(
                "maternal temperature",
                above(temperature, 37.5),
                ("maternal_temperature", "maternal_fever"),
                changes_tier(risk(celsius=39.5)),
            ),
            Sign("rupture of membranes", above(rupture, 12), ("rupture_hours",), changes_tier(risk(hours=72))),
            Sign(
                "GBS",
                gbs,
                ("maternal_gbs",),
                changes_tier(risk(carrier=0)) | changes_tier(risk(carrier=terms.gbs_positive)),
            ),
            Sign(
                "antibiotics",
                np.where(untimed, np.nan, 0),
                ("gbs_antibiotic_hours",),
                changes_tier(risk(covered=terms.antibiotics[1])),
            ),
            Sign("preterm", below(weeks, 37), ("gestation", "gestational_age")),
            value=value,
        )


def examination(now: Snapshot) -> tuple[np.typing.NDArray[np.int64], list[Sign]]:
    """0 for well, 1 for equivocal, 2 for clinical illness: the worse of what was recorded and what the chart shows."""
    oxygen = either(_hours_of(now, "fio2", lambda v: v > 21), _hours_of(now, "oxygen_flow", lambda v: v > 0))
    support = either(on_respiratory_support(now), on_vasoactive(now)) * (
        now.age_days > 1 / 48
    )  # out of the delivery room
    ill = either(support, now["seizure"], below(now["apgar_5"], 5), at_least(oxygen, 2)) == 1
    lasting = {
        "heart_rate": _hours_of(now, "heart_rate", lambda rate: rate >= 160),
        "respiratory_rate": _hours_of(now, "respiratory_rate", lambda rate: rate >= 60),
        "temperature": _hours_of(now, "temperature", lambda celsius: (celsius >= 38) | (celsius < 36.4)),
        "respiratory_distress": _hours_of(now, "respiratory_distress", lambda present: present == 1),
    }
    hours = np.array(list(lasting.values()))
    equivocal = (hours >= 4).any(axis=0) | ((hours >= 2).sum(axis=0) >= 2)
    examined = np.fmax(np.where(ill, 2, equivocal), now["newborn_examination"]).astype(np.int64)
    shown = (
        "noninvasive_ventilation",
        "ventilation",
        "vasoactive",
        "seizure",
        "apgar_5",
        "fio2",
        "oxygen_flow",
        "newborn_examination",
    )
    signs = [
        Sign(f"lasting {name.replace('_', ' ')}", np.where(span >= 2, 2.0, 0.0), (name,))
        for name, span in lasting.items()
    ]
    return examined, [Sign("clinical illness", np.where(examined == 2, 3.0, 0.0), shown), *signs]


def _hours_of(now: Snapshot, measure: str, abnormal: Callable[[Values], Rows]) -> Values:
    """From the first abnormal value of the last hours to the newest, if that is abnormal too.

    The sign may come and go, as long as it is there in at least half the values since.
    """
    seen, first = now.history(measure), np.full(len(now), np.nan)
    counted = abnormal(seen.value) & (seen.hours_ago <= _EXAMINED_HOURS)
    np.fmax.at(first, seen.row[counted], seen.hours_ago[counted])
    since = seen.hours_ago <= first[seen.row]
    mostly = np.bincount(seen.row, since * (2.0 * counted - 1), len(now)) >= 0
    return np.where(abnormal(now[measure]) & mostly, first - now.hours_old[INDEX[measure]], np.nan)
