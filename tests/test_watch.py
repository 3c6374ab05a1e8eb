"""No one goes unwatched in silence: short rosters, merges, a wrong clock, dead feeds and unlisted servers."""

import json
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from flask import request
from ward import (
    SHOCK,
    WELL,
    admitted,
    ago,
    bundle,
    charted,
    cli,
    encounter,
    in_card,
    on_both_databases,
    patient,
    prefetch,
    until,
)

from cds_service.store.patients import key_of
from cds_service.troubles import watch_the_watch
from cds_service.watch.pager import send_pages
from cds_service.watch.scheduler import Scheduler
from cds_service.watch.tidying import tidy

ELSEWHERE = {"location": {"reference": "Location/scanner"}}


@pytest.fixture
def ward(site, server, pager):
    """`turn` is all that a scheduler does in one round, and gives the tiers."""
    here = site(fhir_url=server.url, page_url=pager.url, public_url="http://localhost")
    here.hours = 0

    def turn(hours=None):
        here.hours = here.hours if hours is None else hours
        tiers = here.tiers()
        watch_the_watch(here.service, since=0)
        send_pages(here.service)
        tidy(here.service)
        return tiers

    here.turn = turn
    return here


def actions(here):
    return sorted(event.action for event in here.store.events.since(0) if event.action not in ("shown", "viewed"))


def alert_pages(pager):
    return sum(page["title"] == "Sepsis alert" for page in pager.pages)


def told(pager):
    return " ".join(page["message"] for page in pager.pages if page["title"] == "Sepsis monitoring")


def link(kind, other):
    return [{"type": kind, "other": {"reference": f"Patient/{other}"}}]


@pytest.mark.parametrize("reads", ["work", "are refused", "come back empty"])
@pytest.mark.parametrize("left_in", [0, 1])
def test_no_one_leaves_until_their_own_encounter_says_so(ward, server, pager, reads, left_in):
    stay, other = encounter("a"), encounter("b")
    earlier = encounter("a", 80, status="finished", period={"start": ago(80), "end": ago(60)})
    server.put([patient("a"), stay, earlier, *charted(SHOCK, of="a"), patient("b"), other, *charted(WELL, of="b")])
    ward.turn()

    def short():
        if request.path.endswith("/Encounter"):
            return bundle([earlier] if request.args.get("patient") == "a" else [other] * left_in)
        if "/Encounter/" in request.path:
            return {"work": None, "are refused": ("", 404), "come back empty": bundle([])}[reads]
        return None

    server.fault = short
    assert ward.turn(0.1)["a"] == ward.turn(2)["a"] == "high"
    assert "still watched" in told(pager)
    server.fault = lambda: None
    ward.turn(2.1)
    assert (actions(ward), alert_pages(pager), "roster is sound" in told(pager)) == (["opened"], 1, True)
    server.put([stay | {"status": "finished"}], 0)
    assert (list(ward.turn(2.2)), actions(ward)) == (["b"], ["left", "opened"])


@pytest.mark.parametrize(
    ("change", "stays"),
    [
        ({"status": "unknown"}, True),
        ({"status": "onleave"}, True),
        ({"location": [{"location": {"display": "somewhere"}}]}, True),
        ({"location": [{"location": {"reference": "Location/4"}, "status": "reserved"}, ELSEWHERE]}, True),
        ({"location": [ELSEWHERE]}, False),
        ({"status": "cancelled"}, False),
    ],
)
def test_an_encounter_that_drops_off_the_roster_ends_the_watch_only_if_it_says_so(site, server, change, stays):
    stay = encounter(location=[{"location": {"reference": "Location/4"}}])
    server.put([patient(), stay, *charted(SHOCK)])
    here = site(fhir_url=server.url, locations=["Location/4"])
    here.poll()
    server.put([stay | change], 0)
    assert (bool(here.tiers()), here.tally.good) == (stays, True)


def test_a_group_that_is_empty_for_a_while_closes_no_alert(site, server):
    group = {
        "resourceType": "Group",
        "id": "unit",
        "member": [{"entity": {"reference": f"Patient/{id}"}} for id in "ab"],
    }
    server.put([*admitted("a", SHOCK), *admitted("b"), group])
    here = site(fhir_url=server.url, roster="Group/unit")
    here.poll()
    server.put([group | {"member": []}], 0)
    assert (here.tiers(), here.tally.good, actions(here)) == ({"a": "high"}, False, ["opened"])


