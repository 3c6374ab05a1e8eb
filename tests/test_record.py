"""Reading a record through faults: refusals, short searches, late results, long records and the stored copy."""

import json
import threading
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from flask import request
from monitor_feed import MonitorFeed
from nursery import WELL_BABY, WELL_TODDLER, born
from ward import (
    NOW,
    SHOCK,
    WELL,
    admitted,
    ago,
    assessed,
    bundle,
    chart_of,
    charted,
    coded,
    culture,
    drug,
    encounter,
    hook_call,
    in_card,
    latest,
    observation,
    prefetch,
    stored,
    ventilated,
)

from cds_service import monitor
from cds_service.records import reader
from fhir_mappings.outbound import chart_resources

NEUTROPENIC = [observation("temperature", 38.6, hours=0.2), observation("neutrophils", 0.1, hours=2, category=None)]


def refuse(server, words, reply):
    server.fault = lambda: reply if words in request.full_path else None


def toddler_on(*names, display=None):
    record = [*born(20_000), encounter(), *charted(WELL_TODDLER), culture(3)]
    for name in names:
        pointer = {"reference": f"Medication/{name}"} | ({"display": display} if display else {})
        record.append({"resourceType": "Medication", "id": name, "code": {"text": name}})
        record.append(drug(None, 2, rate=(0.3, "ug/kg/min"), medicationReference=pointer))
    return record


class TestAHook:
    @pytest.mark.parametrize("watched", [True, False])
    @pytest.mark.parametrize("hours_old", [0.5, 3])
    def test_never_knows_less_than_a_round(self, site, server, watched, hours_old):
        server.put([*admitted("p1"), *NEUTROPENIC])
        here = site(fhir_url=server.url)
        if watched:
            here.poll()
        assert in_card(here.card(prefetch=prefetch(WELL | {"wbc": 7}, hours=hours_old)))["tier"] == "high"

    def test_has_the_stored_copy_when_the_server_is_down(self, site, server):
        server.put([*admitted("p1"), *NEUTROPENIC, *admitted("well")])
        here = site(fhir_url=server.url)
        here.poll()
        server.fault = lambda: ("", 408)
        assert [in_card(here.card(id, prefetch=prefetch(WELL, id)))["tier"] for id in ("p1", "well")] == [
            "high",
            "unknown",
        ]

    def test_asks_only_what_changed_and_leaves_the_copy_alone(self, site, server):
        server.put(admitted("p1"))
        here = site(fhir_url=server.url)
        here.poll()
        server.put([observation("lactate", 1.4)], 0)
        server.requests.clear()
        found = in_card(here.card(prefetch=prefetch({"wbc": 9})))["latest"]
        assert (found["lactate"]["value"], found["wbc"]["value"]) == (1.4, 9)
        assert all(
            "_lastUpdated" in path
            for path, _ in server.requests
            if "Observation" in path and "date=" in path and "code" not in path
        )
        server.fault = lambda: ("", 408)
        assert not {"wbc", "lactate"} & set(here.poll()["p1"].latest)

    def test_shows_the_shock_in_its_prefetch_while_the_server_is_slow(self, site, server):
        over = threading.Event()
        server.fault = lambda: str(over.wait())
        try:
            card = site(fhir_url=server.url, hook_deadline_seconds=0.3).card(
                prefetch={"all": bundle(admitted("p1", SHOCK))}
            )
        finally:
            over.set()
        assert (card["indicator"], "in time" in card["detail"]) == ("critical", True)

    def test_with_a_narrow_token_keeps_what_the_watch_has_and_names_the_part(self, site, server):
        server.put([*toddler_on("norepinephrine", "epinephrine"), *admitted("well")])
        here = site(fhir_url=server.url)
        here.poll()
        server.fault = lambda: ("", 403) if "Medication" in request.path else None
        token = {"fhirServer": server.url, "fhirAuthorization": {"access_token": "narrow"}}
        found = [in_card(here.card(id, **token)) for id in ("p1", "well")]
        assert [(one["tier"], one["not_offered"]) for one in found] == [("high", ["drugs"]), ("low", ["drugs"])]

    @pytest.mark.parametrize("status", [403, 404])
    def test_with_a_token_that_results_are_hidden_from_keeps_what_the_watch_has(self, site, server, status):
        server.put([*admitted("p1"), *NEUTROPENIC])
        here = site(fhir_url=server.url)
        here.poll()
        server.fault = lambda: {"Observation": bundle([], total=0), "Observation/": ("", status)}.get(
            request.path[6:18]
        )
        found = in_card(here.card(fhirServer=server.url, fhirAuthorization={"access_token": "narrow"}))
        assert (found["tier"], "left out some" in found["gaps"][0]) == ("high", True)

    @pytest.mark.parametrize(
        ("charted_meanwhile", "sent", "tier"),
        [(NEUTROPENIC, [], "high"), ([], [observation("systolic_bp", 70, hours=0.1, status="unknown")], "unknown")],
    )
    def test_that_a_round_overtakes_shows_the_less_reassuring_tier(self, site, server, charted_meanwhile, sent, tier):
        server.put(admitted("p1"))
        here, other = site(fhir_url=server.url), site(fhir_url=server.url)
        here.hours, other.hours = 0, 0.01
        assess = monitor.assess

        def round_meanwhile(*arguments):
            patch.undo()
            server.put(charted_meanwhile, 0)
            other.poll()
            here.hours = 0.02
            return assess(*arguments)

        (patch := pytest.MonkeyPatch()).setattr(monitor, "assess", round_meanwhile)
        assert in_card(here.card(prefetch={"more": bundle(sent)}))["tier"] == tier

    def test_for_a_patient_whom_the_server_lacks_takes_no_empty_search_for_an_answer(self, site, server):
        sent = prefetch(WELL)
        assert in_card(site(fhir_url=server.url).card(prefetch=sent))["tier"] == "low"
        del sent["labs"]
        assert in_card(site(fhir_url=server.url).card(prefetch=sent))["tier"] == "unknown"


