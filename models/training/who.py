"""The WHO study of sick young infants in four countries (Harrell et al., Stat Med 1998;17:909)."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from models.chart.chart import Chart, Patient
from models.chart.measures import DAY, HOUR, INDEX
from models.chart.readings import readings_at
from models.training.cases import Case
from models.training.tables import numbers

REQUIRED = ("stno", "country", "age", "bcpc", "lp.pos")
COLUMNS = {
    "temp": ("temperature", 1),
    "hrat": ("heart_rate", 1),
    "rr": ("respiratory_rate", 1),
    "wght": ("weight", 0.001),
}
SOURCE = (
    "Sick infants at presentation, in the form of the WHO young-infant study (Harrell et al., Stat Med 1998;17:909), "
    "from hbiostat.org/data, courtesy of the Vanderbilt University Department of Biostatistics. Only cultured infants "
    "have a label. That a blood-culture code of 75 or more means growth is inferred from the data, not documented."
)
_SEEN = 20_000 * DAY


def read_infants(table: pd.DataFrame, where: Path) -> Iterator[Case]:
    table = table.reindex(columns=[*REQUIRED, *COLUMNS])
    values = np.column_stack([numbers(table, column, where) * factor for column, (_, factor) in COLUMNS.items()])
    measures = np.array([INDEX[measure] for measure, _ in COLUMNS.values()])
    blood, spinal, days = (numbers(table, column, where) for column in ("bcpc", "lp.pos", "age"))
    labels = np.where((blood >= 75) | (spinal == 1), 1, np.where(blood >= 0, 0, np.nan))
    for name, country, age, row, label in zip(table["stno"], table["country"], days, values, labels, strict=True):
        readings = readings_at(measures[~np.isnan(row)], _SEEN, row[~np.isnan(row)])
        chart = Chart(Patient(name, int(_SEEN - age * DAY - 12 * HOUR) if 0 <= age < 1e4 else None), readings).checked()
        yield Case(
            chart,
            np.array([_SEEN]),
            np.array([0]),
            np.array([label]),
            site=country,
            source=SOURCE,
            model="young_infant",
        )
