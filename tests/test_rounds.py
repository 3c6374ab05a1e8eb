import json

import pytest
from fhir.resources.R4B.riskassessment import RiskAssessment
from flask import redirect, request
from ward import (
    SHOCK,
    WELL,
    admitted,
    ago,
    bundle,
    charted,
    drug,
    encounter,
    in_card,
    observation,
    patient,
    prefetch,
    stored,
)

from cds_service import monitor

MANNERS = ["standard", "epic", "oracle"]


def group(*ids, **more):
    return {
        "resourceType": "Group",
        "id": "unit",
        "member": [{"entity": {"reference": f"Patient/{id}"}} for id in ids],
        **more,
    }


def test_inpatients_are_watched_until_they_leave_or_die(site, server):
    stay = encounter("a")
    server.put(
        [patient("a"), stay, *charted(SHOCK, of="a"), *admitted("b"), *admitted("c"), *admitted("clinic", kind="AMB")]
    )
    here = site(fhir_url=server.url)
    assert here.web.get("/readyz").status_code == 503
    assert here.tiers() == {"a": "high", "b": "low", "c": "low"}
    assert here.web.get("/readyz").status_code == 200
    server.put([stay | {"status": "finished"}, patient("b", deceasedDateTime=ago(0.1))], 0)
    assert here.tiers() == {"c": "low"}


def test_a_roster_by_location_holds_only_those_who_are_there_now(site, server):
    ward = {"location": {"reference": "Location/4"}}
    server.put(
        [
            *admitted("a", location=[ward]),
            *admitted("left", location=[ward | {"period": {"end": ago(2)}}]),
            *admitted("b"),
        ]
    )
    assert list(site(fhir_url=server.url, locations=["Location/4"]).tiers()) == ["a"]


def test_a_list_is_a_roster(site, server):
    entries = [{"item": {"reference": "Patient/a"}}, {"item": {"reference": "Patient/b"}, "deleted": True}]
    server.put([*admitted("a"), *admitted("b"), {"resourceType": "List", "id": "unit", "entry": entries}])
    assert site(fhir_url=server.url, roster="List/unit").tiers() == {"a": "low"}


@pytest.mark.parametrize("manner", MANNERS)
def test_patients_seen_in_hooks_are_watched_until_discharge_or_for_a_day(site, make_server, manner):
    server, stay = make_server(manner), encounter("a")
    server.put([patient("a"), stay, *charted(WELL, of="a"), patient("b"), *admitted("c")])
    here = site(fhir_url=server.url, roster="hooks")
    here.card("a")
    here.card("b")
    assert here.tiers() == {"a": "low", "b": "unknown"}
    here.hours = 25
    assert list(here.tiers()) == ["a"]
    server.put([stay | {"status": "finished", "period": {"start": ago(30), "end": ago(0)}}], 0)
    here.hours = 32
    assert here.tiers() == {}


@pytest.mark.parametrize("by_redirect", [False, True])
def test_a_merge_moves_the_watch(site, server, by_redirect):
    server.put([*admitted("old"), patient("new"), *charted(SHOCK, of="new")])
    if by_redirect:
        server.fault = lambda: redirect(f"{server.url}/Patient/new") if request.path.endswith("Patient/old") else None
    else:
        server.put(
            [patient("old", active=False, link=[{"type": "replaced-by", "other": {"reference": "Patient/new"}}])]
        )
    here = site(fhir_url=server.url)
    assert here.tiers() == here.tiers() == {"new": "high"}


def test_values_expire_though_nothing_changed(site, server):
    server.put(admitted("a", WELL))
    here = site(fhir_url=server.url, full_read_hours=100)
    assert here.tiers() == {"a": "low"}
    here.hours = 9
    assert here.tiers() == {"a": "unknown"}


