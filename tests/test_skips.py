"""What is left out of a chart says what it was, and a newer decisive value that is left out rules out `low`."""

import json
import random
from datetime import timedelta

import msgspec
import pytest
from ward import (
    LOINC,
    NOW,
    SHOCK,
    WELL,
    ago,
    assessed,
    chart_of,
    charted,
    coded,
    cohorts,
    culture,
    drug,
    encounter,
    event,
    observation,
    patient,
    reasons,
    ventilated,
)

from fhir_mappings.readers.patient import BIRTH_TIME
from models.assess import assess

EARLIER = charted(WELL, hours=3)
BROKEN = {"valueQuantity": [1]}


def pulse(value=130, unit=None, hours=0.5, **fields):
    return observation("heart_rate", value, unit, hours, **fields)


def stored(hours):
    return {"lastUpdated": ago(hours)}


def infusion(name="norepinephrine", hours=2, until=None, **fields):
    return drug(name, hours, until, rate=(0.2, "ug/kg/min"), **fields)


def born_at(time):
    return {"birthDate": time[:10], "_birthDate": {"extension": [{"url": BIRTH_TIME, "valueDateTime": time}]}}


@pytest.mark.parametrize(
    ("resource", "kind", "measure", "sent", "time"),
    [
        (pulse(unit="furlong"), "unknown unit", "heart_rate", "furlong", ago(0.5)),
        (observation("8310-5", 39), "no unit", "temperature", None, ago(0.5)),
        (observation("8884-9", 7, "1"), "unknown code", None, f"{LOINC}|8884-9", ago(0.5)),
        (pulse(999), "implausible", "heart_rate", None, ago(0.5)),
        (pulse("fast"), "unreadable value", "heart_rate", None, ago(0.5)),
        (pulse(None), "no value", "heart_rate", None, ago(0.5)),
        (pulse(status="cancelled"), "withdrawn", "heart_rate", None, ago(0.5)),
        (pulse(status="unknown"), "status", "heart_rate", None, ago(0.5)),
        (pulse(hours=-1), "future", "heart_rate", None, ago(-1)),
        (pulse(hours=-1, meta=stored(2)), "future", "heart_rate", None, ago(2)),
        (pulse(effectiveDateTime=ago(20)[:-1]), "time", "heart_rate", None, ago(8)),
        (pulse(effectiveDateTime="2020-02"), "time", "heart_rate", None, "2020-02-29T23:59:59Z"),
        (pulse(effectiveDateTime=None), "time", "heart_rate", None, None),
        (pulse(effectiveDateTime=None, meta=stored(2)), "time", "heart_rate", None, ago(2)),
        (pulse(**BROKEN), "invalid", "heart_rate", None, ago(0.5)),
        (pulse(of="p2"), "other patient", None, None, None),
        (culture(20, "see note", issued=ago(1)), "unreadable value", "blood_culture_growth", None, ago(1)),
        (drug("vancomycin", status="not-done"), "withdrawn", "antibiotic", None, ago(1)),
        (drug(None, medicationCodeableConcept=coded("V", "urn:x")), "unknown drug", None, "urn:x|V", ago(1)),
        (ventilated(3) | {"status": "not-done"}, "withdrawn", "ventilation", None, ago(3)),
    ],
)
def test_a_skip_says_what_it_was(resource, kind, measure, sent, time):
    [skip] = assessed([resource])["skipped"]
    assert (skip["kind"], skip.get("measure"), skip.get("sent"), skip.get("time")) == (kind, measure, sent, time)


@pytest.mark.parametrize(
    ("resource", "what", "cause"),
    [
        (pulse(hours=-55 / 60), "heart rate", "dated in the future"),
        (observation("lactate", 6, issued=ago(-1)), "lactate", "dated in the future"),
        (pulse(effectiveDateTime=ago(14)[:-1]), "heart rate", "time zone"),
        (pulse(effectiveDateTime=None), "heart rate", "clear time"),
        (pulse(effectiveDateTime="secret", meta=stored(1)), "heart rate", "clear time"),
        (pulse(status="unknown"), "heart rate", "unknown status"),
        (pulse(status=None), "heart rate", "unknown status"),
        (pulse(unit="secret"), "heart rate", "unknown unit"),
        (observation("8310-5", 39.5), "temperature", "without a unit"),
        (observation("wbc", valueString="secret", hours=40), "white count", "not understood"),
        (observation("temperature", 103), "temperature", "plausible"),
        (pulse(**BROKEN), "heart rate", "not valid FHIR"),
        (observation("85354-9", component=[observation("systolic_bp", **BROKEN)]), "blood pressure", "not valid FHIR"),
        (observation("85353-1", contained=[pulse(**BROKEN)]), "heart rate", "not valid FHIR"),
        (pulse() | {"resourceType": "observation"}, "heart rate", "not valid FHIR"),
        (pulse() | {"resourceType": "Observ\udce4tion"}, "entry", "not valid FHIR"),
        (pulse(float("nan")), "heart rate", "not understood"),
        (pulse(code="secret"), "entry", "not valid FHIR"),
        (7, "entry", "not valid FHIR"),
        (culture(50, "secret", issued=ago(20)), "blood-culture result", "not understood"),
        (culture(50, "E. coli", status="unknown"), "blood-culture result", "unknown status"),
        (infusion(hours=30, status="unknown", meta=stored(30)), "vasoactive drug", "unknown status"),
        (infusion(effectivePeriod={"start": "0001-01-01T00:00:00+01:00"}), "vasoactive drug", "clear time"),
        (infusion(hours=-1), "vasoactive drug", "future"),
        (infusion(dosage=[]), "vasoactive drug", "not valid FHIR"),
        (
            infusion(
                None,
                medicationReference={"reference": "#m"},
                contained=[{"resourceType": "Medication", "id": "m", "code": "secret"}],
            ),
            "vasoactive drug",
            "not valid FHIR",
        ),
    ],
)
def test_a_newer_key_value_that_is_unread_rules_out_low(resource, what, cause):
    assessment = assessed([*EARLIER, resource])
    [gap] = assessment["gaps"]
    assert assessment["tier"] == "unknown"
    assert gap.startswith(f"a newer {what} could not be read: it is ")
    assert cause in gap
    assert "secret" not in gap