class TestARefusal:
    @pytest.mark.parametrize("status", [400, 401, 403, 404, 500])
    def test_of_the_names_of_drugs_is_a_gap_until_the_next_round(self, site, server, status):
        server.put(toddler_on("norepinephrine", "epinephrine"))
        here = site(fhir_url=server.url)
        refuse(server, "Medication/", ("", status))
        assert "names of drugs" in here.poll()["p1"].gaps[0]
        assert stored(here.store)["p1"].tier != "low"
        server.fault = lambda: None
        assert here.tiers() == {"p1": "high"}

    def test_of_a_medication_that_its_reference_names_is_no_gap(self, site, server):
        server.put(toddler_on("one", display="paracetamol"))
        refuse(server, "Medication/", ("", 403))
        found = site(fhir_url=server.url).poll()["p1"]
        assert (found.tier, found.not_offered) == ("low", ["details of drugs"])

    @pytest.mark.parametrize("status", [400, 403, 404, 501])
    @pytest.mark.parametrize(
        ("words", "part"),
        [("MedicationAdmin", "drugs"), ("600-7", "older cultures and weights"), ("RelatedPerson", "relatives")],
    )
    def test_from_the_start_is_named_and_a_later_one_is_a_gap_for_anyone(self, site, server, words, part, status):
        def baby(id):
            return [*born(200, 39, id=id), encounter(id), *charted(WELL_BABY, of=id)]

        server.put(baby("p1"))
        refuse(server, words, ("", status))
        here = site(fhir_url=server.url)
        assert (here.tiers(), stored(here.store)["p1"].not_offered) == ({"p1": "low"}, [part])
        assert part in here.card()["detail"]
        server.fault = lambda: None
        assert here.poll()["p1"].not_offered == []
        server.put(baby("new"))
        refuse(server, words, ("", status))
        restarted = site(fhir_url=server.url)
        assert in_card(restarted.card("new"))["tier"] == "unknown"
        assert restarted.tiers() == {"p1": "unknown", "new": "unknown"}

    def test_of_the_search_for_all_observations_does_not_lose_the_uncategorised(self, site, server):
        server.put([*admitted("other"), *admitted("p1", kind="AMB"), *NEUTROPENIC])
        here = site(fhir_url=server.url)
        here.poll()
        server.fault = lambda: ("", 400) if "Observation" in request.path and "category" not in request.args else None
        assert in_card(here.card(prefetch=prefetch(WELL)))["tier"] != "low"
        server.put(charted(SHOCK, 0.1, "other"), 0)
        assert here.tiers() == {"other": "high"}  # by category
        server.fault = lambda: None
        assert in_card(here.card())["tier"] == "high"

    def test_that_has_lasted_a_week_means_that_the_part_is_no_longer_offered(self, site, server):
        server.put([*admitted("p1"), *charted(WELL, -169), ventilated()])
        here = site(fhir_url=server.url)
        here.hours = 0
        here.poll()
        refuse(server, "Procedure", ("", 403))
        assert here.poll()["p1"].gaps
        here.hours = 170
        assert "ventilation" not in here.poll()["p1"].latest
        assert (here.tiers(), stored(here.store)["p1"].not_offered) == ({"p1": "low"}, ["procedures"])


