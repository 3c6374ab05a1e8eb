import gzip
import json
import logging
import threading

import pytest
from flask import Response, redirect, request
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from ward import (
    SHOCK,
    WELL,
    admitted,
    ago,
    assessed,
    bundle,
    charted,
    coded,
    culture,
    drug,
    encounter,
    hook_call,
    in_card,
    model,
    observation,
    patient,
    prefetch,
    reasons,
    ventilated,
)

from cds_service.logs import start_logging

FAILED = {"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": "exception"}]}


def diagnostics(reply, status):
    assert (reply.status_code, reply.json["resourceType"]) == (status, "OperationOutcome")
    return reply.json["issue"][0]["diagnostics"]


def empties(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (value is None or value in ("", [], {})) + sum(map(empties, inner))


def test_discovery(site):
    services = site().web.get("/cds-services").json["services"]
    [risk] = [service for service in services if service["id"] == "sepsis-risk"]
    assert risk["hook"] == "patient-view"
    assert {"patient", "vitals", "labs"} <= set(risk["prefetch"])
    assert all(service["description"] and service["title"] for service in services)


@pytest.mark.parametrize(
    ("values", "indicator", "words"),
    [
        (SHOCK, "critical", "High sepsis risk: shock"),
        (WELL | {"temperature": 38.5, "neutrophils": 0.2}, "warning", "High sepsis risk: neutropenic fever"),
        (WELL, "info", "Low sepsis risk: committee"),
        ({"heart_rate": 70}, "warning", "unknown"),
    ],
)
def test_there_is_always_one_valid_card(site, values, indicator, words):
    card = site().card(prefetch=prefetch(values))
    assert card["indicator"] == indicator
    assert words in card["summary"]
    assert len(card["summary"]) < 140
    assert card["source"]["topic"]["code"].isalnum()
    assert not empties(card)
    assert ("does not rule sepsis out" in card["detail"]) == (indicator == "info")


def test_a_card_says_how_high_why_how_fresh_and_what_is_missing(site):
    here = site()
    here.hours = 0
    card = here.card(prefetch=prefetch({name: value for name, value in SHOCK.items() if name != "spo2"}))
    committee = model(in_card(card), "committee")
    for words in (
        "Lactate **4.4 mmol/L**, 30 min ago",
        "21 ×10⁹/L",
        "within 6 hours",
        "Missing, and could matter:** SpO2",
        "Tree path",
    ):
        assert words in card["detail"]
    assert f"Leading member: {committee['leader'].replace('_', ' ')}" in card["detail"]
    assert model(in_card(card), "neighbours")["sub_model"] == committee["sub_model"]
    assert in_card(card)["probability"] == committee["value"]


def test_the_committee_names_the_findings_that_drive_it(site):
    found = in_card(site().card(prefetch=prefetch(WELL | {"temperature": 39.6, "heart_rate": 125, "wbc": 8})))
    assert found["contributing_model"] == "committee"
    assert {finding["measure"] for finding in found["findings"]} == {"temperature", "heart_rate"}


def test_a_card_says_when_the_patient_is_outside_intensive_care(site):
    def detail(visit):
        return site().card(prefetch=prefetch(WELL) | {"visit": visit})["detail"]

    assert "outside that setting" in detail(encounter(kind="EMER"))
    assert "outside that setting" not in detail(encounter(location=[{"location": {"display": "MICU"}}]))


def test_record_text_stays_text(site):
    result = "E. coli <img src=x> [a](http://b.example) **b**"
    card = site().card(prefetch=prefetch(WELL) | {"cultures": culture(9, result, issued=ago(1))})
    page = MarkdownIt("commonmark").render(card["detail"])
    assert "&lt;img src=x&gt; [a](http://b.example) **b**" in page
    assert "<a" not in page


def test_a_patient_sees_no_risk_card(site):
    call = hook_call(prefetch=prefetch(SHOCK))
    call["context"]["userId"] = "https://ehr.example/fhir/RelatedPerson/3"
    assert site().web.post("/cds-services/sepsis-risk", json=call).json == {"cards": []}


def test_resources_are_read_under_any_key_and_by_urn(site):
    entries = [{"resource": o | {"subject": {"reference": "urn:uuid:42"}}} for o in charted(SHOCK)]
    everything = {"resourceType": "Bundle", "entry": [{"fullUrl": "urn:uuid:42", "resource": patient()}, *entries]}
    assert site().card(prefetch={"x": everything}, extension={"com.epic.x": "60"})["indicator"] == "critical"


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"context": {}}, "patientId"),
        ({"context": {"patientId": 7}}, "patientId"),
        ({"context": {"patientId": "a,b"}}, "patientId"),
        ({"context": {"patientId": "../Patient"}}, "patientId"),
        ({"hookInstance": None}, "hookInstance"),
        ({"hook": "order-select"}, "hook"),
        ({"prefetch": []}, "prefetch"),
        ({"prefetch": {"vitals": "none"}}, "prefetch.vitals"),
        ({"prefetch": {"labs": {"resourceType": "Bundle", "entry": 3}}}, "prefetch.labs"),
        ({"fhirAuthorization": {"access_token": "a\r\nb"}}, "access_token"),
    ],
)
def test_a_bad_request_names_the_field(site, change, field):
    assert field in diagnostics(site().web.post("/cds-services/sepsis-risk", json=hook_call() | change), 400)