@pytest.mark.parametrize(
    "resource",
    [
        pulse(status="entered-in-error"),
        pulse(unit="furlong", status="cancelled"),
        pulse(status="entered-in-error", **BROKEN),
        pulse(status="registered", valueQuantity=None),
        pulse(None, status="unknown"),
        pulse(None, dataAbsentReason=coded("error"), valueString="n/a"),
        pulse(0),
        observation("temperature", 0, "[degF]"),
        pulse(of="p2"),
        pulse(of="p2", **BROKEN),
        observation("8884-9", 7, "1"),
        observation("8884-9", **BROKEN),
        observation("crp", 7, "furlong"),
        observation("2708-6", 93, "furlong"),
        pulse(unit="furlong", hours=3),
        pulse(unit="furlong", hours=4),
        pulse(code="8867-4", hours=4),
        pulse(effectiveDateTime=ago(16)[:-1]),
        pulse(effectiveDateTime=ago(1)[:-1], meta=stored(4)),
        pulse(hours=-24 * 365, meta=stored(4)),
        observation("lactate", 6, "furlong", hours=13),
        culture(5, "Pending", status="unknown"),
        encounter(period=[]),
        infusion(status="not-done"),
        infusion(hours=9, until=2, status="unknown"),
        infusion("paracetamol", dosage=[]),
        drug("lidocaine with epinephrine", 0.5, status="unknown"),
    ],
)
def test_any_other_skip_leaves_a_patient_low(resource):
    assessment = assessed([*EARLIER, resource])
    assert assessment["skipped"]
    assert (assessment["tier"], assessment.get("gaps")) == ("low", None)


def test_one_cause_makes_one_gap_and_what_was_read_can_still_be_high():
    ahead = charted({"heart_rate": 70, "systolic_bp": 120, "diastolic_bp": 70, "lactate": 1}, hours=-1)
    assessment = assessed([*charted(SHOCK), *ahead])
    assert assessment["tier"] == "high"
    assert assessment["gaps"] == [
        "a newer heart rate, blood pressure and lactate could not be read: they are dated in the future"
    ]


def test_a_monitor_whose_clock_runs_ahead_is_not_taken_for_current():
    pulses = [pulse(70, hours=minutes / 60 - 1, meta=stored(minutes / 60)) for minutes in range(2, 120, 2)]
    assert assessed([*EARLIER, *pulses])["tier"] == "unknown"


def test_a_moment_in_the_past_misses_only_what_had_been_charted_by_then():
    chart = chart_of([*EARLIER, pulse(hours=0.5), pulse(unit="furlong", hours=1)])
    tiers = [assess([chart], NOW - timedelta(hours=hours), cohorts(), live=False)[0].tier for hours in (2, 0.75, 0)]
    assert tiers == ["low", "unknown", "low"]


def test_what_is_unread_on_a_mothers_record_is_no_gap_in_her_infants():
    hers = encounter("mother")
    own = encounter(partOf={"reference": f"Encounter/{hers['id']}"})
    unread = [pulse(of="mother", status="unknown"), pulse(of="mother", **BROKEN)]
    assessment = assessed([patient(**born_at(ago(5))), hers, own, *unread])
    assert (len(assessment["skipped"]), assessment.get("gaps")) == (2, None)


@pytest.mark.parametrize(
    ("died", "rest", "contradiction"),
    [
        ("1900-01-01", [], "before the birth"),
        (ago(20), [encounter(hours=10)], "before the start of a stay"),
        (ago(26), [], "more than a day after it"),
    ],
)
def test_a_death_that_the_record_contradicts_is_not_believed(died, rest, contradiction):
    assessment = assessed([patient(deceasedDateTime=died), *charted(SHOCK), *rest])
    [reason] = reasons(assessment)
    assert (assessment["tier"], contradiction in reason) == ("high", True)


