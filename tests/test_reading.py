"""The same patient gives the same chart, whatever the dialect."""

import json
import random
import tomllib
from importlib.resources import files

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ucumvert import PintUcumRegistry
from ward import (
    LOINC,
    SHOCK,
    WELL,
    ago,
    assessed,
    charted,
    coded,
    culture,
    drug,
    encounter,
    latest,
    observation,
    patient,
    reasons,
    ventilated,
)

from fhir_mappings.decoding import NotFhirError, decode
from models.chart.measures import MEASURES, shipped_rows


@pytest.mark.parametrize(
    ("code", "value", "unit", "measure", "expected"),
    [
        ("8310-5", 39.5, "Cel", "temperature", 39.5),
        ("8310-5", 100.4, "[degF]", "temperature", 38.0),
        ("8331-1", 103.1, "deg F", "temperature", 39.5),
        ("8310-5", 39.5, "°C", "temperature", 39.5),
        ("8310-5", 39.5, "C", "temperature", 39.5),
        ("8867-4", 88, "{beats}/min", "heart_rate", 88),
        ("8867-4", 88, "beats/minute", "heart_rate", 88),
        ("9279-1", 18, "br/min", "respiratory_rate", 18),
        ("76215-3", 16, "kPa", "systolic_bp", 120),
        ("8480-6", 120, "mm Hg", "systolic_bp", 120),
        ("59408-5", 0.94, "1", "spo2", 94),
        ("3150-0", 0.4, None, "fio2", 40),
        ("3150-0", 0.4, "%", "fio2", 40),
        ("3150-0", 40, None, "fio2", 40),
        ("3151-8", 500, "mL/min", "oxygen_flow", 0.5),
        *(
            ("6690-2", 12.5, unit, "wbc", 12.5)
            for unit in ("10*3/uL", "K/uL", "x10^3/µl", "10^3/μL", "/nL", "G/l", "GPt/l", "Tsd/µl", "10E9/L", "×10⁹/L")
        ),
        *(("6690-2", 12500, unit, "wbc", 12.5) for unit in ("/uL", "#/uL", "/mm3", "cells/uL")),
        ("4544-3", 0.42, "L/L", "haematocrit", 42),
        ("718-7", 120, "g/L", "haemoglobin", 12),
        ("59260-0", 7.45, "mmol/L", "haemoglobin", 12),
        ("1988-5", 4.2, "mg/dL", "crp", 42),
        ("76485-2", 47.6, "nmol/L", "crp", 5),
        ("33959-8", 2.5, "µg/l", "procalcitonin", 2.5),
        ("2345-7", 180.16, "MG/DL", "glucose", 10),
        ("2345-7", 10, "mmol/l", "glucose", 10),
        ("14118-4", 36.03, "mg/dL", "lactate", 4),
        ("2524-7", 4, "mEq/L", "lactate", 4),
        ("2744-1", 7.21, "units", "ph", 7.21),
        ("2019-8", 5.33, "kpa", "paco2", 40),
        ("30318-0", 6, "mmol/L", "base_excess", -6),
        ("14682-9", 176.8, "micromol/L", "creatinine", 2),
        ("22664-7", 10, "mmol/L", "bun", 28),
        ("14631-6", 34.2, "µmol/l", "bilirubin", 2),
        ("3255-7", 2.5, "g/L", "fibrinogen", 250),
        ("6301-6", 1.4, "Ratio", "inr", 1.4),
        ("2601-3", 1, "mmol/L", "magnesium", 2.43),
        ("19123-9", 2, "meq/L", "magnesium", 2.43),
        ("48065-7", 1500, "ng/mL FEU", "d_dimer", 1.5),
        ("48066-5", 750, "ng/mL", "d_dimer", 1.5),
        ("48065-7", 750, "ug/L{DDU}", "d_dimer", 1.5),
        ("29463-7", 154.324, "[lb_av]", "weight", 70),
        ("9187-6", 40, "cc", "urine", 40),
        ("9187-6", 40, "mL/h", "hourly_urine", 40),
        ("9192-6", 400, "mL/(24.h)", "daily_urine", 400),
        ("2021-4", 48, "mm[Hg]", "venous_pco2", 48),
        ("2746-6", 7.3, "[pH]", "venous_ph", 7.3),
        ("11556-8", 60, "mm[Hg]", "blood_po2", 60),
        ("2708-6", 93, "%", "sao2", 93),
    ],
)
def test_a_value_is_converted_by_the_unit_sent(code, value, unit, measure, expected):
    assert latest(observation(code, value, unit)) == {measure: expected}