@pytest.mark.parametrize("manner", ["standard", "oracle"])
@pytest.mark.parametrize("kind", ["MedicationAdministration", "Observation"])
def test_a_search_that_comes_back_empty_loses_nothing_that_the_server_still_has(site, make_server, kind, manner):
    server = make_server(manner)
    server.put(toddler_on("norepinephrine", "epinephrine"))
    here = site(fhir_url=server.url, roster="hooks")
    here.card()
    here.poll()
    refuse(server, f"{kind}?", bundle([], total=0))
    for hours in (0, 0.1, 0.2):
        here.hours = hours
        found = here.poll()["p1"]
        assert (found.tier, "left out some" in found.gaps[0]) == ("high", True)


@pytest.mark.parametrize("by", ["hook", "round"])
@pytest.mark.parametrize("pending", [{}, {"status": "registered"}, {"status": "final", "valueString": "No growth"}])
def test_a_culture_that_is_updated_in_place_is_seen_however_late_it_shows(site, server, pending, by):
    drawn = culture(30, **pending)
    server.put([*admitted("p1"), *admitted("p2"), drawn])
    here = site(fhir_url=server.url)
    assert here.tiers()["p1"] == "low"
    server.put([drawn | {"status": "final", "valueString": "Escherichia coli", "issued": ago(0.3)}], 1000)
    assert (here.tiers()["p1"] if by == "round" else in_card(here.card())["tier"]) == "high"


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"effectiveDateTime": ago(-0.9)}, "future"),
        ({"effectiveDateTime": ago(0.1)[:-1]}, "time"),
        ({"status": "unknown"}, "status"),
        ({"category": "vital-signs"}, "valid"),
    ],
)
def test_no_one_is_low_while_newer_vital_signs_are_unread(site, fields, why):
    unread = [observation(name, SHOCK[name], hours=0.1, **fields) for name in WELL]
    here = site()
    here.hours = 0
    card = here.card(prefetch=prefetch(WELL, hours=3) | {"newer": bundle(unread)})
    assert (in_card(card)["tier"], why in card["detail"]) == ("unknown", True)


@pytest.mark.parametrize(
    "fields",
    [
        {"effectiveDateTime": "2027-01-02"},
        {"status": "registered"},
        {"subject": {"reference": "http://internal.example/fhir/Patient/p1"}},
        {"subject": {"identifier": {"value": "1"}}},
    ],
)
def test_nor_while_they_may_be_newer_or_may_be_the_patients(site, fields):
    here = site()
    here.hours = (datetime(2027, 1, 2, 12, tzinfo=UTC) - NOW) / timedelta(hours=1)
    unread = [observation(name, SHOCK[name], hours=0.1 - here.hours, **fields) for name in WELL]
    sent = prefetch(WELL, hours=3 - here.hours) | {"newer": bundle(unread)}
    assert in_card(here.card(prefetch=sent, fhirServer="https://ehr.example/fhir"))["tier"] == "unknown"


