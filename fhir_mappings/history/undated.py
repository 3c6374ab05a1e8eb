"""What the readers of the published data sets share. Those hold ages and hours, and no dates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from fhir_mappings.history.tables import numbers
from models.chart.chart import Chart, Patient
from models.chart.measures import DAY, INDEX, YEAR
from models.chart.readings import Readings, readings_at
from models.training.cases import Case

DAY_ZERO = 20_000 * DAY
"""When every patient is taken to arrive. Any day would do."""
GLUCOSE_MG_DL_PER_MMOL_L = 18.016

Sex = Literal["female", "male"]


class Holds(NamedTuple):
    """What a column holds."""

    measure: str
    factor: float = 1
    """To the measure's own unit."""


def patient_aged(name: str, years: float, sex: Sex | None) -> Patient:
    """Half a year from any birthday, so that the age holds through the stay."""
    born = int(DAY_ZERO - (years // 1 + 0.5) * YEAR) if 0 <= years < 150 else None
    return Patient(name, born, sex)


def readings_by_row(table: pd.DataFrame, columns: Mapping[str, Holds], where: Path) -> list[Readings]:
    """Of a table with a row for each patient, all measured on arrival."""
    values = np.column_stack([numbers(table, column, where) * holds.factor for column, holds in columns.items()])
    measures = np.array([INDEX[holds.measure] for holds in columns.values()])
    return [readings_at(measures[~np.isnan(row)], DAY_ZERO, row[~np.isnan(row)]) for row in values]


def seen_once(patient: Patient, readings: Readings, sick: float, *, site: str, source: str, model: str) -> Case:
    """A patient who is judged only on arrival."""
    chart = Chart(patient, readings).checked()
    return Case(chart, np.array([DAY_ZERO]), np.array([0]), np.array([sick]), site=site, source=source, model=model)