def test_unit_sizes_agree_with_an_independent_ucum_library():
    registry, compared = PintUcumRegistry(), 0
    for kind, units in tomllib.loads((files("fhir_mappings") / "units.toml").read_text("utf-8")).items():
        (first, (first_size, *_)), *others = units.items()
        for unit, (size, *_) in others if kind not in ("temperature", "share") else ():
            ratio = (registry.from_ucum(unit) / registry.from_ucum(first)).to("dimensionless").magnitude
            assert size / first_size == pytest.approx(ratio, rel=1e-5), unit
            compared += 1
    assert compared > 30


def test_every_loinc_code_passes_its_check_digit():
    for row in shipped_rows("fhir_mappings", "codes.csv"):
        assert row["measure"] in MEASURES
        for code in row.get("loinc", "").split():
            digits = [int(digit) for digit in reversed(code.partition("*")[0].replace("-", ""))]
            assert sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0, code


@pytest.mark.parametrize(
    "code",
    [
        "55283-6",
        "8884-9",
        "61008-9",
        "8315-4",
        "8440-0",
        "96608-5",
        "8336-0",
        "56077-1",
        "5821-4",
        "32623-1",
        "4548-4",
        "2342-4",
        "2532-0",
        "2756-5",
        "2028-9",
        "2161-8",
        "5902-2",
        "7799-0",
        "3167-4",
        "14873-4",
        "28638-5",
        "8716-3",
    ],
)
def test_a_look_alike_code_is_not_read(code):
    assessment = assessed([observation(code, 7, "mg/dL")])
    assert "latest" not in assessment
    assert reasons(assessment) == [f"unknown code {LOINC}|{code}"]


@pytest.mark.parametrize(
    ("resource", "reason"),
    [
        (observation("heart_rate", 80, "furlong"), "unknown unit 'furlong' for heart_rate"),
        (observation("wbc", 12, "g/L"), "unknown unit 'g/L' for wbc"),
        (observation("1988-5", 12), "no unit for crp"),
        (observation("8310-5", 39.5), "no unit for temperature"),
        (observation("temperature", 101.3), "implausible value 101.3 for temperature"),
        (observation("heart_rate", 0), "implausible value 0 for heart_rate"),
        (observation("heart_rate", 1e300), "implausible value 1e+12 for heart_rate"),
        (observation("heart_rate", 80, status="entered-in-error"), "status is entered-in-error"),
        (observation("heart_rate", 80, status="cancelled"), "status is cancelled"),
        (observation("heart_rate", 80, hours=-1), "dated or issued in the future"),
        (observation("lactate", 3, issued=ago(-1)), "dated or issued in the future"),
        (observation("heart_rate", 80, of="p2"), "belongs to another patient"),
        (observation("heart_rate", 80, subject=None), "no subject"),
        (observation("heart_rate", 80, effectiveDateTime=None), "no time"),
        (observation("heart_rate", 80, effectiveDateTime="2026-05"), "the date has no day"),
        (observation("heart_rate", 80, effectiveDateTime="yesterday"), "unreadable time 'yesterday'"),
        (observation("heart_rate", 80, effectiveDateTime=ago(1)[:-1]), "the time has no zone"),
        (observation("heart_rate", dataAbsentReason=coded("error")), "no value for heart_rate"),
        (observation("wbc", "12,500", "/uL"), "ambiguous comma"),
        (observation("wbc", valueString="clotted"), "unreadable value 'clotted' for wbc"),
        (observation("wbc", "NaN"), "unreadable value 'NaN' for wbc"),
        (observation("crp", valueRange={"low": {"value": 1}}), "a range is no single value"),
        (observation("heart_rate", valueSampledData={"data": "1 2"}), "a waveform is no single value"),
        (observation("heart_rate", 80, code="8867-4"), "not valid FHIR"),
    ],
)
def test_what_cannot_be_used_is_listed_and_costs_only_itself(resource, reason):
    assessment = assessed([resource, observation("spo2", 97)])
    assert list(assessment["latest"]) == ["spo2"]
    [skipped] = assessment["skipped"]
    assert skipped["resource"] == f"Observation/{resource['id']}"
    assert reason in skipped["reason"]


def _local_first(o):
    riders = [{"system": "urn:oid:1.2.840.1", "code": "5"}, {"extension": []}, {"system": LOINC, "code": "8716-3"}]
    return o | {"code": {"coding": riders + o["code"]["coding"]}}


def _timed(**how):
    return lambda o: {k: v for k, v in o.items() if k != "effectiveDateTime"} | how


def _quantity(change):
    return lambda o: o | {"valueQuantity": change(o["valueQuantity"])}


def _as_text(o):
    quantity = o["valueQuantity"]
    return {k: v for k, v in o.items() if k != "valueQuantity"} | {
        "valueString": f"{quantity['value']} {quantity['code']}"
    }


