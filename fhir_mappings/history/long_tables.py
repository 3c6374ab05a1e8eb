"""A site's history as a long table, a measurement a row, and its outcomes as a table of onsets.

Each row becomes the resource that an EHR would have sent, so that codes and units are read in the one usual way.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, tzinfo
from math import isnan
from pathlib import Path

import numpy as np
import pandas as pd

from fhir_mappings import resources as fhir
from fhir_mappings.charts import BIRTH_TIME, to_chart
from fhir_mappings.history.tables import numbers, plain, read_table, times
from fhir_mappings.medications import named
from fhir_mappings.times import instant, seconds
from fhir_mappings.vocabulary import LOINC, OWN, Vocabulary
from models.chart.chart import Chart
from models.chart.measures import BY_INDEX, HOUR
from models.errors import InputError

REQUIRED = ("patient_id", "birth", "time", "measure", "value")
OUTCOMES = ("patient_id", "onset")
_NAMES = {plain(m.label): m.name for m in BY_INDEX} | {m.name: m.name for m in BY_INDEX}
_SEXES = {"m": "male", "male": "male", "f": "female", "female": "female"}
_SUBJECT = "row"  # stands in for the patient, whose id need not be one that FHIR allows
_ABOUT = fhir.Reference(f"Patient/{_SUBJECT}")


def read_measurements(table: pd.DataFrame, where: Path, vocabulary: Vocabulary) -> Iterator[Chart]:
    table = table.reindex(columns=[*REQUIRED, "unit", "sex", "issued"], fill_value="")
    zone = vocabulary.timezone or UTC
    for column in ("time", "birth", "issued"):
        table[column] = _as_fhir(times(table, column, where, zone))
    is_number = table["value"].str.fullmatch(r"[-−]?[\d.,]*\d([eE][-+]?\d+)?")
    table["number"] = numbers(table[is_number], "value", where)
    concepts = {name: _concept(name) for name in table["measure"].unique()}
    for patient, rows in table.groupby("patient_id", sort=False):
        born, sex = (max(rows[column].unique(), key=len) for column in ("birth", "sex"))
        birth = fhir.Extended((fhir.Extension(BIRTH_TIME, born),))
        resources: list[fhir.Resource] = [
            fhir.Patient(id=_SUBJECT, gender=_SEXES.get(sex.lower()), birth_extensions=birth)
        ]
        columns = (rows[column].tolist() for column in ("time", "measure", "value", "number", "unit", "issued"))
        resources += (
            _resource(time, concepts[measure], *value) for time, measure, *value in zip(*columns, strict=True)
        )
        chart = to_chart(_SUBJECT, resources, vocabulary)
        yield replace(chart, patient=replace(chart.patient, id=str(patient)))


def read_outcomes(path: Path, zone: tzinfo | None) -> dict[str, list[int]]:
    table, onsets = read_table(path, OUTCOMES), defaultdict[str, list[int]](list)
    for patient, onset in zip(table["patient_id"], times(table, "onset", path, zone), strict=True):
        own = onsets[patient.removeprefix("Patient/")]
        if not np.isnan(onset):
            own.append(int(onset))
    if not any(onsets.values()):
        raise InputError(f"{path}: no patient has an onset")
    return dict(onsets)


def _concept(name: str) -> fhir.Concept:
    """From a measure's name or label, a drug's name, a LOINC code, or `system|code`."""
    if named(plain(name)):
        return fhir.Concept(text=plain(name))
    system, _, code = name.rpartition("|")
    if plain(name) in _NAMES:
        system, code = OWN, _NAMES[plain(name)]
    return fhir.Concept((fhir.Coding(system or (LOINC if re.fullmatch(r"\d+-\d", code) else ""), code),))


def _resource(time: str, concept: fhir.Concept, text: str, number: float, unit: str, issued: str) -> fhir.Resource:
    quantity = None if isnan(number) else fhir.Quantity(number, unit=unit)
    if not concept.text:
        yes_or_no = bool(number) if number in (0, 1) and not unit else None
        words = None if quantity else f"{text} {unit}".strip()
        return fhir.Observation(
            subject=_ABOUT,
            status="final",
            code=concept,
            effective_date_time=time,
            issued=issued or None,
            value_quantity=quantity,
            value_string=words,
            value_boolean=yes_or_no,
        )
    given = fhir.MedicationAdministration(subject=_ABOUT, status="completed", medication_codeable_concept=concept)
    if "/" in unit and time:  # a rate, which holds for the hour
        given.dosage = fhir.Dosage(rate_quantity=quantity)
        given.effective_period = fhir.Period(time, instant(seconds(time) + HOUR))
    else:
        given.effective_date_time = time
        if number == 0 or text.lower() in ("no", "false"):
            given.status = "not-done"
    return given


def _as_fhir(moments: "pd.Series[float]") -> "pd.Series[str]":
    codes, distinct = moments.factorize()
    texts = np.append(np.datetime_as_string(np.asarray(distinct).astype("datetime64[s]"), timezone="UTC"), "")
    return pd.Series(pd.array(texts, str).take(codes), moments.index)
