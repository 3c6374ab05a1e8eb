"""Against the real HAPI FHIR JPA server. Each test has its own ids and its own location."""

import threading
import time
import uuid

import pandas as pd
import pytest
import requests
from flask import request
from hapi_unit import Unit
from nursery import SEPTIC_BABY, SEPTIC_TODDLER, born
from tables import some
from ward import (
    SHOCK,
    ago,
    charted,
    cli,
    coded,
    command,
    drug,
    environment,
    hook_call,
    in_card,
    observation,
    patient,
    refusal,
    running,
    ventilated,
)

from cds_service.records import changes
from cds_service.watch.pager import send_pages


@pytest.fixture
def unit(hapi, host):
    return Unit(hapi, host)


def search(hapi, query):
    page = requests.get(f"{hapi}/{query}&_count=200", headers={"Cache-Control": "no-cache"}).json()
    return [entry["resource"] for entry in page.get("entry", ())]


def validation_errors(hapi, resource):
    outcome = requests.post(f"{hapi}/{resource['resourceType']}/$validate", json=resource).json()
    return [issue["diagnostics"] for issue in outcome["issue"] if issue["severity"] in ("error", "fatal")]


def test_stays_through_hapi_score_as_they_do_in_evaluate(hapi, stays, tmp_path):
    table = some(stays, 3, 3).assign(patient_id=lambda t: t.patient_id + uuid.uuid4().hex[:6])
    table.to_parquet(tmp_path / "stays.parquet")
    assert cli("evaluate", tmp_path / "stays.parquet", "--predictions", tmp_path / "out.csv").returncode == 0
    expected = pd.read_csv(tmp_path / "out.csv").groupby("patient_id").tail(1).set_index("patient_id")
    ids = ",".join(expected.index)

    counts = []
    for _ in range(2):
        assert cli("replay", tmp_path / "stays.parquet", "--to", hapi).returncode == 0
        counts.append(
            requests.get(
                f"{hapi}/Observation?patient={ids}&_summary=count", headers={"Cache-Control": "no-cache"}
            ).json()["total"]
        )
    assert counts[0] == counts[1] > 500

    members = [{"entity": {"reference": f"Patient/{id}"}} for id in expected.index]
    group = requests.post(
        f"{hapi}/Group", json={"resourceType": "Group", "type": "person", "actual": True, "member": members}
    ).json()
    settings = {
        "fhir_url": hapi,
        "database_url": f"sqlite:///{tmp_path}/a.db",
        "write_back": True,
        "roster": f"Group/{group['id']}",
    }
    for _ in range(2):
        assert cli("poll", **settings).returncode == 0
    written = search(hapi, f"RiskAssessment?patient={ids}")
    assert len(written) == 6

    with running(
        command("serve", "--no-auth"), tmp_path / "log", env=environment(**settings | {"hook_deadline_seconds": 20})
    ) as (_, url):
        for resource in written:
            id = resource["subject"]["reference"].removeprefix("Patient/")
            [card] = requests.post(f"{url}/cds-services/sepsis-risk", json=hook_call(id)).json()["cards"]
            [prediction] = resource["prediction"]
            assert in_card(card)["probability"] == pytest.approx(expected.probability[id], rel=1e-5)
            assert prediction["probabilityDecimal"] == pytest.approx(100 * expected.probability[id], abs=1e-3)
            assert in_card(card)["tier"] == prediction["qualitativeRisk"]["text"] == expected.tier[id]

    one_of_each = {o["code"]["text"]: o for id in expected.index for o in search(hapi, f"Observation?patient={id}")}
    for resource in (
        *written,
        *search(hapi, f"Patient?_id={ids}"),
        *search(hapi, f"Encounter?patient={ids}"),
        *one_of_each.values(),
    ):
        assert validation_errors(hapi, resource) == []
        assert resource["resourceType"] == "RiskAssessment" or resource["meta"]["security"][0]["code"] == "HTEST"