DIALECTS = {
    "local codings first": _local_first,
    "absolute reference": lambda o: o | {"subject": {"reference": "https://ehr.example/fhir/Patient/p1"}},
    "versioned reference": lambda o: o | {"subject": {"reference": "Patient/p1/_history/3"}},
    "instant": _timed(effectiveInstant=ago(0.5)),
    "period": _timed(effectivePeriod={"start": ago(0.6), "end": ago(0.5)}),
    "open period": _timed(effectivePeriod={"start": ago(0.5)}),
    "timing": _timed(effectiveTiming={"event": [ago(0.5)]}),
    "issued alone": _timed(issued=ago(0.5)),
    "another zone": _timed(effectiveDateTime=ago(0.5 - 5.5)[:-1] + ".000+05:30"),
    "numbers as strings": _quantity(lambda q: q | {"value": str(q["value"])}),
    "decimal commas": _quantity(lambda q: q | {"value": str(q["value"]).replace(".", ",")}),
    "unit in the text": _quantity(lambda q: {"value": q["value"], "unit": q["code"], "code": "258814008"}),
    "all in a string": _as_text,
    "nulls for absent fields": lambda o: o | {"component": None, "issued": None},
    "a long id": lambda o: o | {"id": o["id"] * 3},
    "preliminary": lambda o: o | {"status": "preliminary"},
    "as a component": lambda o: (
        {k: v for k, v in o.items() if k != "valueQuantity"} | {"code": coded("85353-1"), "component": [o]}
    ),
    "within a panel": lambda o: observation("85353-1", contained=[o], hasMember=[{"reference": f"#{o['id']}"}]),
}


def essence(assessment):
    for value in (*assessment["latest"].values(), *assessment["findings"]):
        del value["resource"]
    return assessment


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_gives_the_same_assessment(dialect):
    assert essence(assessed(map(DIALECTS[dialect], charted(SHOCK)))) == essence(assessed(charted(SHOCK)))


def test_order_duplicates_and_empty_panels_change_nothing():
    record = [*charted(WELL, 9), *charted(SHOCK), observation("heart_rate", 120), observation("urine", 30, hours=4)]
    panel = observation("85353-1", hasMember=[{"reference": f"Observation/{o['id']}"} for o in record])
    for seed in range(5):
        muddled = [*record, *record[:9], *(o | {"id": o["id"] + "copy"} for o in record), panel]
        random.Random(seed).shuffle(muddled)
        assert essence(assessed(muddled)) == essence(assessed(record))


def test_the_later_version_of_a_resource_wins_in_either_order():
    first = observation("lactate", 6)
    stamped = first | {"meta": {"lastUpdated": ago(2)}}
    for old, new, expected in (
        (first, first | {"status": "entered-in-error"}, {}),
        (first, observation("lactate", 1.6, id=first["id"], status="corrected"), {"lactate": 1.6}),
        (stamped, observation("lactate", 1.6, id=first["id"], meta={"lastUpdated": ago(1)}), {"lactate": 1.6}),
    ):
        assert latest(old, new) == latest(new, old) == expected


def test_a_comparator_is_kept_and_counts_against_a_limit():
    assessment = assessed(
        [
            observation("crp", "<5"),
            observation("temperature", 38.4),
            observation("neutrophils", valueQuantity={"value": 0.5, "comparator": "<", "code": "10*9/L"}),
        ]
    )
    assert (assessment["latest"]["crp"]["comparator"], assessment["latest"]["crp"]["value"]) == ("<", 5)
    assert assessment["contributing_model"] == "neutropenic_fever"


def test_five_minutes_of_clock_skew_are_allowed():
    assert latest(observation("heart_rate", 80, hours=-4 / 60), observation("spo2", 90, hours=-6 / 60)) == {
        "heart_rate": 80
    }


def test_a_day_without_a_time_counts_from_its_start():
    found = assessed([observation("wbc", 9, effectiveDateTime=ago(24)[:10])])["latest"]["wbc"]
    assert found["time"] == ago(24)[:10] + "T00:00:00Z"


def test_a_leap_second_is_a_time():
    assert latest(observation("wbc", 9, effectiveDateTime=ago(1)[:17] + "60Z")) == {"wbc": 9}


def test_pulse_oximetry_counts_once_and_brings_its_oxygen():
    both = {"coding": [{"system": LOINC, "code": "2708-6"}, {"system": LOINC, "code": "59408-5"}]}
    parts = [observation("oxygen_flow", 6), observation("fio2", 40)]
    assert latest(observation("spo2", 95, code=both, component=parts)) == {"spo2": 95, "oxygen_flow": 6, "fio2": 40}


def test_one_absent_component_leaves_the_other():
    parts = [observation("systolic_bp", 107), {"code": coded("8462-4"), "dataAbsentReason": coded("not-performed")}]
    assert latest(observation("85354-9", component=parts)) == {"systolic_bp": 107}