@pytest.mark.parametrize("manner", MANNERS)
def test_late_corrected_withdrawn_deleted_and_slowly_committed_results_are_seen(site, make_server, manner):
    server, lactate = make_server(manner), observation("lactate", 1.1, hours=5, of="c")
    server.put([*(r for id in "abcde" for r in admitted(id)), group(*"abcde")])
    here = site(fhir_url=server.url, roster="Group/unit")

    def seen():
        found = here.poll()["c"]
        assert not found.gaps
        return found.latest["lactate"].value if "lactate" in found.latest else None

    assert seen() is None
    for change, expected in (
        ({}, 1.1),
        ({"valueQuantity": {"value": 5, "code": "mmol/L"}}, 5),
        ({"status": "entered-in-error"}, None),
        ({}, 1.1),
    ):
        server.put([lactate | change], 0)
        assert seen() == expected
    server.stand_in.delete("Observation", lactate["id"])
    assert seen() is None
    server.put([lactate], 1800)  # stamped long before the last round
    assert seen() == 1.1
    server.put([lactate | {"subject": {"reference": "Patient/d"}}], 0)
    assert seen() is None


def test_a_correction_stamped_in_the_past_is_caught_by_the_full_read(site, server):
    lactate = observation("lactate", 1, of="a")
    server.put([*admitted("a"), lactate])
    here = site(fhir_url=server.url)
    here.poll()
    server.put([observation("lactate", 5, of="a", id=lactate["id"])])
    here.hours = 7
    assert here.poll()["a"].latest["lactate"].value == 5


def test_a_server_that_ignores_the_list_of_patients_loses_nothing(site, server):
    server.put([*admitted("a"), *admitted("b")])
    here = site(fhir_url=server.url)
    here.poll()
    server.put(charted(SHOCK, 0.1, "b"), 0)
    server.fault = lambda: bundle([], total=0) if "," in request.args.get("patient", "") else None
    assert here.tiers() == {"a": "low", "b": "high"}


def test_one_patients_failure_is_theirs_alone(site, server, monkeypatch):
    server.put([r for id in ("a", "refused", "unreadable", "unjudged", "e", "f", "g") for r in admitted(id)])
    server.fault = lambda: ("", 500) if "Observation" in request.path and request.args["patient"] == "refused" else None
    to_chart, assess = monitor.to_chart, monitor.assess
    monkeypatch.setattr(monitor, "to_chart", lambda id, *a, **k: 1 / 0 if id == "unreadable" else to_chart(id, *a, **k))
    monkeypatch.setattr(
        monitor,
        "assess",
        lambda charts, *a: (
            1 / 0 if any(c.patient.id == "unjudged" and not c.gaps for c in charts) else assess(charts, *a)
        ),
    )
    here = site(fhir_url=server.url)
    assert here.tiers() == dict.fromkeys("aefg", "low") | dict.fromkeys(
        ("refused", "unreadable", "unjudged"), "unknown"
    )
    assert here.tally.good


def test_an_outage_keeps_the_high_high_makes_the_low_unknown_and_ends_no_watch(site, server):
    server.put([*admitted("a", SHOCK), *admitted("b")])
    here = site(fhir_url=server.url)
    here.poll()
    server.fault = lambda: ("", 401)
    assert (here.tiers(), here.tally.good) == ({"a": "high", "b": "unknown"}, False)
    server.fault = lambda: None
    assert (here.tiers(), here.tally.good) == ({"a": "high", "b": "low"}, True)


def test_an_incomplete_record_shows_what_is_alarming_and_is_no_recovery(site, server):
    server.put([*admitted("a"), *charted({"temperature": 38.2, "neutrophils": 0.2}, 0.3, "a")])
    here = site(fhir_url=server.url)
    assert here.tiers() == {"a": "high"}
    server.put(charted({"neutrophils": 3, "temperature": 37, "gcs": 14, "spo2": 93, "oxygen_flow": 1}, 0.1, "a"), 0)
    server.fault = lambda: ("", 401) if "Medication" in request.path else None
    for hours in range(1, 8):
        here.hours = hours
        found = here.poll()["a"]
        assert (found.tier, "drugs could not be read" in found.gaps[0]) == ("intermediate", True)
    assert here.store.patients.listed()[0].alert.open_episode.calm_since is None


