"""The Vienna bacteraemia data (Ratzinger et al., PLoS One 2014): one blood draw and one culture for each patient."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from models.chart.chart import Chart
from models.chart.measures import DAY, INDEX
from models.chart.readings import readings_at
from models.errors import InputError
from models.training.cases import Case, patient_aged
from models.training.tables import numbers

REQUIRED = ("id", "age", "bloodculture")
# column: its measure, and the factor to our unit. The data's dictionary misstates haemoglobin, which is in g/dL.
COLUMNS = {
    "wbc": ("wbc", 1), "neu": ("neutrophils", 1), "lym": ("lymphocytes", 1), "mono": ("monocytes", 1),
    "eos": ("eosinophils", 1), "baso": ("basophils", 1), "neur": ("neutrophils_percent", 1),
    "lymr": ("lymphocytes_percent", 1), "monor": ("monocytes_percent", 1), "eosr": ("eosinophils_percent", 1),
    "plt": ("platelets", 1), "hgb": ("haemoglobin", 1), "hct": ("haematocrit", 1), "rdw": ("rdw", 1),
    "mcv": ("mcv", 1), "crp": ("crp", 10), "glu": ("glucose", 1 / 18.016), "crea": ("creatinine", 1),
    "bun": ("bun", 1), "gbil": ("bilirubin", 1), "sodium": ("sodium", 1), "potass": ("potassium", 1),
    "mg": ("magnesium", 2.4305), "phos": ("phosphate", 3.0974), "ca": ("calcium", 4.0078), "ap": ("alp", 1),
    "asat": ("ast", 1), "alat": ("alt", 1), "alb": ("albumin", 0.1), "aptt": ("aptt", 1), "fib": ("fibrinogen", 1),
}  # fmt: skip
SOURCE = (
    "One blood draw and culture for each patient, in the form of the Medical University of Vienna's data (Ratzinger et "
    "al., PLoS One 2014), as released by the STRATOS initiative."
)
_DRAWN = 20_000 * DAY


def read_cultures(table: pd.DataFrame, where: Path) -> Iterator[Case]:
    table = table.reindex(columns=[*REQUIRED, "sex", *COLUMNS])
    values = np.column_stack([numbers(table, column, where) * factor for column, (_, factor) in COLUMNS.items()])
    measures = np.array([INDEX[measure] for measure, _ in COLUMNS.values()])
    grew = table["bloodculture"].str.lower().map({"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0})
    if grew.isna().any():
        raise InputError(f"{where}: BloodCulture must be yes or no, not {table['bloodculture'][grew.isna()].iloc[0]!r}")
    people = zip(table["id"], numbers(table, "age", where), numbers(table, "sex", where), strict=True)
    for (name, age, sex), row, label in zip(people, values, grew, strict=True):
        readings = readings_at(measures[~np.isnan(row)], _DRAWN, row[~np.isnan(row)])
        chart = Chart(patient_aged(name, age, _DRAWN, {1.0: "male", 2.0: "female"}.get(sex)), readings).checked()
        yield Case(
            chart,
            np.array([_DRAWN]),
            np.array([0]),
            np.array([label]),
            site=where.stem,
            source=SOURCE,
            model="bacteraemia",
        )