@pytest.mark.parametrize(
    "record",
    [
        [patient(deceasedDateTime=ago(20)), encounter(hours=30), *charted(SHOCK)],
        [patient(deceasedDateTime=ago(48)), pulse(0)],
        [patient(deceasedDateTime=ago(48)[:10], **born_at(ago(48))), encounter(hours=48)],
        [patient(deceasedDateTime="1958-06-01", birthDate="1958")],
        [patient(deceasedBoolean=True), encounter(), *charted(SHOCK)],
    ],
)
def test_any_other_death_is(record):
    assert "deceased" in assessed(record)["reason"]


ODD_DATES = [
    "0001-01-01T00:00:00+01:00",
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00",
    "0001-01-01",
    "0001",
    "0000",
    "0000-00-00",
    "1753-01-01T00:00:00Z",
    "1800-01-01T00:00:00Z",
    "1800-01-01T01:00:00",
    "1969-12-31T23:59:60Z",
    "1970-01-01T00:00:00Z",
    "9999",
    "9999-12",
    "9999-12-31",
    "9999-12-31T23:59:59",
    "9999-12-31T23:59:59.999999999-23:59",
    "10000-01-01",
    "2027-02-30",
    "2026-W01-1",
    "٢٠٢٧",
    "9" * 400,
    "",
    1e308,
    -(10**30),
]


def dated_everywhere(date):
    """A record in which every dated field that we read takes its value from `date()`."""

    def period():
        return {"start": date(), "end": date()}

    birth = {"birthDate": date(), "_birthDate": {"extension": [{"url": BIRTH_TIME, "valueDateTime": date()}]}}
    place = {"location": {"display": "MICU"}, "period": period()}
    hers, outer = encounter("mother", period=period()), encounter(period=period())
    undated = {"effectiveDateTime": None}
    beats = {"origin": {"value": 400, "code": "ms"}, "dimensions": 1, "data": "0 9 4 7 " * 250}
    pneumonia = event("Condition", "p1", code=coded("J18.9", "http://hl7.org/fhir/sid/icd-10"))
    record = [
        patient(deceasedDateTime=date(), **birth),
        hers,
        outer | {"partOf": {"reference": f"Encounter/{hers['id']}"}},
        encounter(period=period(), location=[place], partOf={"reference": f"Encounter/{outer['id']}"}),
        pulse(effectiveDateTime=date(), issued=date()),
        pulse(999, effectiveDateTime=date()),
        pulse(effectiveDateTime=date(), **BROKEN),
        observation("temperature", 39, of="mother", effectiveDateTime=date()),
        observation("temperature", 39, effectiveInstant=date(), **undated),
        observation("lactate", 5, effectivePeriod=period(), issued=date(), **undated),
        observation("wbc", 20, effectiveTiming={"event": [date(), date()]}, **undated),
        observation("spo2", 90, effectiveTiming={"repeat": {"boundsPeriod": period()}}, **undated),
        observation("", code=coded("rupture_hours", "urn:sepsis-cds:measure"), valueDateTime=date()),
        observation("8339-4", 3, "kg", **undated),
        observation("8637-1", valueSampledData=beats, effectivePeriod=period(), **undated),
        culture(result="E. coli", effectiveDateTime=date()),
        culture(result="E. coli", effectiveDateTime=date(), issued=date()),
        *(infusion(name, effectivePeriod=period()) for name in ("norepinephrine", "insulin", "dextrose 10%")),
        *(infusion(name, effectivePeriod={"start": date()}) for name in ("dopamine", "cefepime")),
        *(drug("ampicillin", of=whose, effectiveDateTime=date(), status="in-progress") for whose in ("p1", "mother")),
        ventilated() | {"performedPeriod": period()},
        ventilated() | {"performedDateTime": date()},
        *(pneumonia | {"id": field, field: date()} for field in ("onsetDateTime", "recordedDate", "abatementDateTime")),
    ]
    return [resource | {"meta": {"lastUpdated": date()}} for resource in record]


@pytest.mark.parametrize("site_file", [{}, {"timezone": "Pacific/Kiritimati"}], ids=["no zone", "a zone"])
def test_no_date_keeps_a_patient_from_being_assessed(site_file):
    chance = random.Random(0)

    def date():
        return chance.choice(ODD_DATES) if chance.random() < 0.4 else ago(chance.choice([-1, 1, 5, 30, 400_000]))

    records = [dated_everywhere(lambda odd=odd: odd) for odd in ODD_DATES]
    records += [dated_everywhere(date) for _ in range(100)]
    charts = [chart_of([*record, observation("crp", 9)], **site_file) for record in records]
    for live in (True, False):
        for assessment in json.loads(msgspec.json.encode(assess(charts, NOW, cohorts(), live=live))):
            assert assessment["latest"]["crp"]["value"] == 9


def test_the_last_day_of_9999_is_no_end():
    running = infusion(effectivePeriod={"start": ago(5), "end": "9999-12-31T23:59:59-05:00"})
    assert assessed([running])["latest"]["vasoactive"]["value"] == 1
