"""Simulated patients. They show the service at work, and back no claim about its accuracy."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from models.chart.chart import Chart, Patient, Spell, WardKind
from models.chart.measures import HOUR, INDEX, YEAR
from models.chart.readings import readings_at


class Course(NamedTuple):
    well: float
    septic: float
    noise: float
    every_hours: float = 1


ADULT = {
    "heart_rate": Course(76, 128, 3),
    "respiratory_rate": Course(15, 29, 1),
    "temperature": Course(36.8, 39.3, 0.12, 2),
    "systolic_bp": Course(124, 84, 5),
    "diastolic_bp": Course(70, 44, 3),
    "spo2": Course(97, 91, 0.7),
    "wbc": Course(7.5, 20, 0.6, 12),
    "neutrophils_percent": Course(62, 90, 2, 12),
    "lymphocytes_percent": Course(27, 4, 1, 12),
    "platelets": Course(240, 90, 10, 12),
    "crp": Course(5, 190, 1.5, 12),
    "glucose": Course(5.8, 10.5, 0.4, 12),
    "creatinine": Course(0.85, 2.1, 0.04, 12),
}
PRETERM = {
    "heart_rate": Course(152, 192, 4),
    "respiratory_rate": Course(48, 74, 3),
    "temperature": Course(36.9, 35.5, 0.1, 3),
    "mean_bp": Course(42, 28, 1.5),
    "spo2": Course(95, 88, 0.8),
    "wbc": Course(11, 3.1, 0.4, 12),
    "platelets": Course(260, 70, 10, 12),
    "crp": Course(2, 64, 0.4, 12),
}
TERM = PRETERM | {
    "heart_rate": Course(134, 186, 4),
    "respiratory_rate": Course(42, 72, 3),
    "temperature": Course(36.9, 38.8, 0.1, 2),
    "mean_bp": Course(52, 42, 1.5),
    "spo2": Course(98, 92, 0.6),
}
TODDLER = TERM | {
    "heart_rate": Course(108, 178, 4),
    "respiratory_rate": Course(24, 44, 1.5),
    "temperature": Course(37, 39.7, 0.12, 2),
    "mean_bp": Course(68, 41, 2),
    "wbc": Course(9, 23, 0.5, 12),
}
_WHEN_WORRIED = {"lactate": Course(1.0, 5.4, 0.15, 3)}
HOURS_TO_WORSEN = 12


class Plan(NamedTuple):
    id: str
    age_years: float
    hours_in: float
    worsens_in: float | None = None
    """Hours from now, negative if it has begun."""
    silent_for: float = 0
    """Hours since anything was charted. Then nothing more is."""
    ward_kind: WardKind = "medical_icu"
    courses: Mapping[str, Course] = ADULT
    birth: Mapping[str, float] = {}


def simulate(plan: Plan, now: int, hours_ahead: float, seed: int = 0) -> Chart:
    random = np.random.default_rng([seed, *plan.id.encode()])
    end = -plan.silent_for if plan.silent_for else hours_ahead
    onset = np.inf if plan.worsens_in is None else plan.worsens_in
    parts = []
    for name, course in {**plan.courses, **_WHEN_WORRIED}.items():
        first = onset + HOURS_TO_WORSEN / 3 if name in _WHEN_WORRIED else -plan.hours_in
        hours = np.arange(min(first, end), end, course.every_hours) + 0.8
        illness = np.clip((hours - onset) / HOURS_TO_WORSEN, 0, 1)
        values = course.well + (course.septic - course.well) * illness + random.normal(0, course.noise, len(hours))
        values = values.round(0 if course.noise >= 0.7 else 1).clip(0.1)
        parts.append(readings_at(INDEX[name], now + (hours * HOUR).astype(int), values))
    born = now - int(plan.age_years * YEAR)
    parts.append(readings_at([INDEX[name] for name in plan.birth], born, np.array(list(plan.birth.values()))))
    admitted = now - int(plan.hours_in * HOUR)
    patient = Patient(plan.id, born, "female" if random.random() < 0.5 else "male", simulated=True)
    spell = Spell(
        max(admitted - 3 * HOUR, born), admitted, ward_kind=plan.ward_kind, bed=f"Bed {plan.id[-2:].lstrip('0')}"
    )
    return Chart(patient, np.concatenate(parts), [spell]).checked()


_FEVERISH_LABOUR = {
    "gestation": 39,
    "birth_weight": 3.3,
    "maternal_temperature": 38.2,
    "rupture_hours": 20,
    "maternal_gbs": 0,
    "maternal_antibiotic": 0,
}
UNIT = (
    Plan("sim-01", 67.4, 40, worsens_in=-13),
    Plan("sim-02", 54.6, 30, worsens_in=-6),
    Plan("sim-03", 78.3, 52, worsens_in=-4),
    Plan("sim-04", 45.5, 26),
    Plan("sim-05", 71.2, 60, worsens_in=10),
    Plan("sim-06", 36.7, 14),
    Plan("sim-07", 62.4, 44, silent_for=11),
    Plan("sim-08", 83.5, 35, ward_kind="surgical_icu"),
    Plan("sim-09", 58.3, 20, worsens_in=26, ward_kind="surgical_icu"),
    Plan("sim-10", 49.6, 48, ward_kind="surgical_icu"),
    Plan(
        "sim-11",
        12 / 365,
        90,
        -9,
        ward_kind="neonatal_icu",
        courses=PRETERM,
        birth={"gestation": 28, "birth_weight": 1.05},
    ),
    Plan(
        "sim-12", 20 / 365, 90, ward_kind="neonatal_icu", courses=PRETERM, birth={"gestation": 30, "birth_weight": 1.4}
    ),
    Plan("sim-13", 1 / 365, 23, 6, ward_kind="neonatal_icu", courses=TERM, birth=_FEVERISH_LABOUR),
    Plan("sim-14", 2.3, 36, -6, ward_kind="paediatric_icu", courses=TODDLER),
    Plan("sim-15", 3.1, 50, ward_kind="paediatric_icu", courses=TODDLER),
)
