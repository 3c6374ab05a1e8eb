"""Who is judged by which models, and what each may say. This table is the product's policy, not the literature's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from models.chart.measures import MEASURES
from models.chart.snapshot import Snapshot
from models.criteria import kaiser, red_flags
from models.criteria.canadian_icu import published_odds, published_path
from models.criteria.ema import ema, ema_signs
from models.criteria.mbarara import mbarara
from models.criteria.news2 import news2
from models.criteria.nsofa import nsofa
from models.criteria.paediatric_sirs import has_sirs, paediatric_sirs, sirs_with_lactate
from models.criteria.phoenix import phoenix, phoenix_organs
from models.criteria.qsofa import qsofa
from models.criteria.sepsis_score import sepsis_score
from models.criteria.sirs import sirs
from models.criteria.sofa import organ_points, sofa, sofa_rise
from models.errors import InputError
from models.features.bedside import on_ventilator, suspected_infection
from models.features.birth import postmenstrual_weeks
from models.features.heart_rate_characteristics import Characteristics
from models.features.insulin import insulin_sensitivity
from models.fitted import Fitted
from models.opinion import Opinion, Rows
from models.pack import Pack

Judge = Callable[[Snapshot], Opinion]
Limit = float | Callable[[Snapshot], Rows] | None
"""A value from which a tier is given, or a test of its own."""


@dataclass(frozen=True)
class Model:
    name: str
    label: str
    judge: Judge
    high: Limit = None
    intermediate: Limit = None
    red_flag: bool = False
    """Listed only when raised."""
    member: bool = False
    """Of a committee."""
    suffix: str = ""
    """Follows the value in words."""
    needs: Sequence[str] = ()
    """What a card asks for when the model abstains."""
    fitted: Fitted | None = None

    @property
    def pack(self) -> Pack | None:
        return self.fitted.pack if self.fitted else None


@dataclass(frozen=True)
class Cohort:
    name: str
    includes: Callable[[Snapshot], Rows]
    key_measures: Sequence[str]
    """A card says so when one of these has no current value."""
    failing_organs: Callable[[Snapshot], dict[str, Rows]]
    models: Sequence[Model]
    """Of several that give the highest tier, the first is the contributing model."""


def _red_flag(name: str, label: str, judge: Judge) -> Model:
    return Model(name, label, judge, high=1, red_flag=True)


def _with_infection(score: Judge) -> Callable[[Snapshot], Rows]:
    return lambda now: score(now).value * suspected_infection(now).points >= 2


def _ema(clinical: int, laboratory: int) -> Callable[[Snapshot], Rows]:
    def met(now: Snapshot) -> Rows:
        signs = ema_signs(now)
        return (np.fmax(signs.clinical, 0) >= clinical) & (np.fmax(signs.laboratory, 0) >= laboratory)

    return met


def _over_12_hours(measure: str) -> Model:
    return Model(measure, MEASURES[measure].label, lambda now: Opinion(now.mean(measure, 12)))


def _is_neonate(now: Snapshot) -> Rows:
    """With no gestation on record, a very low birth weight is taken for 28 weeks."""
    guessed = np.where(now["birth_weight"] < 1.5, 28 + now.age_days / 7, np.nan)
    weeks = postmenstrual_weeks(now)
    return (now.age_days < 28) | (np.where(np.isnan(weeks), guessed, weeks) < 44)


def _infant_organs(now: Snapshot) -> dict[str, Rows]:
    return {"lungs": on_ventilator(now) == 1, "platelets": now["platelets"] < 100}


_AT_ANY_AGE = (
    _red_flag("neutropenic_fever", "neutropenic fever", red_flags.neutropenic_fever),
    _red_flag("positive_blood_culture", "positive blood culture", red_flags.positive_blood_culture),
)
_INFANT_FEVER = Model("infant_fever", "infant fever", red_flags.fever_under_60_days, intermediate=1, red_flag=True)
_INFANT_SHOCK = _red_flag("infant_shock", "infant shock", red_flags.infant_shock)
_KEY_VITALS = ("heart_rate", "temperature", "respiratory_rate")

NEWBORN = Cohort(
    "newborn",
    includes=lambda now: now.age_days < 3,
    key_measures=_KEY_VITALS,
    failing_organs=_infant_organs,
    models=(
        *_AT_ANY_AGE,
        Model(
            "kaiser_eos",
            "Kaiser EOS",
            kaiser.Kaiser(),
            kaiser.HIGH,
            kaiser.INTERMEDIATE,
            suffix=" per 1000",
            needs=("gestation",),
        ),
        Model("ema", "EMA signs", ema, high=_ema(2, 2), intermediate=lambda now: _ema(2, 0)(now) | _ema(1, 2)(now)),
        _INFANT_SHOCK,
        Model("mbarara", "Mbarara rule", mbarara, intermediate=3, suffix=" of 3 phases"),
        _INFANT_FEVER,
    ),
)
NEONATE = Cohort(
    "neonate",
    includes=_is_neonate,
    key_measures=_KEY_VITALS,
    failing_organs=_infant_organs,
    models=(
        *_AT_ANY_AGE,
        Model("ema", "EMA signs", ema, high=_ema(2, 2), intermediate=lambda now: _ema(2, 0)(now) | _ema(0, 2)(now)),
        _INFANT_SHOCK,
        _INFANT_FEVER,
        Model("nsofa", "nSOFA", nsofa),
        *map(_over_12_hours, Characteristics._fields),
    ),
)
CHILD = Cohort(
    "child",
    includes=lambda now: now.age_years < 18,
    key_measures=(*_KEY_VITALS, "mean_bp", "spo2", "lactate"),
    failing_organs=lambda now: {organ: points >= 1 for organ, points in phoenix_organs(now).items()},
    models=(
        _red_flag("shock", "shock red flag", red_flags.child_shock),
        *_AT_ANY_AGE,
        Model("phoenix", "Phoenix", phoenix, high=_with_infection(phoenix), intermediate=2),
        _red_flag("sirs_with_lactate", "SIRS with lactate", sirs_with_lactate),
        Model("paediatric_sirs", "paediatric SIRS", paediatric_sirs, intermediate=has_sirs),
        Model("hypotension", "hypotension for age", red_flags.child_hypotension, intermediate=1, red_flag=True),
        _INFANT_FEVER,
    ),
)
ADULT = Cohort(
    "adult",
    includes=lambda now: now.age_years >= 18,
    key_measures=(*_KEY_VITALS, "systolic_bp", "spo2", "wbc", "lactate"),
    failing_organs=lambda now: {organ: points >= 2 for organ, points in organ_points(now).items()},
    models=(
        _red_flag("shock", "shock red flag", red_flags.adult_shock),
        *_AT_ANY_AGE,
        Model("sofa_rise", "SOFA rise", sofa_rise, high=_with_infection(sofa_rise)),
        Model("sepsis_score", "sepsis score", sepsis_score, high=2),
        Model("news2", "NEWS2", news2, intermediate=7),
        Model("sofa", "SOFA", sofa),
        Model("qsofa", "qSOFA", qsofa),
        Model("sirs", "SIRS", sirs),
        Model("published_path", "published tree path", published_path),
        Model("published_odds", "published odds (log)", published_odds),
        Model("insulin_sensitivity", "insulin sensitivity", insulin_sensitivity, suffix=" L/(mU·min)"),
    ),
)
COHORTS = (NEWBORN, NEONATE, CHILD, ADULT)


def with_packs(
    packs: Sequence[Pack], calculator: kaiser.Kaiser | None = None, high_from: Mapping[str, float] | None = None
) -> tuple[Cohort, ...]:
    """Every cohort, with its fitted models after the leading red flags. A pack replaces an earlier one of its name."""
    named, high_from = {pack.manifest.name: Fitted(pack) for pack in packs}, high_from or {}
    if strangers := [name for name in high_from if name not in named or named[name].pack.manifest.high is None]:
        raise InputError(f"high_from: no fitted model named '{strangers[0]}' gives the tier high")
    cohorts = []
    for cohort in COHORTS:
        rules = [replace(m, judge=calculator) if calculator and m.name == "kaiser_eos" else m for m in cohort.models]
        flags = list(takewhile(lambda model: model.red_flag, rules))
        packed, members = [], []
        for name, fitted in reversed(named.items()):  # a site's own come before those that ship
            if cohort.name in (about := fitted.pack.manifest).cohorts:
                high = high_from.get(name, about.high)
                packed.append(Model(name, about.label, fitted.judge, high, about.intermediate, fitted=fitted))
                members += [
                    Model(member, f"member: {member.replace('_', ' ')}", judge, member=True)
                    for member, judge in fitted.members().items()
                ]
        packed.sort(key=lambda model: model.intermediate is None)
        cohorts.append(replace(cohort, models=(*flags, *packed, *rules[len(flags) :], *members)))
    return tuple(cohorts)