def test_an_unknown_tier_is_written_and_valid(site, unit):
    unit.put(unit.admit(1, {}))
    site(**unit.settings, write_back=True).poll()
    [written] = search(unit.hapi, f"RiskAssessment?patient={unit.name}-1")
    assert validation_errors(unit.hapi, written) == []


def test_replay_does_not_overwrite_a_patient_who_is_not_test_data(unit, stays, tmp_path):
    unit.put([patient(unit.name)])
    some(stays, 1, 0).assign(patient_id=unit.name).to_parquet(tmp_path / "stay.parquet")
    assert "not test data" in refusal(cli("replay", tmp_path / "stay.parquet", "--to", unit.hapi))


def test_late_corrected_deleted_and_slowly_committed_results_change_the_next_round(site, unit, monkeypatch):
    monkeypatch.setattr(changes, "OVERLAP_SECONDS", 0)  # so that a commit of seconds outlasts it
    unit.put([*unit.admit(1), *unit.admit(2), patient(f"{unit.name}-bulk")])
    here, id = site(**unit.settings), f"{unit.name}-1"
    lactate = observation("lactate", 1.1, hours=6, of=id)

    def seen():
        found = here.poll()[id].latest
        return found["lactate"].value if "lactate" in found else None

    assert seen() is None
    unit.put([lactate])
    assert seen() == 1.1
    unit.put([observation("lactate", 5, hours=6, of=id, id=lactate["id"], status="corrected")])
    assert seen() == 5
    requests.delete(f"{unit.hapi}/Observation/{lactate['id']}").raise_for_status()
    assert seen() is None

    padding = [observation("heart_rate", 80, of=f"{unit.name}-bulk") for _ in range(3000)]
    slow = threading.Thread(target=unit.put, args=([observation("lactate", 7, of=id), *padding],))
    slow.start()
    while slow.is_alive():
        seen()
        time.sleep(0.2)
    assert seen() == 7


def test_results_that_are_dated_only_by_their_issue_are_found(site, unit):
    id, here = f"{unit.name}-1", site(**unit.settings, hook_deadline_seconds=20)
    unit.put([*unit.admit(1), *unit.admit(2)])
    here.poll()
    unit.put(
        [observation(name, value, of=id, effectiveDateTime=None, issued=ago(0.1)) for name, value in SHOCK.items()]
    )
    assert in_card(here.card(id))["tier"] == here.tiers()[id] == here.tiers()[id] == "high"


def test_a_merge_from_before_the_admission_is_found(site, unit):
    old, new = f"{unit.name}-old", f"{unit.name}-1"
    replaced = patient(old, link=[{"type": "replaced-by", "other": {"reference": f"Patient/{new}"}}])
    unit.put([*unit.admit(1), replaced, *charted(SHOCK, 0.2, old)])
    assert site(**unit.settings).tiers() == {new: "high"}


def test_treatments_that_began_long_ago_and_still_run_are_found(site, unit):
    id = f"{unit.name}-1"
    unit.put([*unit.admit(1), ventilated(300, id), drug("norepinephrine", 200, rate=(0.1, "ug/kg/min"), of=id)])
    assert {"ventilation", "norepinephrine"} <= set(site(**unit.settings).poll()[id].latest)


def test_a_hook_pages_by_offset_and_loses_no_row_even_to_a_deletion(site, unit):
    id = f"{unit.name}-1"
    rows = [observation(f"{number}-0", 1, "1", hours=number / 20, of=id) for number in range(180)]
    padding = [observation("heart_rate", 80, hours=number / 20, of=id) for number in range(320)]
    unit.put([patient(id), *padding[:100]])
    for part in (padding[100:150], rows, padding[150:]):
        unit.put(part)
    here = site(**unit.settings, hook_deadline_seconds=20)

    assert len(in_card(here.card(id))["skipped"]) == len(rows)  # each unknown code is listed, so each row is seen
    # It is the stored search, with its `_getpages` links, that makes HAPI wait half a second.
    assert not any("_getpages" in path for path in unit.requests)
    assert sum("_offset=200" in path or "_offset=400" in path for path in unit.requests) == 2

    doomed = [padding[0]]

    def delete_between_pages():
        if doomed and "_offset=200" in request.full_path:
            requests.delete(f"{unit.hapi}/Observation/{doomed.pop()['id']}")

    unit.before = delete_between_pages
    found = in_card(here.card(id))
    assert (len(found["skipped"]), doomed, found.get("gaps")) == (len(rows), [], None)