def test_a_member_who_left_long_ago_does_not_come_back(site, server):
    stay = encounter()
    server.put(
        [patient(), stay, *charted(WELL), {"resourceType": "List", "id": "unit", "entry": [{"item": stay["subject"]}]}]
    )
    here = site(fhir_url=server.url, roster="List/unit")
    here.poll()
    server.put([stay | {"status": "finished", "period": {"start": ago(30), "end": ago(0)}}], 0)
    for here.hours in (1, 200):
        assert here.tiers() == {}


def test_a_death_with_no_date_is_not_believed_while_vital_signs_go_on(ward, server):
    server.put([*admitted("a", SHOCK)])
    server.put([patient("a", deceasedBoolean=True)], 30 * 3600)
    assert ward.turn() == {"a": "high"}


def test_a_new_encounter_that_the_roster_lacks_keeps_the_alert_open(ward, server):
    stay = encounter("a")
    server.put([patient("a"), stay, *charted(SHOCK, of="a")])
    ward.turn()
    server.put([stay | {"status": "finished"}, encounter("a", 0.1)], 0)
    server.fault = lambda: bundle([]) if "status" in request.args else None
    assert (ward.turn(0.1), actions(ward)) == ({"a": "high"}, ["opened"])


def test_a_patient_of_another_server_on_the_roster_holds_up_no_discharge(ward, server, pager):
    stay, foreign = encounter("a"), encounter(subject={"reference": "https://other.example/fhir/Patient/z"})
    server.put([patient("a"), stay, foreign, *admitted("b")])
    ward.turn()
    server.put([stay | {"status": "finished"}], 0)
    assert (list(ward.turn(0.1)), ward.tally.good, "fhir_aliases" in told(pager)) == (["b"], True, True)


@on_both_databases
def test_an_id_that_the_database_would_refuse_costs_no_one_their_alert(ward, server, pager):
    server.put([*admitted("a", SHOCK), patient("b"), encounter("b", id="x\0y"), *charted(SHOCK, of="b")])
    assert (ward.turn(), alert_pages(pager)) == ({"a": "high", "b": "high"}, 2)


def test_a_patient_whose_encounter_is_gone_is_watched_for_as_long_as_they_are_charted(ward, server):
    stay = encounter("a")
    server.put([patient("a"), stay, *charted(WELL, of="a"), *admitted("b")])
    ward.turn()
    server.stand_in.delete("Encounter", stay["id"])
    assert [sorted(ward.turn(hours)) for hours in (1, 25)] == [["a", "b"], ["b"]]


def test_a_watch_that_its_classes_leave_empty_is_said_aloud(site, server, pager, tmp_path):
    server.put(admitted("a"))
    settings = {"fhir_url": server.url, "encounter_classes": '["imp"]', "page_url": pager.url}
    for command in ("poll", "doctor"):
        result = cli(command, cwd=tmp_path, **settings)
        assert (result.returncode, "in progress (IMP)" in " ".join((result.stdout + result.stderr).split())) == (
            1,
            True,
        )
    assert "live: cards are shown, and pages go out" in result.stdout
    assert "encounter_classes" in told(pager)
    here = site(fhir_url=server.url, encounter_classes=["imp"])
    here.poll()
    assert here.web.get("/readyz").status_code == 503


def test_an_empty_unit_is_reported_and_paged_once_it_lasts(ward, pager):
    ward.turn()
    assert ("watching no one" in ward.web.get("/readyz").text, told(pager)) == (True, "")
    assert 'sepsis_cds_trouble{kind="empty_watch"} 1.0' in ward.web.get("/metrics").text
    ward.turn(0.3)
    ward.turn(0.4)
    assert told(pager).count("watching no one") == 1


@pytest.mark.parametrize("subject", [{"reference": "Patient/" + "x" * 300}, {"reference": "Group/1"}, {"display": "?"}])
def test_an_entry_that_names_no_usable_patient_is_reported(ward, server, pager, subject):
    server.put([*admitted("a"), encounter(subject=subject)])
    assert ward.turn() == {"a": "low"}
    assert "1 of the roster's entries" in told(pager)


@pytest.mark.parametrize(
    "fields",
    [
        {"link": link("replaced-by", "b")},
        {"link": link("replaced-by", "a")},
        {"link": link("replaced-by", "nobody")},
        {"deceasedDateTime": "1900-01-01"},
    ],
)
def test_a_patient_whose_record_contradicts_itself_is_still_watched(ward, server, fields):
    server.put([*admitted("a", SHOCK), patient("a", **fields), patient("b", link=link("replaced-by", "a"))])
    assert ward.turn() == ward.turn() == {"a": "high"}