def test_other_refusals_are_outcomes_too(site):
    web = site().web
    assert "JSON" in diagnostics(web.post("/cds-services/sepsis-risk", data=b"{nope"), 400)
    assert "nested" in diagnostics(web.post("/cds-services/sepsis-risk", data=b'{"x":' + b"[" * 100_000), 400)
    assert "32 MiB" in diagnostics(web.post("/cds-services/sepsis-risk", data=b" " * (2**25 + 1)), 413)
    assert diagnostics(web.post("/cds-services/other", json=hook_call()), 404)
    assert diagnostics(web.get("/healthz", headers={"Host": "rebound.example"}), 400)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    field=st.sampled_from(["hook", "context", "prefetch", "fhirServer", "fhirAuthorization"]),
    value=st.recursive(
        st.none() | st.integers() | st.text(max_size=9),
        lambda inner: (
            st.lists(inner) | st.dictionaries(st.sampled_from(["patient", "resourceType", "patientId"]), inner)
        ),
        max_leaves=4,
    ),
)
def test_no_request_gives_a_500(site, field, value):
    reply = site().web.post("/cds-services/sepsis-risk", json=hook_call(prefetch=prefetch(WELL)) | {field: value})
    assert reply.status_code in (200, 400, 412)


class TestWithNoServer:
    @pytest.mark.parametrize(
        "sent", [None, {}, {"patient": patient()}, {"vitals": bundle(charted(WELL))}, prefetch(WELL, "p2")]
    )
    def test_without_a_patient_and_observations_the_answer_is_412(self, site, sent):
        assert "the prefetch lacks" in diagnostics(site().call(prefetch=sent), 412)

    def test_null_means_that_there_is_no_data(self, site):
        assert in_card(site().card(prefetch={"patient": patient(), "vitals": None, "labs": None}))["tier"] == "unknown"

    @pytest.mark.parametrize("absent", ["vitals", "labs"])
    def test_an_absent_key_is_not_an_empty_one(self, site, absent):
        sent = prefetch(WELL | {"wbc": 7, "glucose": 5})
        sent["vitals"]["entry"].append({"resource": observation("glucose", 6, category=[coded("vital-signs")])})
        del sent[absent]
        found = in_card(site().card(prefetch=sent))
        assert (found["tier"], "not in the prefetch" in found["reason"]) == ("unknown", True)

    @pytest.mark.parametrize(("query", "tier"), [("category=laboratory", "low"), ("", "low"), ("code=1", "unknown")])
    def test_an_empty_bundle_under_another_key_is_told_by_its_search(self, site, query, tier):
        link = [{"relation": "self", "url": f"https://ehr.example/Observation?patient=p1&{query}"}]
        sent = {"who": patient(), "signs": bundle(charted(WELL)), "results": bundle([], link=link)}
        assert in_card(site().card(prefetch=sent))["tier"] == tier

    def test_the_parts_that_were_not_sent_are_named_and_do_not_stop_low(self, site):
        card = site().card(prefetch=prefetch(WELL) | {"encounters": None, "meds": bundle([drug("insulin")])})
        assert in_card(card)["tier"] == "low"
        assert {"drugs", "encounters", "procedures"} & set(in_card(card)["not_offered"]) == {"procedures"}
        assert "procedures" in card["detail"]

    @pytest.mark.parametrize("key", ["encounters", "labs", "medications"])
    @pytest.mark.parametrize("junk", ["<html>Sign in</html>", 7, [], {"error": "x"}, FAILED])
    def test_junk_under_one_key_costs_that_part(self, site, key, junk):
        card = site().card(prefetch=prefetch(SHOCK) | {key: junk})
        assert (in_card(card)["tier"], "Incomplete record" in card["detail"]) == ("high", True)
        assert in_card(site().card(prefetch=prefetch(WELL) | {key: junk}))["tier"] == "unknown"

    def test_a_prefetch_past_a_limit_is_refused(self, site):
        nested = bundle(charted(WELL))
        for _ in range(4):
            nested = bundle([nested])
        assert "prefetch.x: Bundles are nested" in diagnostics(
            site().call(prefetch=prefetch(WELL) | {"x": nested}), 400
        )
        assert "prefetch" in diagnostics(site().call(prefetch=dict.fromkeys(map(str, range(101)))), 400)

    @pytest.mark.parametrize(
        "labs", [FAILED, bundle([FAILED]), bundle([], link=[{"relation": "next", "url": "x"}]), bundle([], total=3)]
    )
    def test_a_failed_or_cut_prefetch_may_be_high_but_never_low(self, site, labs):
        assert in_card(site().card(prefetch=prefetch(WELL) | {"labs": labs}))["tier"] == "unknown"
        card = site().card(prefetch={"patient": patient(), "vitals": bundle(charted(SHOCK)), "labs": labs})
        assert (card["indicator"], "Incomplete record" in card["detail"]) == ("critical", True)

    def test_a_first_page_that_reaches_back_far_enough_is_whole(self, site):
        vitals = bundle([*charted(WELL), *charted(WELL, 100)], link=[{"relation": "next", "url": "x"}])
        assert in_card(site().card(prefetch=prefetch(WELL) | {"vitals": vitals}))["tier"] == "low"


