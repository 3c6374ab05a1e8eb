"""The WHO study of sick young infants in four countries (Harrell et al., Stat Med 1998;17:909)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from fhir_mappings.history.tables import numbers
from fhir_mappings.history.undated import DAY_ZERO, Holds, readings_by_row, seen_once
from models.chart.chart import Patient
from models.chart.measures import DAY, HOUR
from models.training.cases import Case

REQUIRED = ("stno", "country", "age", "bcpc", "lp.pos")
COLUMNS = {
    "temp": Holds("temperature"),
    "hrat": Holds("heart_rate"),
    "rr": Holds("respiratory_rate"),
    "wght": Holds("weight", 0.001),
}
SOURCE = (
    "Sick infants at presentation, in the form of the WHO young-infant study (Harrell et al., Stat Med 1998;17:909), "
    "from hbiostat.org/data, courtesy of the Vanderbilt University Department of Biostatistics. Only cultured infants "
    "have a label. That a blood-culture code of 75 or more means growth is inferred from the data, not documented."
)
_GROWTH_FROM_CODE = 75


def read_infants(table: pd.DataFrame, where: Path) -> Iterator[Case]:
    table = table.reindex(columns=[*REQUIRED, *COLUMNS])
    readings = readings_by_row(table, COLUMNS, where)
    blood, spinal, ages = (numbers(table, column, where) for column in ("bcpc", "lp.pos", "age"))
    grew, cultured = (blood >= _GROWTH_FROM_CODE) | (spinal == 1), blood >= 0
    labels = np.select([grew, cultured], [1.0, 0.0], np.nan)
    for name, country, days, own, label in zip(table["stno"], table["country"], ages, readings, labels, strict=True):
        born = int(DAY_ZERO - days * DAY - 12 * HOUR) if 0 <= days < 1e4 else None  # halfway through that day of life
        yield seen_once(Patient(name, born), own, label, site=country, source=SOURCE, model="young_infant")
