"""The first two rules of the design, on seeded records and faults.

Whatever fails, a hook and a round agree, and neither says `low` where the whole record would not, except for a part
that the server has never given and the card names. The oracle is the path from a file, which fetches nothing.
"""

import json
import random
import threading
import uuid

import pytest
from flask import request
from hapi_unit import Unit
from nursery import born
from ward import (
    SHOCK,
    SNOMED,
    WELL,
    ago,
    assessed,
    bundle,
    charted,
    coded,
    culture,
    drug,
    encounter,
    event,
    in_card,
    observation,
    patient,
    ventilated,
)

TIERS = ["unknown", "low", "intermediate", "high"]
WELL_CHILD = {"heart_rate": 92, "respiratory_rate": 20, "temperature": 36.9, "systolic_bp": 104, "spo2": 98}
WELL_BABY = {"heart_rate": 135, "respiratory_rate": 44, "temperature": 36.9, "spo2": 98}
ERROR = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "exception"}]}
REFUSALS = [("", 400), ("", 403), ("", 404)]
FAILURES = [
    *REFUSALS,
    ("", 401),
    ("", 410),
    ("", 422),
    ("", 408),
    ("<html>", 200),
    (ERROR, 200),
    (bundle([ERROR]), 200),
]
# For each kind of request, the words with which a card may name it. A server can do without these.
NAMED = {
    "older results": "older cultures",
    "MedicationAdministration": "drugs",
    "Procedure": "procedures",
    "Condition": "conditions",
    "RelatedPerson": "relatives",
    "link": "link to the mother",
    "mother": "mother's",
    "Encounter": "encounters",
}
ASKED = [*NAMED, "Patient", "Observation", "Medication"]


def asked_for():
    """None for the roster, and for the search for merges."""
    kind, query = request.path.split("/")[2], request.args
    if kind == "Encounter" and "status" in query:
        return None
    if "-mum" in query.get("patient", ""):
        return "mother"
    if "link" in query:
        return "link" if "RelatedPerson" in query["link"] else None
    return "older results" if kind == "Observation" and "600-7" in query.get("code", "") else kind


def someone(draw, id, place):
    """A record as (what gives it, resource). Whatever makes the patient ill lies in one or two parts."""
    cohort = draw.choice(["adult", "adult", "child", "child", "newborn"])
    age_hours, values = {"adult": (500_000, WELL), "child": (70_000, WELL_CHILD), "newborn": (9, WELL_BABY)}[cohort]
    who, *facts = born(age_hours, 39 if cohort == "newborn" else None, id=id)
    base = [("Patient", who), ("Encounter", encounter(id, 8, location=place))]
    base += [("Observation", r) for r in (*facts, *charted(values, 3, id), *charted(values, 1, id))]

    def infusion(name):
        product = {"resourceType": "Medication", "id": f"{id}-{name}", "code": {"text": name}}
        given = drug(
            None, 2, rate=(0.3, "ug/kg/min"), of=id, medicationReference={"reference": f"Medication/{id}-{name}"}
        )
        return [("Medication", product), ("MedicationAdministration", given)]

    infected = ("Condition", event("Condition", id, code=coded("233604007", SNOMED), recordedDate=ago(5)))
    role = {"resourceType": "RelatedPerson", "id": id, "patient": {"reference": f"Patient/{id}"}}
    mother = patient(f"{id}-mum", link=[{"type": "seealso", "other": {"reference": f"RelatedPerson/{id}"}}])
    illnesses = [
        [],
        [("older results", culture(120, "Escherichia coli", of=id, status="final", issued=ago(1)))],
        [
            ("Observation", observation("temperature", 38.6, hours=0.2, of=id)),
            ("Observation", observation("neutrophils", 0.1, hours=4, of=id, category=None)),
        ],
    ]
    if cohort == "newborn":
        base += [("RelatedPerson", role | {"relationship": [coded("MTH")]}), ("link", mother)]
        illnesses += [[("mother", observation("temperature", 40, hours=10, of=mother["id"]))]] * 2
    else:
        illnesses += [[*infusion("norepinephrine"), *infusion("epinephrine"), infected]] * 2
        illnesses += [[("Observation", r) for r in charted(SHOCK | {"systolic_bp": 62, "diastolic_bp": 30}, 0.2, id)]]
        oxygen = [("Observation", r) for r in charted({"fio2": 80, "pao2": 60}, 0.2, id)]
        illnesses += [[("Procedure", ventilated(2, id)), infected, *oxygen]]
    return base, draw.choice(illnesses)