class TestWithAServer:
    @pytest.mark.parametrize("manner", ["standard", "epic", "oracle"])
    def test_the_whole_record_is_fetched_from_any_vendor(self, site, make_server, manner):
        server = make_server(manner)
        server.stand_in.page_size = 7
        record = [*admitted("p1", SHOCK), *charted(WELL, 9), observation("weight", 80, hours=200), ventilated()]
        record.append(observation("gcs", 9, category=[coded("survey")]))
        server.put([*record, *admitted("p2")])
        here = site(fhir_url=server.url)
        here.hours = 0
        lacking = {"not_offered": ["drugs", "uncategorised observations"]} if manner == "epic" else {}
        assert in_card(here.card()) == in_card(here.card()) == assessed(record) | lacking

    def test_a_full_prefetch_is_joined_by_all_that_the_server_has(self, site, server):
        medication = {"resourceType": "Medication", "id": "m1", "code": {"text": "meropenem"}}
        server.put(
            [
                medication,
                drug(None, medicationReference={"reference": "Medication/m1"}),
                observation("heart_rate", 199, hours=0.1),
            ]
        )
        found = in_card(site(fhir_url=server.url).card(prefetch=prefetch(WELL | {"wbc": 7})))["latest"]
        assert (found["antibiotic_start"]["note"], found["heart_rate"]["value"]) == ("meropenem", 199)

    @pytest.mark.parametrize(
        "labs",
        [{}, {"labs": FAILED}, {"labs": bundle(charted({"wbc": 7}, 9), link=[{"relation": "next", "url": "x"}])}],
    )
    def test_what_the_prefetch_lacks_is_fetched(self, site, server, labs):
        server.put(admitted("p1", SHOCK))
        sent = {"patient": patient(), "vitals": prefetch(SHOCK)["vitals"], **labs}
        assert site(fhir_url=server.url).card(prefetch=sent)["indicator"] == "critical"

    @pytest.mark.parametrize(
        "fault", [("", 500), ("", 401), ("", 403), ("<html>", 200), (FAILED, 200), ("", 429, {"Retry-After": "3600"})]
    )
    def test_what_cannot_be_had_is_a_412(self, site, server, fault):
        server.put(admitted("p1"))
        server.fault = lambda: fault if "Observation" in request.path else None
        assert "observations" in diagnostics(site(fhir_url=server.url).call(), 412)

    def test_a_bedside_glucose_does_not_stand_for_the_laboratory(self, site, server):
        server.put(admitted("p1", SHOCK))
        vitals = bundle([*charted(WELL, 9), observation("glucose", 6, category=[coded("vital-signs")])])
        assert (
            "lactate"
            in in_card(site(fhir_url=server.url).card(prefetch={"patient": patient(), "vitals": vitals}))["latest"]
        )

    def test_an_unknown_patient_is_a_412(self, site, server):
        assert "no such patient" in diagnostics(site(fhir_url=server.url).call(), 412)

    def test_drugs_that_fail_to_come_are_a_gap_but_drugs_that_are_not_offered_are_not(self, site, server):
        server.put(admitted("p1"))
        for status, tier in ((503, "unknown"), (401, "unknown"), (404, "low")):
            server.fault = lambda status=status: ("", status) if "Medication" in request.path else None
            assert in_card(site(fhir_url=server.url).card())["tier"] == tier

    @pytest.mark.parametrize("dripping", [False, True])
    def test_one_deadline_covers_a_server_that_never_finishes(self, site, server, dripping):
        over = threading.Event()

        def drip():
            while not over.wait(0.05):
                yield b" "

        server.fault = lambda: Response(drip()) if dripping else str(over.wait())
        try:
            assert "in time" in diagnostics(site(fhir_url=server.url, hook_deadline_seconds=0.3).call(), 412)
        finally:
            over.set()

    def test_a_passing_fault_is_retried(self, site, server):
        server.put(admitted("p1"))
        faults = [("", 503), ("", 429, {"Retry-After": "1"})]
        server.fault = lambda: faults.pop() if faults and "Patient/" in request.path else None
        assert in_card(site(fhir_url=server.url).card())["tier"] == "low"

    def test_a_hook_token_serves_that_call_alone(self, site, server):
        server.put(admitted("p1"))
        server.stand_in.app.after_request(lambda reply: reply.set_cookie("session", "s") or reply)
        here = site(fhir_url=server.url, fhir_token="own", fhir_aliases=["https://ehr.example/r4"])
        here.card(fhirServer="https://EHR.example:443/r4/", fhirAuthorization={"access_token": "users"})
        assert {headers["Authorization"] for _, headers in server.requests} == {"Bearer users"}
        server.requests.clear()
        here.card()
        here.poll()
        assert {(h["Authorization"], h.get("Cookie"), h["Cache-Control"]) for _, h in server.requests} == {
            ("Bearer own", None, "no-cache")
        }

    def test_another_server_is_never_asked_nor_mixed_with_ours(self, site, make_server):
        ours, theirs = make_server(), make_server()
        ours.put(admitted("p1", SHOCK))
        here, foreign = site(fhir_url=ours.url), {"fhirServer": theirs.url, "fhirAuthorization": {"access_token": "t"}}
        assert "fhirServer" in diagnostics(here.call(**foreign), 412)
        assert in_card(here.card(prefetch=prefetch(WELL), **foreign))["tier"] == "low"
        assert ours.requests == theirs.requests == []
        namesake = observation("lactate", 9, subject={"reference": f"{theirs.url}/Patient/p1"})
        assert "belongs to another patient" in reasons(in_card(here.card(prefetch={"x": namesake})))

    def test_a_redirect_cannot_leave_the_server(self, site, make_server):
        ours, theirs = make_server(), make_server()
        ours.fault = lambda: redirect(f"{theirs.url}/Patient/p1")
        assert "not configured" in diagnostics(site(fhir_url=ours.url).call(), 412)
        assert theirs.requests == []