@pytest.mark.parametrize(("hours_old", "tier"), [(9, "unknown"), (200, "low")])
def test_a_newborn_is_not_low_while_the_mothers_temperature_is_unread(hours_old, tier):
    hers = [encounter("mum", id="hers"), observation("temperature", 39.6, "Grad", hours=hours_old + 1, of="mum")]
    own = [*born(hours_old, 39), encounter(partOf={"reference": "Encounter/hers"}), *charted(WELL_BABY)]
    assert assessed([*own, *hers])["tier"] == tier


@pytest.mark.parametrize(
    "labs",
    [
        *(
            bundle([{"resourceType": "OperationOutcome", "issue": [{"severity": "warning", "code": code}]}])
            for code in ("timeout", "too-costly", "transient")
        ),
        {"resourceType": "Bundle", "type": "batch-response", "entry": [{"response": {"status": "500"}}]},
        {"resourceType": "Bundle", "entry": [{"fullUrl": "https://ehr.example/fhir/Observation/1"}]},
    ],
)
def test_a_search_that_says_it_was_cut_short_is_no_empty_one(site, server, labs):
    assert in_card(site().card(prefetch=prefetch(WELL) | {"labs": labs}))["tier"] == "unknown"
    server.put(admitted("p1"))
    refuse(server, "Procedure", labs)
    assert site(fhir_url=server.url).tiers() == {"p1": "unknown"}


def test_a_replica_that_lags_does_not_undo_a_correction(site, server):
    first = observation("lactate", 1, meta={"versionId": "1"})
    server.put([*admitted("p1"), observation("lactate", 5, id=first["id"], meta={"versionId": "2"})])
    here = site(fhir_url=server.url)
    here.poll()
    server.put([first], 0)
    for here.hours in (0.1, 7):
        assert here.poll()["p1"].latest["lactate"].value == 5


@pytest.mark.parametrize("reply", [bundle(charted(WELL, of="a")), ("", 400), ("", 405), "<html>"])
def test_a_server_that_cannot_search_for_undated_results_is_not_asked_again(site, server, reply):
    server.put([*admitted("a"), *admitted("b"), *admitted("c")])
    server.fault = lambda: reply if "date:missing" in request.args else None
    assert set(site(fhir_url=server.url).tiers().values()) == {"low"}
    assert sum("missing" in path for path, _ in server.requests) <= 2  # with paging by offset, and without


def test_a_sterile_bottle_does_not_hide_one_that_cannot_be_read():
    bottles = [culture(9, "Escherichia coli", status="unknown"), culture(9, "No growth", status="final", issued=ago(1))]
    assert assessed([*admitted("p1"), *bottles])["tier"] == "unknown"


@pytest.mark.parametrize(("result", "growth"), [(None, None), ("No growth", 0), ("Escherichia coli", 1)])
def test_a_culture_goes_to_fhir_and_back(result, growth):
    chart = chart_of([culture(9, result)])
    again = latest(*(resource for _, resource in chart_resources(chart)))
    assert (again["blood_culture"], again.get("blood_culture_growth")) == (1, growth)


def test_hundreds_of_medications_take_a_few_requests(site, server):
    server.put(toddler_on("norepinephrine", "epinephrine", *(f"m{number}" for number in range(300))))
    assert in_card(site(fhir_url=server.url, hook_deadline_seconds=20).card())["tier"] == "high"
    assert sum(path.startswith(("/fhir/Medication?", "/fhir/Medication/")) for path, _ in server.requests) < 10