@on_both_databases
class TestAMerge:
    @pytest.mark.parametrize("survivor_is", ["not admitted", "admitted", "admitted, with a link back"])
    @pytest.mark.parametrize("resources_move", [False, True])
    def test_the_record_and_the_episode_follow(self, ward, server, pager, survivor_is, resources_move):
        old = admitted("old", SHOCK)
        server.put([*old, patient("new"), *([] if survivor_is == "not admitted" else [encounter("new")])])
        ward.turn()
        card = ward.alert("old")
        server.put([patient("old", link=link("replaced-by", "new"))], 0)
        server.put([patient("new", link=link("replaces", "old"))] if "link" in survivor_is else [], 0)
        server.put([r | {"subject": {"reference": "Patient/new"}} for r in old[1:]] if resources_move else [], 0)
        assert ward.turn(0.01) == ward.turn(0.02) == {"new": "high"}
        assert (actions(ward), alert_pages(pager)) == (["merged", "opened"], 1)
        assert [in_card(ward.alert(id))["patient"] for id in ("old", "new")] == ["new", "new"]
        assert "Opened" in ward.web.get(pager.pages[0]["message"].split()[-1], follow_redirects=True).text
        ward.answer(card)
        assert ward.alert("new") is None

    @pytest.mark.parametrize("manner", ["only a link back", "the old Patient is deleted"])
    def test_with_no_link_from_the_old_record_is_one_alert_too(self, ward, server, pager, manner):
        old = admitted("old", SHOCK)
        server.put(old)
        ward.turn()
        server.put([r | {"subject": {"reference": "Patient/new"}} for r in old[1:]], 0)
        if manner == "only a link back":
            server.put([patient("new", link=link("replaces", "old")), encounter("new")], 0)
            server.put([old[1] | {"status": "finished"}], 0)
        else:
            server.put([patient("new")], 0)
            server.stand_in.delete("Patient", "old")
        assert ward.turn(0.01) == ward.turn(0.02) == {"new": "high"}
        assert (actions(ward), alert_pages(pager)) == (["merged", "opened"], 1)

    def test_that_a_hook_finds_first_gives_the_survivors_card(self, ward, server):
        server.put([patient("old", link=link("replaced-by", "new")), *charted(SHOCK, 0.2, "old"), *admitted("new")])
        found = in_card(ward.card("old"))
        assert (found["patient"], found["tier"], found.get("gaps")) == ("new", "high", None)
        assert (ward.turn(), actions(ward)) == ({"new": "high"}, ["opened"])

    def test_keeps_the_stored_copy(self, ward, server):
        server.put([*admitted("old", SHOCK), *admitted("new", {}), *charted(WELL, 2, "new")])
        ward.turn()
        server.put([patient("old", link=link("replaced-by", "new"))], 0)
        server.fault = lambda: bundle([], total=0) if "old" in request.args.get("patient", "") else None
        assert ward.turn(0.1) == ward.turn(0.2) == {"new": "high"}

    def test_that_is_undone_gives_a_hook_its_own_patient_at_once(self, ward, server):
        server.put([*admitted("old", SHOCK), patient("old", link=link("replaced-by", "new")), *admitted("new")])
        ward.turn()
        server.put([patient("old")], 0)
        assert [in_card(ward.card(id))["patient"] for id in ("old", "new")] == ["old", "new"]

    def test_that_is_undone_parts_the_records_again(self, ward, server):
        server.put([*admitted("old", SHOCK), patient("old", link=link("replaced-by", "new")), *admitted("new", {})])
        assert ward.turn() == {"new": "high"}
        server.put([patient("old")], 0)
        ward.turn()
        assert ward.turn() == {"old": "high", "new": "unknown"}


@on_both_databases
@pytest.mark.parametrize("hours_ahead", [1, 366 * 24])
def test_the_watch_recovers_from_a_clock_that_ran_ahead(ward, server, pager, hours_ahead):
    server.put([*admitted("a"), *admitted("ill", SHOCK)])
    ward.turn()
    ward.turn(hours_ahead)
    ward.hours = 0.1
    assert ward.web.get("/readyz").status_code == 503
    server.put(charted(SHOCK, 0.05, "a"), 0)
    assert in_card(ward.alert("a"))["tier"] == "high"
    assert ward.turn() == {"a": "high", "ill": "high"}
    assert (actions(ward), alert_pages(pager), ward.web.get("/readyz").status_code) == (["opened"] * 2, 2, 200)