def test_what_can_be_derived_is():
    differential = [observation(code, share, "%") for code, share in (("26505-8", 60), ("26508-2", 15), ("28541-1", 5))]
    gases = [observation("fio2", 50, hours=2), observation("pao2", 75), observation("2705-2", 35, "mm[Hg]", hours=0.1)]
    found = latest(*charted({"systolic_bp": 120, "diastolic_bp": 60, "wbc": 10}), *differential, *gases)
    assert (found["mean_bp"], found["pf_ratio"]) == (80, 150)
    assert (found["bands"], found["neutrophils"], found["it_ratio"]) == (1.5, 7.5, 0.25)


def test_a_measured_value_beats_a_derived_one_and_specimens_are_not_mixed():
    assert latest(*charted({"systolic_bp": 120, "diastolic_bp": 60, "mean_bp": 85}))["mean_bp"] == 85
    assert "bands" not in latest(observation("wbc", 10, hours=9), observation("bands_percent", 15))


def test_coded_and_worded_answers():
    parts = [
        {"code": coded(code), "valueCodeableConcept": coded(answer)}
        for code, answer in (("9267-6", "LA6555-2"), ("9270-0", "LA6560-2"), ("9268-4", "LA6566-9"))
    ]
    assert latest(observation("gcs", component=parts))["gcs"] == 12
    assert latest(observation("gcs", valueInteger=9)) == {"gcs": 9}
    assert latest(observation("67775-7", valueString="Voice")) == {"not_alert": 1}
    assert latest(observation("67775-7", valueCodeableConcept=coded("LA9340-6"))) == {"not_alert": 0}
    assert latest(patient(birthDate=ago(48)[:10]), observation("weight", valueString="7 lb 4 oz")) == {"weight": 3.289}


def test_a_site_maps_its_own_codes_units_answers_and_times():
    site_file = {
        "timezone": "Etc/GMT-2",
        "codes": {
            "urn:x|T": {"measure": "temperature", "unit": "°F"},
            "urn:x|V": "vancomycin",
            "urn:x|F": {"measure": "enteral", "carbohydrate": 20},
            "http://loinc.org|9279-1": "ignore",
        },
        "units": {"Schläge/min": "/min"},
        "answers": {"wach": 0},
    }
    record = [
        observation("", valueQuantity={"value": 102.2}, code=coded("T", "urn:x"), effectiveDateTime=ago(-1)[:-1]),
        observation("heart_rate", 91, "Schläge/min"),
        observation("respiratory_rate", 12),
        observation("67775-7", valueString="Wach"),
        drug(None, medicationCodeableConcept=coded("V", "urn:x")),
        drug(None, 4, rate=(50, "mL/h"), medicationCodeableConcept=coded("F", "urn:x")),
    ]
    assert latest(*record, **site_file) == {
        "temperature": 39,
        "heart_rate": 91,
        "not_alert": 0,
        "enteral_glucose": 10,
        "antibiotic": 1,
        "antibiotic_start": 1,
    }


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=12)
    | st.sampled_from(
        ["0001-01-01", "9999-12-31T23:59:59-14:00", "0000", "Patient/p1", "in-progress", ago(1), 1e308, -1]
    ),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["value", "code", "coding", "start", "end", "reference"]), inner, max_size=3)
    ),
    max_leaves=5,
)
SPECIMENS = [
    patient(
        deceasedBoolean=False, deceasedDateTime="2999", link=[{"type": "replaces", "other": {"reference": "Patient/0"}}]
    ),
    encounter(location=[{"location": {"display": "MICU"}, "period": {"start": ago(9), "end": ago(-1)}}]),
    observation(
        "crp", 9, issued=ago(0.1), component=[observation("systolic_bp", "90")], contained=[observation("wbc", 3)]
    ),
    culture(9, "E. coli", issued=ago(1)),
    drug("insulin", 9, 1, rate=(2, "U/h")),
    drug(
        "dopamine",
        9,
        dosage={"rateRatio": {"numerator": {"value": 1, "unit": "mg"}, "denominator": {"value": 1, "unit": "h"}}},
    ),
    ventilated(),
]


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@given(st.data())
def test_no_damage_to_a_resource_costs_more_than_that_resource(data):
    damaged = json.loads(json.dumps(SPECIMENS))
    for _ in range(6):
        holder, key = data.draw(st.sampled_from(list(_places(damaged))))
        holder[key] = data.draw(JSON)
    assert latest(*damaged, observation("spo2", 97))["spo2"] == 97


@given(st.binary(max_size=60) | JSON.map(lambda value: json.dumps({"resourceType": "Bundle", "entry": value}).encode()))
def test_any_bytes_are_read_or_refused(document):
    try:
        resources = decode(document).resources
    except NotFhirError:
        return
    assert all(resource.name for resource in resources)