def test_a_quiet_round_for_200_patients_makes_a_tenth_of_the_requests(site, unit):
    unit.put([resource for number in range(200) for resource in unit.admit(number)])
    here = site(**unit.settings)
    assert set(here.tiers().values()) == {"low"}
    full_read = len(unit.requests)
    unit.put(charted(SHOCK, 0.1, f"{unit.name}-77"))
    unit.requests.clear()
    assert [id for id, tier in here.tiers().items() if tier != "low"] == [f"{unit.name}-77"]
    assert len(unit.requests) <= full_read / 10


def test_doctor(unit, tmp_path):
    unit.put(unit.admit(1))
    result = cli(
        "doctor", fhir_url=unit.hapi, locations=f'["Location/{unit.name}"]', database_url=f"sqlite:///{tmp_path}/a.db"
    )
    assert result.returncode == 0, result.stdout
    assert "rounds ask only for what changed" in result.stdout


def test_each_cohort_gets_its_card(site, unit):
    people = {
        "newborn": (20, SEPTIC_BABY),
        "neonate": (1200, SEPTIC_BABY),
        "child": (22_000, SEPTIC_TODDLER),
        "adult": (400_000, SHOCK),
    }
    ids = {cohort: f"{unit.name}-{cohort}" for cohort in people}
    role = {
        "resourceType": "RelatedPerson",
        "id": unit.name,
        "patient": {"reference": f"Patient/{ids['newborn']}"},
        "relationship": [coded("MTH")],
    }
    mother = patient(
        f"{unit.name}-mum", link=[{"type": "seealso", "other": {"reference": f"RelatedPerson/{unit.name}"}}]
    )
    record = [role, mother, observation("temperature", 39.4, hours=21, of=mother["id"])]
    for cohort, (hours, values) in people.items():
        record += [*born(hours, 39 if cohort == "newborn" else 30, id=ids[cohort]), *unit.admit(cohort, values)[1:]]
    unit.put(record)
    here = site(**unit.settings, hook_deadline_seconds=20)
    for stored in (here.poll(), here.poll()):
        for cohort, id in ids.items():
            found = in_card(here.card(id))
            assert (found["cohort"], found["tier"]) == (stored[id].cohort, stored[id].tier) == (cohort, "high")
        assert stored[ids["newborn"]].latest["maternal_temperature"].value == 39.4


def test_one_patient_from_worsening_to_a_page_an_override_silence_and_a_break_through(site, unit, pager):
    id = f"{unit.name}-1"
    here = site(**unit.settings, page_url=pager.url, hook_deadline_seconds=20)

    def after(*resources):
        unit.put(resources) if resources else None
        here.poll()
        send_pages(here.service)
        return here.alert(id), len(pager.pages)

    assert after(*unit.admit(1)) == (None, 0)
    card, pages = after(*charted(SHOCK, 0.3, id))
    assert (card["indicator"], pages, after()[1]) == ("critical", 1, 1)
    for suggestion in card["suggestions"]:
        assert validation_errors(unit.hapi, suggestion["actions"][0]["resource"]) == []
    here.answer(card, "already-treated")
    assert after(*charted(SHOCK, 0.2, id)) == (None, 1)
    card, pages = after(drug("norepinephrine", 0.1, rate=(0.1, "ug/kg/min"), of=id))
    assert ("norepinephrine" in in_card(card)["concerns"], pages) == (True, 2)