@pytest.mark.parametrize("ill_in", ["hook", "round"])
def test_of_a_round_and_a_hook_that_overlap_the_higher_stands(site, server, ill_in):
    server.put(admitted("a"))
    here, other = site(fhir_url=server.url), site(fhir_url=server.url)
    here.hours, other.hours = 0, 0.01
    here.poll()

    def hook_meanwhile():
        if "Observation" in request.path and "code" not in request.args and once and once.pop():
            other.card("a", prefetch=prefetch(SHOCK if ill_in == "hook" else WELL, "a", 0.1))
            server.put(charted(SHOCK, 0.1, "a") if ill_in == "round" else [], 0)
            here.hours = 0.02

    once, server.fault = [True], hook_meanwhile
    assert here.tiers() == {"a": "high"}
    assert here.store.patients.listed()[0].alert.ringing_episode


def test_two_servers_in_one_database_do_not_mix(site, make_server):
    first, second = make_server(), make_server()
    first.put(admitted("a", SHOCK))
    second.put(admitted("a"))
    assert [site(fhir_url=server.url).tiers() for server in (first, second, first)] == [
        {"a": t} for t in ("high", "low", "high")
    ]


def test_write_back_on_a_change_of_tier_and_at_the_heartbeat(site, server):
    written = {}
    server.fault = lambda: (
        (written.update({request.path: json.loads(request.data)}) or "") if request.method == "PUT" else None
    )
    server.put(admitted("a"))
    site(fhir_url=server.url).poll()
    assert not written

    here, counts, probabilities = site(fhir_url=server.url, write_back=True), [], []
    for hours in (0.5, 0.5, 3, 5, 8):
        here.hours = hours
        probabilities.append(here.poll()["a"].probability)
        counts.append(len(written))
    assert counts == [1, 1, 1, 2, 3]
    _, heartbeat, unknown = (RiskAssessment.model_validate(resource).prediction[0] for resource in written.values())
    assert float(heartbeat.probabilityDecimal) == pytest.approx(100 * probabilities[3], abs=1e-4)
    assert (unknown.qualitativeRisk.text, unknown.probabilityDecimal) == ("unknown", None)


def test_a_write_that_failed_is_tried_again(site, server):
    server.put(admitted("a"))
    here = site(fhir_url=server.url, write_back=True)
    here.poll()
    assert here.tally.unwritten == 1
    server.fault = lambda: "" if request.method == "PUT" else None
    server.requests.clear()
    here.poll()
    assert here.tally.unwritten == 0
    assert sum("RiskAssessment" in path for path, _ in server.requests) == 1


def test_drugs_that_are_suddenly_refused_are_a_gap_and_ones_refused_at_first_are_asked_for_again(site, server):
    server.put([*admitted("a"), drug("meropenem", of="a"), drug("norepinephrine", 2, rate=(0.3, "ug/kg/min"), of="a")])
    here, found = site(fhir_url=server.url), []
    for refusing in (True, False, True):
        server.fault = lambda refusing=refusing: ("", 403) if refusing and "Medication" in request.path else None
        found.append((here.tiers()["a"], here.tally.incomplete))
    assert found == [("low", 0), ("high", 0), ("high", 1)]
    assert in_card(here.card("a"))["gaps"]
    assert stored(here.store)["a"].tier == "high"


def test_a_roster_that_is_wrongly_empty_discharges_no_one(site, server):
    server.put(admitted("a", SHOCK))
    here = site(fhir_url=server.url)
    here.poll()
    server.fault = lambda: bundle([]) if "Encounter" in request.path and "patient" not in request.args else None
    assert (here.tiers(), here.tally.good) == ({"a": "high"}, False)


def test_a_few_patients_who_time_out_do_not_blind_the_rest(site, server):
    server.put([resource for id in "abcdef" for resource in admitted(id)])
    server.fault = lambda: ("", 408) if request.path[-9:] in ("Patient/a", "Patient/b", "Patient/c") else None
    assert site(fhir_url=server.url).tiers() == dict.fromkeys("abc", "unknown") | dict.fromkeys("def", "low")
