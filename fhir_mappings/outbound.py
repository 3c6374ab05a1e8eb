"""Charts and assessments as FHIR."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from fhir.resources.R4B.riskassessment import RiskAssessment

from fhir_mappings.readers.patient import BIRTH_TIME, SIMULATED
from fhir_mappings.times import instant
from fhir_mappings.vocabulary import CODES, LOINC, OWN
from models.assessment import Assessment
from models.chart.chart import Chart, Spell
from models.chart.measures import BY_INDEX, Measure
from models.chart.readings import STILL_RUNNING, Reading

Json = dict[str, Any]

_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_UCUM = "http://unitsofmeasure.org"
_TEST_DATA = {"security": [{"system": f"{_TERMINOLOGY}/v3-ActReason", "code": "HTEST", "display": "test health data"}]}
_RISK_CODES = {"low": "low", "intermediate": "moderate", "high": "high"}
# Each is a display that `Vocabulary.ward` reads back.
_WARD_NAMES = {
    "medical_icu": "Medical ICU",
    "surgical_icu": "Surgical ICU",
    "icu": "ICU",
    "neonatal_icu": "NICU",
    "paediatric_icu": "PICU",
}
_IDS = uuid.UUID("5d1b1c0e-6c0f-4b57-9a53-3f1d0c9a7e21")


def stable_id(*parts: object) -> str:
    """The same for the same parts, so that writing something twice replaces it."""
    return str(uuid.uuid5(_IDS, "|".join(map(str, parts))))


def risk_assessment(assessment: Assessment, resource_id: str, summary: str, outcome: str) -> Json:
    tier, model = assessment.tier, assessment.model(assessment.contributing_model)
    risk: Json = {"text": tier}
    prediction: Json = {"outcome": {"text": outcome}, "qualitativeRisk": risk, "rationale": summary}
    if tier != "unknown":
        risk["coding"] = [{"system": f"{_TERMINOLOGY}/risk-probability", "code": _RISK_CODES[tier]}]
        if assessment.probability is not None:
            prediction["probabilityDecimal"] = round(100 * assessment.probability, 4)  # R4 wants a percentage
    # Only named: a reference to an Observation that has since been deleted would have the write refused.
    basis = [{"display": finding.resource} for finding in assessment.findings if finding.resource]
    resource = RiskAssessment.model_validate({
        "status": "final",
        "id": resource_id,
        "code": {"text": "Sepsis risk"},
        "method": {"text": f"sepsis-cds {model.name} {model.version or ''}".strip() if model else "sepsis-cds"},
        "occurrenceDateTime": assessment.at,
        "subject": {"reference": f"Patient/{assessment.patient}"},
        "basis": basis or None,
        "prediction": [prediction],
    })  # fmt: skip
    return msgspec.json.decode(resource.model_dump_json(), type=Json)


def service_request(patient: str, encounter: str | None, codes: Sequence[str], label: str) -> Json:
    """A draft order, by `system|code`."""
    codings = [_coding(*code.rsplit("|", 1)) for code in codes]
    return {
        "resourceType": "ServiceRequest",
        "status": "draft",
        "intent": "proposal",
        "priority": "stat",
        # Epic reads the class of order from this.
        "category": [{"coding": [{"system": f"{_TERMINOLOGY}/medicationrequest-category", "code": "inpatient"}]}],
        "code": {"coding": codings, "text": label},
        "subject": {"reference": f"Patient/{patient}"},
        **({"encounter": {"reference": f"Encounter/{encounter.removeprefix('Encounter/')}"}} if encounter else {}),
    }


def chart_resources(chart: Chart, shift: int = 0) -> Iterator[tuple[int, Json]]:
    """A chart as test data, `shift` seconds later, each resource with the time at which it appears.

    Ids do not depend on the shift, so that loading a stay again moves it and makes no second copy.
    """
    patient, subject = chart.patient, {"reference": f"Patient/{chart.patient.id}"}
    person: Json = {"resourceType": "Patient", "id": patient.id, "meta": _TEST_DATA, "gender": patient.sex or "unknown"}
    if patient.simulated:
        person["meta"] = _TEST_DATA | {"tag": [_coding(*SIMULATED)]}
    if patient.born is not None:
        born = instant(patient.born + shift)
        person |= {"birthDate": born[:10], "_birthDate": {"extension": [{"url": BIRTH_TIME, "valueDateTime": born}]}}
    yield -STILL_RUNNING, person
    for number, spell in enumerate(chart.spells):
        encounter = {"id": stable_id(patient.id, "stay", number), "subject": subject, **_encounter(spell, shift)}
        yield spell.start + shift, encounter
    charted = chart.readings.compress(chart.readings["derived"] == 0)
    for reading in map(Reading._make, charted.tolist()):
        measure, known = BY_INDEX[reading.measure], reading.known + shift
        observation = {"id": stable_id(patient.id, measure.name, reading.time, reading.value), "subject": subject}
        yield known, observation | _observation(measure, reading.value, reading.time + shift, known)


def _coding(system: str, code: str) -> Json:
    return {"system": system, "code": code}


def _encounter(spell: Spell, shift: int) -> Json:
    ended = {} if spell.end == STILL_RUNNING else {"end": instant(spell.end + shift)}
    ward = _WARD_NAMES.get(spell.ward_kind or "ward", "Ward")
    places = [ward, spell.bed] if spell.bed else [ward]
    return {
        "resourceType": "Encounter",
        "meta": _TEST_DATA,
        "status": "finished" if ended else "in-progress",
        "class": {"system": f"{_TERMINOLOGY}/v3-ActCode", "code": "IMP"},
        "period": {"start": instant(spell.admitted + shift), **ended},
        "location": [
            {"location": {"display": name}, "period": {"start": instant(spell.start + shift), **ended}}
            for name in places
        ],
    }


def _observation(measure: Measure, value: float, time: int, known: int) -> Json:
    category = {"lab": "laboratory", "vital": "vital-signs"}.get(measure.kind, "exam")
    loinc = CODES[measure.name].loinc.split() if measure.name in CODES and measure.kind != "monitor" else []
    coding = {"system": LOINC, "code": loinc[0]} if loinc else {"system": OWN, "code": measure.name}
    quantity = {"value": round(value, measure.decimals), "unit": measure.unit, "system": _UCUM, "code": measure.unit}
    result: Json = {"status": "final", "valueQuantity": quantity}
    if measure.name == "blood_culture":  # that it was drawn. With any value, it would read back as having grown
        result = {"status": "registered"}
    elif not measure.unit:
        result = {"status": "final", "valueBoolean": bool(value)}
    return {
        "resourceType": "Observation",
        "meta": _TEST_DATA,
        "category": [{"coding": [{"system": f"{_TERMINOLOGY}/observation-category", "code": category}]}],
        "code": {"coding": [coding], "text": measure.label},
        "effectiveDateTime": instant(time),
        **({"issued": instant(known)} if known > time else {}),
        **result,
    }
