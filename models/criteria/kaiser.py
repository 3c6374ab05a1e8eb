"""The Kaiser Permanente early-onset sepsis calculator, in its editions of 2017 and 2024.

    log odds at birth = intercept + a·°F + b·weeks + c·weeks² + d·(hours of rupture + 0.05)^0.2 + antibiotics + GBS
    odds after the examination = odds at birth × the examination's likelihood ratio

The 2017 terms are from the calculator's FAQ for record systems. Those of 2024 (Kuzniewicz et al., Pediatrics
2024;154:e2023065267) are second-hand, from two implementations, as are the range of gestation and the limits of advice.
The tests hold both editions to recorded outputs of the calculator; of the 2024 intercepts, only that for 0.5.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from models.chart.measures import Values
from models.chart.snapshot import Snapshot
from models.criteria.kaiser_examination import examination
from models.criteria.rule import Rule
from models.features.birth import gestation_weeks
from models.opinion import Opinion, Rows, Sign, above, below, highest_of, known_or, tally

# The risks per 1000 births from which the calculator advises each.
BLOOD_CULTURE_FROM, ANTIBIOTICS_FROM = 1, 3
UNDER_WEEKS = 44

# This product's own: the longest rupture that adds to the risk, and what a fever without a figure is taken for.
LONGEST_RUPTURE_HOURS = 240
FEVER_CELSIUS = 38


class Terms(NamedTuple):
    intercepts: dict[float, float]
    """By incidence per 1000 births."""
    fahrenheit: float
    weeks: float
    weeks_squared: float
    rupture: float
    antibiotics_from_2_hours: float
    """GBS-specific or broad-spectrum, begun that long before birth."""
    broad_spectrum_from_4_hours: float
    """In place of the term above."""
    gbs_positive: float
    gbs_unknown: float
    likelihood_ratios: tuple[float, float, float]
    """For an infant who is well, equivocal and ill."""
    youngest_weeks: int


EDITIONS = {
    2017: Terms(
        intercepts={0.3: 40.0528, 0.4: 40.3415, 0.5: 40.5656, 0.6: 40.7489},
        fahrenheit=0.8680,
        weeks=-6.9325,
        weeks_squared=0.0877,
        rupture=1.2256,
        antibiotics_from_2_hours=-1.0488,
        broad_spectrum_from_4_hours=-1.1861,
        gbs_positive=0.5771,
        gbs_unknown=0.0427,
        likelihood_ratios=(0.41, 5.0, 21.2),
        youngest_weeks=34,
    ),
    2024: Terms(
        intercepts={0.3: 57.4, 0.4: 57.7, 0.5: 57.9, 0.6: 58.1, 1: 58.6, 2: 59.3, 4: 60.0},
        fahrenheit=0.85194656,
        weeks=-7.72247124,
        weeks_squared=0.09842383,
        rupture=0.86770862,
        antibiotics_from_2_hours=-2.13142945,
        broad_spectrum_from_4_hours=-2.33985917,
        gbs_positive=1.02265353,
        gbs_unknown=1.13710111,
        likelihood_ratios=(0.36, 3.65, 14.5),
        youngest_weeks=35,
    ),
}


@dataclass(frozen=True)
class Kaiser:
    edition: Literal[2017, 2024] = 2024
    incidence: float = 0.5

    def __call__(self, snapshot: Snapshot) -> Opinion:
        """The risk per 1000 births, after the examination.

        A lacking temperature or rupture time counts as unremarkable, and lacking antibiotics as none. Each is asked
        for where a likely value would change the calculator's advice.
        """
        terms, intercept = EDITIONS[self.edition], self._intercept()
        weeks = gestation_weeks(snapshot)
        weeks = np.where((weeks >= terms.youngest_weeks) & (weeks < UNDER_WEEKS), weeks, np.nan)
        fever = np.where(snapshot["maternal_fever"] == 1, FEVER_CELSIUS, np.nan)
        celsius = known_or(snapshot["maternal_temperature"], fever)
        rupture_hours = np.minimum(snapshot["rupture_hours"], LONGEST_RUPTURE_HOURS)
        gbs = snapshot["maternal_gbs"]
        gbs_term = terms.gbs_positive * gbs
        antibiotic_term = _antibiotic_term(snapshot, terms)
        examined = examination(snapshot)
        log_likelihood_ratio = np.log(terms.likelihood_ratios)[examined.grade]

        def risk(
            *,
            assumed_celsius: float = 37,
            assumed_rupture_hours: float = 0,
            assumed_antibiotic_term: float = 0,
            assumed_gbs_term: float = terms.gbs_unknown,
        ) -> Values:
            """Each assumption holds only where the chart does not say."""
            fahrenheit = np.round(known_or(celsius, assumed_celsius) * 1.8 + 32, 1)
            log_odds_at_birth = (
                intercept
                + terms.fahrenheit * fahrenheit
                + terms.weeks * weeks
                + terms.weeks_squared * weeks**2
                + terms.rupture * (known_or(rupture_hours, assumed_rupture_hours) + 0.05) ** 0.2
                + known_or(antibiotic_term, assumed_antibiotic_term)
                + known_or(gbs_term, assumed_gbs_term)
            )
            return np.asarray(1000 * expit(log_odds_at_birth + log_likelihood_ratio))

        value = risk()
        temperature_matters = _advice_differs(value, risk(assumed_celsius=39.5))
        rupture_matters = _advice_differs(value, risk(assumed_rupture_hours=72))
        if_negative, if_positive = risk(assumed_gbs_term=0), risk(assumed_gbs_term=terms.gbs_positive)
        gbs_matters = _advice_differs(value, if_negative) | _advice_differs(value, if_positive)
        antibiotics_matter = _advice_differs(value, risk(assumed_antibiotic_term=terms.broad_spectrum_from_4_hours))

        # The calculator has no signs. These only choose what a card shows and asks for, by this product's own limits.
        never_shown = np.where(np.isnan(antibiotic_term), np.nan, 0)
        return tally(
            *examined.signs,
            Sign(
                "maternal temperature",
                above(celsius, 37.5),
                ("maternal_temperature", "maternal_fever"),
                decisive=temperature_matters,
            ),
            Sign("rupture of membranes", above(rupture_hours, 12), ("rupture_hours",), decisive=rupture_matters),
            Sign("GBS", gbs, ("maternal_gbs",), decisive=gbs_matters),
            Sign("antibiotics", never_shown, ("gbs_antibiotic_hours",), decisive=antibiotics_matter),
            Sign("preterm", below(weeks, 37), ("gestation", "gestational_age")),
            value=value,
        )

    def _intercept(self) -> float:
        """That of the nearest listed incidence, moved by the difference in log odds to the site's own."""
        intercepts = EDITIONS[self.edition].intercepts
        nearest = min(intercepts, key=lambda listed: abs(listed - self.incidence))
        return float(intercepts[nearest] + logit(self.incidence / 1000) - logit(nearest / 1000))


def _antibiotic_term(snapshot: Snapshot, terms: Terms) -> Values:
    """Unknown where no antibiotic has a time, unless the chart says that none was given."""
    broad_hours = snapshot["broad_antibiotic_hours"]
    hours = highest_of(broad_hours, snapshot["gbs_antibiotic_hours"])
    term = np.full(len(snapshot), np.nan)
    term[snapshot["maternal_antibiotic"] == 0] = 0
    term[hours < 2] = 0
    term[hours >= 2] = terms.antibiotics_from_2_hours
    term[broad_hours >= 4] = terms.broad_spectrum_from_4_hours
    return term


def _advice_differs(risk: Values, other: Values) -> Rows:
    on_culture: Rows = (risk >= BLOOD_CULTURE_FROM) != (other >= BLOOD_CULTURE_FROM)
    on_antibiotics: Rows = (risk >= ANTIBIOTICS_FROM) != (other >= ANTIBIOTICS_FROM)
    return on_culture | on_antibiotics


RULE = Rule("kaiser_eos", "Kaiser EOS", Kaiser(), suffix=" per 1000", needs=("gestation",))
