"""Cultures, drugs, procedures, conditions and visits."""

import pytest
from ward import (
    SNOMED,
    ago,
    assessed,
    chart_of,
    coded,
    culture,
    drug,
    encounter,
    event,
    latest,
    observation,
    ventilated,
)


@pytest.mark.parametrize(
    ("result", "grew"),
    [
        ("NO GROWTH.  ", 0),
        ("No growth at 48 hours", 0),
        ("Negative", 0),
        ("No organisms isolated", 0),
        ("Gram negative rods", 1),
        ("Coagulase-negative staphylococci", 1),
        ("Aerobic: no growth; anaerobic: Escherichia coli", 1),
        ("E. coli, ESBL negative", 1),
        ("Staphylococcus aureus, mecA not detected", 1),
        ("Coag negative staph", 1),
        ("No bacteria detected", 0),
        ("No growth to date. Positive results will be called.", 0),
        ("Culture in progress, will be updated if positive", None),
        ("Positive", 1),
        ("Pending", None),
        (None, None),
    ],
)
def test_a_culture_is_drawn_and_then_has_a_result(result, grew):
    found = latest(culture(20, result, issued=ago(1)))
    assert (found["blood_culture"], found.get("blood_culture_growth")) == (1, grew)


def test_an_isolate_may_be_a_member_of_its_culture():
    isolate = observation("634-6", valueCodeableConcept=coded("3092008", SNOMED, display="Staphylococcus aureus"))
    assessment = assessed([culture(20, hasMember=[{"reference": f"Observation/{isolate['id']}"}]), isolate])
    assert assessment["findings"][0]["note"] == "Staphylococcus aureus"


RXNORM = "http://www.nlm.nih.gov/research/umls/rxnorm"
STARTED = {"antibiotic": 1, "antibiotic_start": 1}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (drug("Piperacillin-Tazobactam 4.5 g in dextrose 5%"), STARTED),
        (drug(None, medicationCodeableConcept=coded("11124", RXNORM)), STARTED),
        (drug(None, medicationCodeableConcept=coded("J01DH02", "http://www.whocc.no/atc")), STARTED),
        (
            drug(
                None,
                medicationReference={"reference": "#m"},
                contained=[{"resourceType": "Medication", "id": "m", "code": {"text": "cefepime"}}],
            ),
            STARTED,
        ),
        (drug("erythromycin ophthalmic ointment"), {}),
        (drug("gentamicin", dosage={"route": coded("6064005", SNOMED)}), {}),
        (drug("vancomycin", status="not-done"), {}),
        (drug("Ceftriaxone 1 g in lidocaine IM"), STARTED),
        (drug("Amoxicillin oral drops"), STARTED),
        (drug("Vancomycine"), STARTED),
        (drug("cefdinir"), STARTED),
        (drug("erythromycin 0.5% oint"), {}),
        (drug("epinephrine", dosage={"route": {"text": "Intravenous (femoral line)"}}), {"vasoactive": 1}),
        (drug("norepinephrine", 240, status="in-progress"), {}),
        (drug("paracetamol"), {}),
        (drug("lidocaine with epinephrine"), {}),
        (drug("Noradrenaline", 5, rate=(0.3, "mcg/kg/min")), {"vasoactive": 1, "norepinephrine": 0.3}),
        (drug("norepinephrine", 5, rate=(8, "mL/h")), {"vasoactive": 1}),
        (drug("Insulin - Regular", 5, rate=(3, "units/hour")), {"insulin": 3}),
        (drug("insulin glargine"), {"insulin_dose": 1}),
        (drug("Dextrose 10%", 5, rate=(50, "mL/hour")), {"iv_glucose": 5}),
        (drug("Jevity 1.5", 5, rate=(50, "mL/h")), {"unmeasured_feed": 1}),
    ],
)
def test_drugs(given, expected):
    assert latest(given) == expected


def test_a_dose_by_the_minute_is_divided_by_the_weight():
    assert (
        latest(observation("weight", 80, hours=100), drug("norepinephrine", 5, rate=(8, "ug/min")))["norepinephrine"]
        == 0.1
    )


def test_only_the_first_dose_of_a_course_is_a_start():
    course = [drug("ceftriaxone", hours) for hours in (100, 76, 52, 28, 4)]
    assert "antibiotic_start" not in latest(*course)
    assert assessed([*course, drug("vancomycin", 3)])["latest"]["antibiotic_start"]["note"] == "vancomycin"


def test_procedures_and_conditions():
    line = event("Procedure", "p1", status="completed", code=coded("233527006", SNOMED), performedDateTime=ago(3))
    pneumonia = event("Condition", "p1", code=coded("J18.9", "http://hl7.org/fhir/sid/icd-10-cm"), recordedDate=ago(5))
    assert latest(ventilated(200), line, pneumonia) == {"ventilation": 1, "central_line": 1, "lung_infection": 1}
    carrier = pneumonia | {"code": coded("Z22.330", "http://hl7.org/fhir/sid/icd-10-cm")}
    assert latest(carrier) == {"maternal_gbs": 1}
    assert latest(pneumonia | {"clinicalStatus": coded("resolved")}) == {"lung_infection": 0}
    assert latest(pneumonia | {"verificationStatus": coded("refuted")}) == {"lung_infection": 0}


def test_a_dose_is_divided_by_the_newest_weight_that_was_known_when_it_began():
    weights = [
        observation("weight", 40, hours=50, issued=ago(6)),
        observation("weight", 80, hours=20),
        observation("weight", 160, hours=10, issued=ago(2)),
    ]
    assert latest(*weights, drug("norepinephrine", 5, rate=(8, "ug/min")))["norepinephrine"] == 0.1


def part_of(name):
    return {"partOf": {"reference": f"Encounter/{name}"}}


@pytest.mark.parametrize(
    ("encounters", "stay"),
    [
        ([encounter(id="a")], "a"),
        ([encounter(id="c", **part_of("b")), encounter(id="b", **part_of("a")), encounter(id="a")], "a"),
        ([encounter(id="b", **part_of("a")), encounter(id="a", subject={"reference": "/Patient/p1"})], "a"),
        ([encounter(id="b", **part_of("a")), encounter("mother", id="a")], "b"),
        ([encounter(id="b", **part_of("a")), encounter(id="a", **part_of("b"))], "a"),
    ],
)
def test_a_stay_is_the_patients_own_outermost_encounter(encounters, stay):
    assert {spell.stay for spell in chart_of(encounters).spells} == {f"Encounter/{stay}"}


def test_any_white_space_in_a_wards_name_is_a_space():
    assessment = assessed([encounter(location=[{"location": {"display": "Medical\N{NO-BREAK SPACE}ICU"}}])])
    assert (assessment["unit"], assessment["ward"]) == ("medical_icu", "Medical ICU")
