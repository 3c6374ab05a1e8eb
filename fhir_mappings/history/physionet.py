"""The PhysioNet/CinC 2019 stays, from the publisher's `.psv` files or from Parquet with a `patient_id` column."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fhir_mappings.history.tables import find_header, numbers, parse_rows, plain, text_of
from fhir_mappings.history.undated import DAY_ZERO, GLUCOSE_MG_DL_PER_MMOL_L, Sex, patient_aged
from models.chart.chart import Chart, Spell, WardKind
from models.chart.measures import HOUR, INDEX, Values
from models.chart.readings import Times, readings_at
from models.errors import InputError
from models.training.cases import Case

COLUMNS = {
    "HR": "heart_rate", "O2Sat": "spo2", "Temp": "temperature", "SBP": "systolic_bp", "MAP": "mean_bp",
    "DBP": "diastolic_bp", "Resp": "respiratory_rate", "EtCO2": "etco2", "BaseExcess": "base_excess",
    "HCO3": "bicarbonate", "FiO2": "fio2", "pH": "ph", "PaCO2": "paco2", "SaO2": "sao2", "AST": "ast", "BUN": "bun",
    "Alkalinephos": "alp", "Calcium": "calcium", "Chloride": "chloride", "Creatinine": "creatinine",
    "Bilirubin_direct": "direct_bilirubin", "Glucose": "glucose", "Lactate": "lactate", "Magnesium": "magnesium",
    "Phosphate": "phosphate", "Potassium": "potassium", "Bilirubin_total": "bilirubin", "TroponinI": "troponin",
    "Hct": "haematocrit", "Hgb": "haemoglobin", "PTT": "aptt", "WBC": "wbc", "Fibrinogen": "fibrinogen",
    "Platelets": "platelets",
}  # fmt: skip
REQUIRED = ("iculos", "age", "hr")
LAST_FAIR_HOUR = 58
"""Records without sepsis nearly all stop by then, so a later hour gives its label away."""
LABEL_LEADS_BY_HOURS = 6

SOURCE = (
    "Hourly intensive-care stays with Sepsis-3 labels, in the form of the PhysioNet/Computing in Cardiology Challenge "
    "2019 (Reyna et al., Crit Care Med 48(2):210-217; doi:10.13026/v64v-d857; CC BY 4.0 and ODbL 1.0). Records without "
    f"sepsis nearly all stop by hour {LAST_FAIR_HOUR}. In later hours the septic are thinned to the earlier odds for "
    "fitting, and only the hour-matched and long-stay figures and the share of high hours count them."
)

_FACTS = ("age", "gender", "unit1", "unit2", "hospadmtime")
_MEASURES = np.array([INDEX[measure] for measure in COLUMNS.values()])
_SCALES = np.array([{"FiO2": 100, "Glucose": 1 / GLUCOSE_MG_DL_PER_MMOL_L}.get(column, 1) for column in COLUMNS])
_SEXES: dict[float, Sex] = {1: "male", 0: "female"}


def read_parquet(path: Path) -> Iterator[Case]:
    try:
        table = pd.read_parquet(path).rename(columns=plain)
    except ValueError:
        raise InputError(f"{path}: not a readable Parquet file") from None
    return read_stays(table, path)


def read_psv(paths: Sequence[Path], where: Path) -> Iterator[Case]:
    """One file a patient, named for them. Files with the same header are parsed together, for speed."""
    rows: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path in paths:
        if not (header := find_header(text := text_of(path), REQUIRED)):
            raise InputError(f"{path}: no header row with the columns ICULOS, Age and HR")
        names, separator, start = header
        lines = [line for line in text[start:].splitlines() if line.strip(f' {separator}"')]
        if short := [line for line in lines if line.rstrip().count(separator) < len(list(filter(None, names))) - 1]:
            raise InputError(f"{path}: a row has too few cells: {short[0][:60]!r}")
        rows[separator, *names] += [f'"{path.stem}"{separator}{line}' for line in lines]
    for (separator, *names), lines in rows.items():
        yield from read_stays(parse_rows("\n".join(lines), ["patient_id", *names], separator, where), where)


def read_stays(table: pd.DataFrame, where: Path) -> Iterator[Case]:
    if lacking := [column for column in ("patient_id", *REQUIRED) if column not in table]:
        raise InputError(f"{where}: the column {lacking[0]} is missing")

    def columns(*names: str) -> Values:
        absent = np.full(len(table), np.nan)
        return np.column_stack([numbers(table, name, where) if name in table else absent for name in names])

    values, facts = columns(*map(plain, COLUMNS)) * _SCALES, columns(*_FACTS)
    hours, labels = columns("iculos", "sepsislabel").T
    whole_hours = (np.abs(hours) < 1e6) & (np.floor(hours) == hours)
    if not whole_hours.all():
        raise InputError(f"{where}: every row needs a whole number of hours in ICULOS")
    if not np.isin(labels[~np.isnan(labels)], (0, 1)).all():
        raise InputError(f"{where}: SepsisLabel must be 0 or 1")
    for patient, found in table.groupby("patient_id", sort=False).indices.items():
        rows = found[hours[found].argsort()]
        if (np.diff(hours[rows]) == 0).any():
            raise InputError(f"{where}: patient {patient} has two rows for one hour")
        yield _case(str(patient), hours[rows].astype(np.int64), values[rows], facts[rows[0]], labels[rows], where.stem)


def _case(patient: str, hours: Times, values: Values, facts: Values, labels: Values, site: str) -> Case:
    moments = DAY_ZERO + hours * HOUR
    row, column = (~np.isnan(values)).nonzero()
    readings = readings_at(_MEASURES[column], moments[row], values[row, column])
    # A fifth of hospital B's calcium is ionised, in mmol/L.
    ionised = (readings["measure"] == INDEX["calcium"]) & (readings["value"] < 3)
    readings["measure"][ionised] = INDEX["ionised_calcium"]

    age, gender, medical, surgical, admitted_at_hour = facts.tolist()
    ward_kind: WardKind = "icu"
    if medical == 1:
        ward_kind = "medical_icu"
    elif surgical == 1:
        ward_kind = "surgical_icu"
    admitted = DAY_ZERO + round(admitted_at_hour * HOUR) if admitted_at_hour < 0 else DAY_ZERO
    spell = Spell(admitted, DAY_ZERO, ward_kind=ward_kind)
    chart = Chart(patient_aged(patient, age, _SEXES.get(gender)), readings, [spell]).checked()
    onset = int(moments[labels == 1][0]) + LABEL_LEADS_BY_HOURS * HOUR if (labels == 1).any() else None
    return Case(chart, moments, hours, labels, onset, site, LAST_FAIR_HOUR, source=SOURCE)
