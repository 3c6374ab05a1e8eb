"""Alerts through the service: cards, feedback, pages, silent mode and the audit. On SQLite and on PostgreSQL."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fhir.resources.R4B.servicerequest import ServiceRequest
from nursery import SEPTIC_BABY, born
from ward import (
    SHOCK,
    WELL,
    admitted,
    bundle,
    charted,
    cli,
    coded,
    encounter,
    hook_call,
    in_card,
    observation,
    on_both_databases,
    patient,
    prefetch,
    stored,
)

from cds_service.troubles import watch_the_watch
from cds_service.watch.pager import send_pages
from cds_service.watch.tidying import tidy

pytestmark = on_both_databases
BED = [{"location": {"display": "Medical ICU"}}, {"location": {"display": "Bed 4"}}]


def actions(here):
    return [event.action for event in here.store.events.since(0) if event.action not in ("shown", "viewed")]


@pytest.fixture
def ward(site, server, pager):
    server.put(admitted("p1", SHOCK, location=BED))
    here = site(fhir_url=server.url, page_url=pager.url, public_url="http://localhost")
    here.hours = 0
    return here


def test_an_alert_shows_until_it_is_answered_by_any_worker(site):
    ill = {"prefetch": prefetch(SHOCK)}
    assert site().alert(prefetch=prefetch(WELL)) is None
    card = site().alert(hook="order-sign", **ill)
    assert (card["indicator"], len(card["overrideReasons"])) == ("critical", 4)
    assert "Unanswered" in site().alert(prefetch=prefetch(WELL))["summary"]
    site().answer(card, "not-infection")
    assert site().alert(**ill) is None
    assert site().card(**ill)["indicator"] == "critical"


def test_callers_at_once_open_one_alert(site):
    workers = [site() for _ in range(6)]
    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(lambda here: here.alert(prefetch=prefetch(SHOCK)), workers))
    assert actions(workers[0]) == ["opened"]


def test_late_or_repeated_feedback_does_not_silence_a_newer_ring(ward, server):
    first, unanswered = ward.alert(), ward.alert()
    ward.answer(first, "remind-later")
    ward.hours = 1.1
    again = ward.alert()
    assert again["source"]["topic"]["code"] != first["source"]["topic"]["code"]
    ward.answer(first, "remind-later")
    ward.answer(unanswered)
    ward.answer({"uuid": "not ours"})
    assert ward.alert()
    ward.answer(again, "x", overrideReason=None, overrideReasons={"userComment": "seen"})
    assert ward.alert() is None
    assert sorted(actions(ward)) == ["answered"] * 3 + ["opened", "reminded"]


def test_bad_feedback_names_the_field(site):
    reply = site().web.post(
        "/cds-services/sepsis-alert/feedback", json={"feedback": [{"card": "a", "outcome": "liked"}]}
    )
    assert (reply.status_code, "outcome" in reply.text) == (400, True)


def test_a_fault_gives_a_card_and_hides_no_open_alert(site, server):
    server.put([*admitted("well"), *admitted("ill", SHOCK)])
    here = site(fhir_url=server.url)
    here.poll()
    server.fault = lambda: ("", 401)
    assert "could not be assessed" in here.alert("well")["summary"]
    assert here.alert("ill")["indicator"] == "critical"
    assert {id: found.tier for id, found in stored(here.store).items()} == {"ill": "high", "well": "low"}


def test_a_hook_with_a_gap_raises_a_stored_tier_but_never_lowers_it(site):
    def stored_after(values):
        here.card(prefetch={"patient": patient(), "vitals": bundle(charted(values))})
        return here.store.patients.listed(time.time())[0].listing.assessment.tier

    here = site()
    assert [
        stored_after(values) for values in (WELL, {k: v for k, v in SHOCK.items() if k not in ("wbc", "lactate")}, WELL)
    ] == ["unknown", "high", "high"]


def test_suggestions_are_valid_drafts_of_what_is_undone(site):
    def ordered(card):
        assert card["selectionBehavior"] == "any"
        orders = [
            ServiceRequest.model_validate(action["resource"])
            for s in card["suggestions"]
            for (action,) in [s["actions"]]
        ]
        assert {(order.status, order.subject.reference) for order in orders} == {("draft", "Patient/p1")}
        return [order.code.coding[0].code for order in orders]

    here = site(order_codes={"crp": "urn:com.epic.cdshooks.action.code.system.orderset-item|CRP1"})
    assert ordered(here.alert(prefetch=prefetch(SHOCK))) == ["600-7", "CRP1"]
    newborn = [*born(20), *charted(SEPTIC_BABY), observation("crp", 60, hours=30)]
    assert ordered(here.card(prefetch={"all": bundle(newborn)})) == ["600-7"]
    call = hook_call(hook="order-sign", prefetch=prefetch(SHOCK))
    call["context"]["draftOrders"] = bundle([{"resourceType": "ServiceRequest", "code": coded("600-7")}])
    assert ordered(here.web.post("/cds-services/sepsis-alert", json=call).json["cards"][0]) == ["CRP1"]
    assert "suggestions" not in here.card(prefetch=prefetch(WELL))


def test_a_page_holds_a_bed_and_a_link_is_retried_and_is_repeated_once(ward, pager):
    pager.down = True
    ward.poll()
    send_pages(ward.service)
    assert "sepsis_cds_outbox_depth 1.0" in ward.web.get("/metrics").text
    pager.down = False
    for hours in (0.1, 0.2, 0.3, 2, 3):
        ward.hours = hours
        ward.poll()
        send_pages(ward.service)
    assert [page["title"] for page in pager.pages] == ["Sepsis alert", "Sepsis alert, still unanswered"]
    place, link = pager.pages[0]["message"].rsplit(" ", 1)
    assert (place, "p1" in link, ward.web.get(link).status_code) == ("Medical ICU, Bed 4", False, 200)


def test_an_answer_or_a_discharge_calls_off_the_second_page(ward, pager, server):
    stay = encounter("p2")
    server.put([patient("p2"), stay, *charted(SHOCK, of="p2")])
    ward.poll()
    ward.answer(ward.alert())
    server.put([stay | {"status": "finished"}], 0)
    ward.hours = 1
    ward.poll()
    send_pages(ward.service)
    assert [page["title"] for page in pager.pages] == ["Sepsis alert"] * 2
    assert actions(ward)[-1] == "left"


def test_a_ward_may_have_its_own_channel(site, pager):
    here = site(page_url=pager.url, ward_page_urls={"Medical ICU": pager.url.replace("unit", "micu")})
    here.card(prefetch=prefetch(SHOCK) | {"visit": encounter(location=BED)})
    send_pages(here.service)
    assert [page["channel"] for page in pager.pages] == ["micu"]


def test_someone_is_told_once_when_rounds_stop_or_the_feed_falls_silent(site, server, pager):
    server.put(admitted("p1"))
    here = site(fhir_url=server.url, page_url=pager.url)
    for hours, polls in ((0, True), (1, False), (2, False), (3, True), (6, True), (7, True)):
        here.hours = hours
        if polls:
            here.poll()
        watch_the_watch(here.service, since=0)
        send_pages(here.service)
    assert [page["message"].split(":")[0] for page in pager.pages] == [
        "Sepsis monitoring has stopped",
        "Sepsis monitoring is working again.",
        "Sepsis monitoring is blind",
    ]


def test_silent_mode_records_everything_and_shows_and_sends_nothing(site, server, pager):
    server.put(admitted("p1", SHOCK))
    here = site(fhir_url=server.url, page_url=pager.url, write_back=True, silent=True)
    assert here.tiers() == {"p1": "high"}
    assert [here.call(service=service).json for service in ("sepsis-risk", "sepsis-alert")] == [{"cards": []}] * 2
    send_pages(site(page_url=pager.url).service)
    assert (pager.pages, [path for path, _ in server.requests if "RiskAssessment" in path]) == ([], [])
    assert sorted(actions(here)) == ["opened", "withheld", "withheld"]


def test_the_audit_traces_a_card_and_is_kept_for_the_set_time(ward, database_url):
    card = ward.alert()
    ward.answer(card, "already-treated")
    lines = {
        line["action"]: line for line in map(json.loads, cli("audit", database_url=database_url).stdout.splitlines())
    }
    assert (lines["shown"]["id"], lines["shown"]["detail"]["assessment"]) == (card["uuid"], in_card(card))
    assert (lines["answered"]["who"], lines["answered"]["detail"]["answer"]) == ("Practitioner/7", "already-treated")
    ward.settings.retention_days = 30
    for days, kept in ((29, ["answered", "lapsed", "opened"]), (31, ["lapsed"])):
        ward.hours = 24 * days
        tidy(ward.service)
        assert sorted(actions(ward)) == kept


def test_dismissing_a_low_card_does_not_answer_the_alert(site):
    here = site()
    here.card(prefetch=prefetch(SHOCK))
    here.answer(here.card(prefetch=prefetch(WELL)), "not-infection")
    assert here.alert(prefetch=prefetch(SHOCK))


def test_an_alert_from_the_silent_trial_is_paged_on_going_live(site, pager):
    site(page_url=pager.url, silent=True).call(prefetch=prefetch(SHOCK))
    live = site(page_url=pager.url)
    live.card(prefetch=prefetch(SHOCK))
    send_pages(live.service)
    assert len(pager.pages) == 1
