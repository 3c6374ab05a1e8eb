"""The Vienna bacteraemia data (Ratzinger et al., PLoS One 2014): one blood draw and one culture for each patient."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from fhir_mappings.history.tables import numbers
from fhir_mappings.history.undated import GLUCOSE_MG_DL_PER_MMOL_L, Holds, Sex, patient_aged, readings_by_row, seen_once
from models.errors import InputError
from models.training.cases import Case

REQUIRED = ("id", "age", "bloodculture")
# The data's dictionary misstates haemoglobin, which is in g/dL.
COLUMNS = {
    "wbc": Holds("wbc"),
    "neu": Holds("neutrophils"),
    "lym": Holds("lymphocytes"),
    "mono": Holds("monocytes"),
    "eos": Holds("eosinophils"),
    "baso": Holds("basophils"),
    "neur": Holds("neutrophils_percent"),
    "lymr": Holds("lymphocytes_percent"),
    "monor": Holds("monocytes_percent"),
    "eosr": Holds("eosinophils_percent"),
    "plt": Holds("platelets"),
    "hgb": Holds("haemoglobin"),
    "hct": Holds("haematocrit"),
    "rdw": Holds("rdw"),
    "mcv": Holds("mcv"),
    "crp": Holds("crp", 10),
    "glu": Holds("glucose", 1 / GLUCOSE_MG_DL_PER_MMOL_L),
    "crea": Holds("creatinine"),
    "bun": Holds("bun"),
    "gbil": Holds("bilirubin"),
    "sodium": Holds("sodium"),
    "potass": Holds("potassium"),
    "mg": Holds("magnesium", 2.4305),
    "phos": Holds("phosphate", 3.0974),
    "ca": Holds("calcium", 4.0078),
    "ap": Holds("alp"),
    "asat": Holds("ast"),
    "alat": Holds("alt"),
    "alb": Holds("albumin", 0.1),
    "aptt": Holds("aptt"),
    "fib": Holds("fibrinogen"),
}
SOURCE = (
    "One blood draw and culture for each patient, in the form of the Medical University of Vienna's data (Ratzinger et "
    "al., PLoS One 2014), as released by the STRATOS initiative."
)
_SEXES: dict[float, Sex] = {1: "male", 2: "female"}


def read_cultures(table: pd.DataFrame, where: Path) -> Iterator[Case]:
    table = table.reindex(columns=[*REQUIRED, "sex", *COLUMNS])
    readings = readings_by_row(table, COLUMNS, where)
    grew = table["bloodculture"].str.lower().map({"yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0})
    if grew.isna().any():
        raise InputError(f"{where}: BloodCulture must be yes or no, not {table['bloodculture'][grew.isna()].iloc[0]!r}")
    ages, sexes = numbers(table, "age", where), numbers(table, "sex", where)
    for name, age, sex, own, label in zip(table["id"], ages, sexes, readings, grew, strict=True):
        patient = patient_aged(name, age, _SEXES.get(sex))
        yield seen_once(patient, own, label, site=where.stem, source=SOURCE, model="bacteraemia")