class TestPaging:
    @pytest.fixture
    def paged(self, site, server):
        """Gives the assessment when each page's links pass through `relink`."""
        server.stand_in.page_size = 4
        server.put([*admitted("p1"), *charted(WELL, 5), observation("wbc", 7, hours=20)])

        def assessment(relink=lambda link: link["url"], **options):
            @server.stand_in.app.after_request
            def rewrite(reply):
                if "link" in (page := json.loads(reply.data or "{}")):
                    reply.data = json.dumps(
                        page | {"link": [link | {"url": url} for link in page["link"] if (url := relink(link))]}
                    )
                return reply

            return in_card(site(fhir_url=server.url, **options).card())

        return assessment

    def test_behind_a_proxy_links_are_brought_home(self, paged, server):
        found = paged(lambda link: link["url"].replace(server.url, "http://hapi.invalid:8080/inner"))
        assert (found["tier"], "wbc" in found["latest"]) == ("low", True)

    def test_a_foreign_link_is_not_followed(self, paged, server, make_server):
        theirs = make_server()
        found = paged(
            lambda link: link["url"].replace(server.url, theirs.url if link["relation"] == "next" else server.url)
        )
        assert (found["tier"], theirs.requests) == ("unknown", [])
        assert "not configured" in found["reason"]

    def test_a_loop_is_a_gap(self, paged):
        assert "did not come to an end" in paged(lambda link: request.url)["reason"]

    def test_a_missing_link_is_found_out_by_the_total(self, paged):
        assert "fewer results" in paged(lambda link: link["relation"] == "self" and link["url"])["reason"]

    def test_an_expired_link_starts_the_search_again(self, paged, server):
        once = [server.stand_in.forget_searches]
        server.fault = lambda: once.pop()() if once and "pageContext" in request.url else None
        assert "wbc" in paged()["latest"]
        assert not once

    def test_a_broken_walk_says_so(self, paged, server):
        server.fault = lambda: ("", 500) if "-pageContext" in request.args else None
        found = paged()
        assert (found["tier"], "heart_rate" in found["latest"]) == ("unknown", True)

    def test_withheld_data_is_a_gap(self, paged, server):
        warning = {"severity": "warning", "code": "processing", "details": coded("4119", "urn:oid:1.2.840.114350")}
        server.fault = lambda: bundle([FAILED | {"issue": [warning]}]) if "Procedure" in request.path else None
        assert "withheld" in paged()["reason"]