def a_prefetch(draw, id, base, illness):
    """As discovery asks for it, of the record now or a while ago, and perhaps damaged."""
    resources = [resource for _, resource in base + draw.choice([illness, []])]
    sent = {"patient": resources[0], "encounters": bundle(resources[1:2])}
    for key, category in (("vitals", "vital-signs"), ("labs", "laboratory")):
        own = [r for r in resources if r.get("subject") == {"reference": f"Patient/{id}"}]
        sent[key] = bundle([r for r in own if category in str(r.get("category"))])
    return draw.choice([None, None, sent, sent, sent | {"labs": ERROR}, {"vitals": sent["vitals"]}])


def tier_of(id, record):
    renamed = json.dumps([resource for _, resource in record]).replace(id, "p1")
    return assessed(json.loads(renamed))["tier"]


def try_seed(seed, start_site, put, set_fault, place):
    draw, lock, given = random.Random(seed), threading.Lock(), set()
    people = {id: someone(draw, id, place) for id in (f"s{uuid.uuid4().hex[:8]}" for _ in range(4))}
    never = {part: draw.choice(REFUSALS) for part in draw.sample(list(NAMED), draw.choice([0, 0, 1, 2]))}
    failing = {part: draw.choice(FAILURES) for part in draw.sample(ASKED, draw.choice([0, 1, 1, 2, 4]))}
    faults = dict(never)

    def fault():
        with lock:
            given.update({asked_for()} - set(faults))
        return faults.get(asked_for())

    set_fault(fault)
    here = start_site()
    here.hours = 0
    early = {id for id in people if draw.random() < 0.4}
    put([r for id, (base, illness) in people.items() for _, r in base + (illness if id in early else [])])
    with_token = draw.random() < 0.3
    token = {"fhirServer": here.settings.fhir_url, "fhirAuthorization": {"access_token": "users"}} if with_token else {}
    if draw.random() < 0.8:
        here.poll()
        for id in people if with_token else ():
            here.card(id, **token)
    put([resource for id, (_, illness) in people.items() if id not in early for _, resource in illness])
    faults.update(failing | never)
    has_given = set(given)

    def check(id, tier, not_offered):
        base, illness = people[id]
        named = {part for part, words in NAMED.items() if any(name.startswith(words) for name in not_offered)}
        if tier == "low":
            assert not named & (has_given - {"mother"}), "a part that the server has given is called not offered"
            assert tier_of(id, [(part, r) for part, r in base + illness if part not in named]) == "low"

    def hooks():
        tiers = {}
        for id in people:
            sent = a_prefetch(draw, id, *people[id])
            reply = here.call(id, prefetch=sent, **token)
            assert reply.status_code in (200, 412)
            card = reply.json["cards"][0] if reply.status_code == 200 else None
            found = in_card(card) if card else {"tier": "unknown"}
            assert all(name in card["detail"] for name in found.get("not_offered", ()))
            check(id, found["tier"], found.get("not_offered", ()))
            tiers[id] = found["tier"], sent is not None
        return tiers

    by_hook = hooks() if draw.random() < 0.5 else None
    by_round = here.poll()
    for id, (tier, had_prefetch) in (by_hook or hooks()).items():
        check(id, by_round[id].tier, by_round[id].not_offered)
        if had_prefetch and faults:  # it may bring what the server withholds
            assert TIERS.index(tier) >= TIERS.index(by_round[id].tier)
        else:
            assert tier == by_round[id].tier

    faults.clear()
    assert here.tiers() == {id: tier_of(id, base + illness) for id, (base, illness) in people.items()}


@pytest.mark.parametrize("seed", range(40))
def test_a_hook_and_a_round_agree_and_no_fault_looks_like_health(site, server, seed):
    def set_fault(fault):
        server.fault = fault

    try_seed(
        seed, lambda: site(fhir_url=server.url, hook_deadline_seconds=20), lambda r: server.put(r, 0), set_fault, None
    )


@pytest.mark.parametrize("seed", range(100, 110))
def test_the_same_on_hapi_and_postgresql(site, hapi, host, postgresql, seed):
    unit = Unit(hapi, host)

    def start_site():
        return site(**unit.settings, database_url=postgresql.new_database(), hook_deadline_seconds=20)

    def set_fault(fault):
        unit.before = fault

    place = [{"location": {"reference": f"Location/{unit.name}"}}]
    try_seed(seed, start_site, lambda resources: resources and unit.put(resources), set_fault, place)


def test_the_seeds_reach_every_tier_through_every_part():
    draw, raised_by = random.Random(0), set()
    for _ in range(60):
        base, illness = someone(draw, "someone", None)
        assert tier_of("someone", base) == "low"
        if tier_of("someone", base + illness) != "low":
            raised_by |= {part for part, _ in illness}
    assert raised_by == set(ASKED) - {"Patient", "Encounter", "RelatedPerson", "link"}
