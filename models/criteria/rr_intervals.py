"""The four heart-rate characteristics, each as its mean over the last 12 hours.

`features/heart_rate_characteristics.py` has the method. No limits are published for them, so they are only reported.
"""

from collections.abc import Mapping

from models.chart.measures import MEASURES
from models.chart.snapshot import Snapshot
from models.criteria.rule import CardLine, Rule
from models.opinion import Opinion

HOURS = 12


def _mean_of(measure: str, card_line: CardLine | None = None) -> Rule:
    def mean(snapshot: Snapshot) -> Opinion:
        return Opinion(snapshot.mean(measure, HOURS))

    return Rule(measure, MEASURES[measure].label, mean, card_line=card_line)


def _all_four_in_words(values: Mapping[str, float]) -> tuple[str, str] | None:
    if any(rule.name not in values for rule in (SD, SAMPLE_ENTROPY, R1, R2)):
        return None
    text = f"SD {values[SD.name]:.0f} ms, sample entropy {values[SAMPLE_ENTROPY.name]:.2f}"
    if values[R1.name] != 0:
        text += f", R2/R1 {values[R2.name] / values[R1.name]:.1f}"
    return f"RR intervals over {HOURS} h", f"{text}."


SD = _mean_of("rr_sd", card_line=_all_four_in_words)
SAMPLE_ENTROPY = _mean_of("rr_sample_entropy")
R1 = _mean_of("rr_r1")
R2 = _mean_of("rr_r2")