def test_a_page_that_unpacks_without_end_is_refused(site, server):
    bomb = gzip.compress(b" " * 70 * 2**20, 1)
    server.fault = lambda: (bomb, {"Content-Encoding": "gzip"}) if "Patient/" in request.path else None
    assert "64 MiB" in diagnostics(site(fhir_url=server.url, hook_deadline_seconds=20).call(), 412)


def test_cors_is_for_configured_origins_only(site):
    def allowed(here, origin):
        asking = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        return here.web.options("/cds-services/sepsis-risk", headers=asking).headers.get("Access-Control-Allow-Origin")

    here = site(cors_origins=["https://ehr.example"])
    assert allowed(here, "https://ehr.example") == "https://ehr.example"
    assert allowed(here, "https://ehr.example.evil.test") is allowed(here, "https://ehrxexample") is None
    assert allowed(site(), "https://ehr.example") is None


def test_a_fault_is_an_error_and_no_log_or_error_holds_patient_data(site, server, capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    start_logging()  # as every command does, so that other libraries' lines are checked too
    server.put(admitted("SECRET-ID", SHOCK))
    here = site(fhir_url=server.url, fhir_token="SECRET-TOKEN")
    here.poll()
    server.fault = lambda: ({"text": "SECRET-NAME"}, 500) if "Observation" in request.path else None
    replies = [here.call("SECRET-ID")]
    here.poll()
    monkeypatch.setattr("cds_service.monitor.assess", lambda *_: int("SECRET-VALUE"))
    replies.append(here.call("SECRET-ID", prefetch=prefetch(SHOCK, "SECRET-ID")))

    assert [reply.status_code for reply in replies] == [200, 500]
    logged = capsys.readouterr().err
    assert "ValueError" in logged
    replies.append(here.web.get("/metrics"))
    assert "SECRET" not in logged + "".join(reply.text for reply in replies[1:])