def test_one_round_on_a_clock_that_ran_ahead_ends_neither_an_alert_nor_its_quiet(site, server):
    server.put([patient(), *charted(SHOCK)])
    here = site(fhir_url=server.url, roster="hooks")
    here.hours = 0
    here.answer(here.alert(), "comfort-care")
    for here.hours in (366 * 24, 0.1):
        assert list(here.tiers()) == ["p1"]
    assert (here.alert(), actions(here)) == (None, ["answered", "opened"])


def test_a_lease_and_a_queue_of_requests_from_a_clock_that_ran_ahead_hold_no_one_up(site, monkeypatch):
    rounds, real = site().store.rounds, time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real() + 10**7)
        rounds.lead("ahead")
        rounds.wait_for_turn(100)
    assert rounds.lead("other")
    rounds.wait_for_turn(100)


def test_the_scheduler_goes_on_when_the_clock_leaps_and_is_put_back(site, server, stack, monkeypatch):
    class Leaping(datetime):
        ahead = timedelta(days=365)

        @classmethod
        def now(cls, zone=UTC):
            return datetime.now(zone) + cls.ahead

    def rounds():
        scheduler.follow_the_clock()
        return sum("class=" in path for path, _ in server.requests)

    (scheduler := Scheduler(site(fhir_url=server.url).service, 0.3)).start()
    stack.callback(scheduler.stop, wait=True)
    monkeypatch.setattr("apscheduler.schedulers.base.datetime", Leaping)
    until(lambda: rounds() >= 3)
    Leaping.ahead, before = timedelta(0), rounds()
    assert until(lambda: rounds() > before + 2, 20)


@pytest.mark.parametrize("last_result_hours", [72, None])
def test_operators_are_told_of_a_laboratory_feed_that_is_dead(ward, server, pager, last_result_hours):
    labs = charted({"wbc": 7}, last_result_hours, "a") if last_result_hours else []
    server.put([*admitted("a"), *charted(WELL, 70, "a"), *labs, *charted({"glucose": 6}, 1, "a")])
    ward.turn()
    assert "no laboratory results are arriving" in told(pager)
    assert "no laboratory results are arriving" in ward.web.get("/board").text
    server.put(charted({"wbc": 7}, 1, "a"), 0)
    ward.turn()
    assert "working again: laboratory" in told(pager)


@pytest.mark.parametrize("hook_first", [False, True])
def test_an_unlisted_address_of_our_server_is_reported_and_pages_no_one_twice(ward, server, pager, hook_first):
    server.put(admitted("p1", SHOCK))
    if not hook_first:
        ward.turn()
    for _ in range(2):
        assert ward.alert(prefetch=prefetch(SHOCK), fhirServer="https://me:SECRET@front.example/r4")
    ward.turn()
    assert (alert_pages(pager), told(pager).count("'front.example'"), "SECRET" in told(pager)) == (1, 1, False)

    namesake = prefetch(SHOCK) | {"patient": patient(birthDate="1970-01-01")}
    ward.alert(prefetch=namesake, fhirServer="https://elsewhere.example/r4")
    ward.turn()
    assert alert_pages(pager) == 2


def test_a_second_row_that_was_never_paged_holds_back_no_later_page(ward, server, pager):
    stay = encounter()
    server.put([patient(), stay, *charted(SHOCK)])
    ward.turn()
    ward.alert(prefetch=prefetch(SHOCK), fhirServer="https://front.example/r4")
    for hours, status in ((0.1, "finished"), (0.2, "in-progress")):
        server.put([stay | {"status": status}], 0)
        ward.turn(hours)
    assert alert_pages(pager) == 2


@on_both_databases
def test_a_hook_does_not_wait_for_a_store_that_is_held(site):
    here, holding, done = site(), threading.Event(), threading.Event()
    key = key_of("", "p1")

    def hold():
        with here.store.database.writing(key):
            holding.set()
            done.wait(30)

    threading.Thread(target=hold).start()
    holding.wait()
    try:
        assert here.alert(prefetch=prefetch(SHOCK))["indicator"] == "critical"
        assert actions(here) == []
    finally:
        done.set()


def test_a_cards_event_is_stored_in_a_fraction_of_its_size(site):
    here = site()
    card = here.card(prefetch=prefetch(SHOCK))
    with here.store.database.reading() as db:
        [(size,)] = db.exec_driver_sql("SELECT length(detail) + length(assessment) FROM events WHERE action = 'shown'")
    assert size < len(json.dumps(in_card(card), separators=(",", ":"))) / 4