class TestALongRecord:
    """Six vital signs every ten minutes for four days, served oldest first. Those of p1 have just turned bad."""

    ROWS = 6 * 6 * 96

    @pytest.fixture
    def feed(self, host):
        feed = MonitorFeed(2, 600, 20, lambda: NOW.timestamp(), ill={"p1"})
        feed.fault = lambda: None
        feed.app.before_request(lambda: feed.fault())
        feed.url = host(feed.app) + "/fhir"
        return feed

    @pytest.fixture
    def here(self, site, feed):
        here = site(fhir_url=feed.url)
        here.hours = 0
        return here

    def test_is_read_newest_first_and_a_broken_read_goes_on_from_where_it_stopped(self, here, feed):
        feed.fault = lambda: ("", 408) if feed.served > self.ROWS and "Observation" in request.path else None
        feed.ids = ["p1"]
        feed.served = self.ROWS - 200
        assert here.tiers() == {"p1": "intermediate"}
        feed.ids, feed.served = ["p0"], self.ROWS // 2
        assert here.tiers()["p0"] == "unknown"
        feed.fault, feed.served, feed.ill = lambda: None, 0, ()
        assert here.poll()["p0"].tier == "low"
        assert feed.served < 1.7 * self.ROWS  # what p0 and p1 still lacked

    def test_is_finished_within_the_round_after_everyone_has_had_a_first_look(self, here, monkeypatch):
        monkeypatch.setattr(reader, "SECONDS_FOR_A_FIRST_LOOK", 0)
        assert (here.tiers(), here.tally.incomplete) == ({"p0": "low", "p1": "intermediate"}, 0)

    def test_stays_whole_while_it_is_read_again(self, here, feed, monkeypatch):
        here.poll()
        here.settings.full_read_hours, here.hours = 1, 1.5
        monkeypatch.setattr(reader, "SECONDS_FOR_A_LONG_READ", 0)
        here.settings.round_seconds = 1
        assert (here.tiers()["p0"], here.tally.incomplete) == ("low", 0)
        assert len(here.store.copies.with_backlog()) == 2

    def test_is_not_asked_for_again_and_again_in_an_outage(self, here, feed, monkeypatch):
        monkeypatch.setattr(reader, "SECONDS_FOR_A_FIRST_LOOK", 0)
        feed.ids, refusals = ["p0"], count()
        feed.fault = lambda: ("", 408) if feed.served > 50 and next(refusals) >= 0 else None
        assert (here.tiers(), next(refusals) < 20) == ({"p0": "unknown"}, True)

    def test_by_the_minute_comes_back_whole_from_the_stored_copy(self, here, feed):
        feed.ids, feed.every, feed.page_size = ["p1"], 180, 1000
        first = here.poll()
        feed.served = 0
        assert (here.poll(), feed.served < 100) == (first, True)

    def test_is_read_from_a_server_that_refuses_a_second_date(self, here, feed):
        feed.fault = lambda: ("", 400) if len(request.args.getlist("date")) > 1 else None
        assert (here.tiers(), here.tally.incomplete) == ({"p0": "low", "p1": "intermediate"}, 0)

    def test_is_not_read_over_and_over_from_a_server_that_ignores_a_second_date(self, here, feed):
        def drop_the_second_date():
            request.args = request.args.copy()
            request.args.setlist("date", request.args.getlist("date")[:1])

        feed.fault = drop_the_second_date
        assert (here.tiers(), here.tally.incomplete) == ({"p0": "low", "p1": "intermediate"}, 0)
        assert feed.served < 2.2 * self.ROWS


def test_an_outage_of_one_part_does_not_keep_the_others_from_being_read(site, server):
    server.put([resource for number in range(20) for resource in admitted(f"p{number}", SHOCK)])
    asked = count()
    server.fault = lambda: ("", 408) if "Condition" in request.path and next(asked) >= 0 else None
    assert set(site(fhir_url=server.url).tiers().values()) == {"high"}
    assert next(asked) < 15


@pytest.mark.parametrize("flaw", [rb"\ud800", b"\xe9"])
def test_a_bad_character_in_a_field_that_is_never_read_loses_no_one(site, server, flaw):
    noted = {"note": [{"text": "FLAW"}]}
    server.put([*admitted("p1", SHOCK, **noted), observation("lactate", 5, method=coded("FLAW")), *admitted("p2")])
    server.stand_in.app.after_request(lambda reply: reply.set_data(reply.data.replace(b"FLAW", flaw)) or reply)
    assert site(fhir_url=server.url).tiers() == {"p1": "high", "p2": "low"}
    body = (
        json.dumps(hook_call(prefetch=prefetch(SHOCK) | {"stay": encounter(**noted)})).encode().replace(b"FLAW", flaw)
    )
    assert site().web.post("/cds-services/sepsis-risk", data=body).json["cards"][0]["indicator"] == "critical"
